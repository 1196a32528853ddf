"""Tell which files may be a model, choose one of them, or say why there is none."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from modelpact.api.deployment import Format
from modelpact.contract.catalogue import ViolationError
from modelpact.formats import contents
from modelpact.formats.base import FormatSpec, layout_error
from modelpact.formats.folders import list_paths
from modelpact.formats.table import (
    FALLBACK,
    FORMATS,
    PRIMARY,
    SPECS,
    format_by_content,
    format_by_name,
)

MAX_SNIFFED = 64
# What a run of MLflow 3 holds in place of a model.
_LOGGED_MODEL = re.compile(r"/outputs/(m-[0-9a-f]{32})/meta\.yaml")
_WEIGHTS_ONLY = {suffix for spec in PRIMARY for suffix in spec.weights_only}


class NoModelError(ViolationError):
    """The files hold no model of the formats that were looked for."""


class SeveralModelsError(ViolationError):
    """The files hold several models, and nothing tells which one to serve."""


def format_of(path: Path, among: Collection[FormatSpec] = PRIMARY) -> Format:
    """Return the format of a file that stands alone. Raises ViolationError if it has none."""
    contents.reject_placeholder(path)
    named = format_by_name(path, among)
    if named and FORMATS[named].matches_content(contents.read_head(path)):
        return named
    if format := format_by_content(path, among) or named:
        return format
    raise no_model_error([path], path.parent, None)


def find_candidates(files: list[Path], among: Collection[FormatSpec]) -> dict[Path, Format]:
    """Return the files that are named as models are, or else those whose content looks like one."""
    named = {path: spec.format for spec in among for path in files if spec.matches_name(path)}
    if named:
        return named
    sniffed = {path: format_by_content(path, SPECS) for path in files[:MAX_SNIFFED] if path.suffix != ".md"}
    return {path: known for path, known in sniffed.items() if known and FORMATS[known] in among}


def only_exports(found: Mapping[Path, Format]) -> dict[Path, Format]:
    """Leave out the checkpoints and training scripts that often lie beside an export."""
    return {path: format for path, format in found.items() if FORMATS[format].is_export(path)}


def has_weights_or_archive(files: list[Path]) -> bool:
    """Return whether the files were meant as a model, though no reader takes them."""
    return any(path.suffix in _WEIGHTS_ONLY or contents.packing_of(path) for path in files[:MAX_SNIFFED])


def shallowest(paths: Iterable[Path]) -> list[Path]:
    paths = list(paths)
    depth = min((len(path.parts) for path in paths), default=0)
    return [path for path in paths if len(path.parts) == depth]


def choose_model(found: Mapping[Path, Format], folder: Path, *, by_usual_name: bool = True) -> Path:
    """Choose one model: one that owns its folder first, then the file called `model`.

    Raises SeveralModelsError if several are left.
    """
    owner = next((spec.format for spec in SPECS if spec.owns_folder and spec.format in found.values()), None)
    paths = [path for path in found if found[path] is owner] or list(found)
    one_format = len({found[path] for path in paths}) == 1
    if one_format and by_usual_name:
        paths = [path for path in paths if path.stem == "model"] or paths
    if len(paths) > 1:
        by_name = "name it as default_model_filename in spec.model.config"
        error = layout_error(
            f"there are {len(paths)} models at the address: {list_paths(paths, folder)}",
            f"point spec.model.uri at one of them, or {by_name if one_format else 'set spec.model.format'}",
        )
        raise SeveralModelsError(error.violation)
    return paths[0]


def no_model_error(files: list[Path], folder: Path, format: Format | None) -> NoModelError:
    """Build the error for files that hold no model. It says what they are, where that can be told."""
    return NoModelError(layout_error(*_explain_no_model(files, folder, format)).violation)


def _explain_no_model(files: list[Path], folder: Path, format: Format | None) -> tuple[str, str | None]:
    """Return the message and the fix."""
    names = list_paths(files, folder)
    message = f"there is no {f'{format} model' if format else 'model of a known format'} in {names}"
    weights = next((path.name for path in files if path.suffix in _WEIGHTS_ONLY), None)
    try:
        for path in files[:MAX_SNIFFED]:
            contents.reject_packed(path)
        if len(files) == 1 and not weights:
            contents.reject_other_type(files[0], "a model")
            contents.reject_text_or_zeros(files[0], "a model")
    except ViolationError as cause:
        return f"{message}: {cause.violation.message}", cause.violation.fix
    for among in (PRIMARY, FALLBACK) if format else ():
        for path, other in only_exports(find_candidates(files, among)).items():
            return f"{message}, but {path.name} looks like {other}", f"set spec.model.format to {other}"
    if logged := _LOGGED_MODEL.search(" ".join(map(str, files))):
        return (
            message,
            f"MLflow keeps this run's model beside the run: point spec.model.uri at models/{logged[1]}",
        )
    fix = f"no Triton backend reads {weights} by itself: export the model to ONNX, or add a model.py"
    if weights and weights.endswith(".safetensors"):
        fix += "; or for a Hugging Face model, point spec.model.uri at the folder that has its config.json"
    return message, fix if weights else None
