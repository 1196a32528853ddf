"""Find the files that could be a model, and choose among them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from modelpact.api.deployment import Format
from modelpact.contract.catalogue import ViolationError
from modelpact.formats import contents
from modelpact.formats.contents import read_head, reject_placeholder
from modelpact.formats.errors import layout_error
from modelpact.formats.folders import list_paths
from modelpact.formats.table import FORMATS, format_by_content, format_by_name

MAX_SNIFFED = 64
_WEIGHTS_ONLY = {suffix for spec in FORMATS.values() for suffix in spec.weights_only}


def format_of(path: Path) -> Format:
    """Return the format of a file that stands alone. Raises ViolationError if it has none."""
    reject_placeholder(path)
    named = format_by_name(path)
    if named and FORMATS[named].matches_content(read_head(path)):
        return named
    if format := format_by_content(path) or named:
        return format
    raise no_model_error([path], path.parent, None)


def find_candidates(files: list[Path], format: Format | None) -> dict[Path, Format]:
    """Return the files that are named as models are, or else those whose content looks like one."""
    formats = [format] if format else list(FORMATS)
    named = {path: known for known in formats for path in files if FORMATS[known].matches_name(path)}
    if named:
        return named
    sniffed = {path: format_by_content(path) for path in files[:MAX_SNIFFED] if path.suffix != ".md"}
    return {path: known for path, known in sniffed.items() if known and known in formats}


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
    """Choose one model: a Python model first, then the file called `model`.

    Raises ViolationError if several are left.
    """
    # A Python model may well load the files beside it.
    paths = [path for path in found if FORMATS[found[path]].owns_folder] or list(found)
    one_format = len({found[path] for path in paths}) == 1
    if one_format and by_usual_name:
        paths = [path for path in paths if path.stem == "model"] or paths
    if len(paths) > 1:
        by_name = "name it as default_model_filename in spec.model.config"
        raise layout_error(
            f"there are {len(paths)} models at the address: {list_paths(paths, folder)}",
            f"point spec.model.uri at one of them, or {by_name if one_format else 'set spec.model.format'}",
        )
    return paths[0]


def no_model_error(files: list[Path], folder: Path, format: Format | None) -> ViolationError:
    """Build the error for files that hold no model. It says what they are, where that can be told."""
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
        return layout_error(f"{message}: {cause.violation.message}", cause.violation.fix)
    if format and (others := only_exports(find_candidates(files, None))):
        path, other = next(iter(others.items()))
        return layout_error(
            f"{message}, but {path.name} looks like {other}", f"set spec.model.format to {other}"
        )
    fix = f"no Triton backend reads {weights} by itself: export the model to ONNX, or add a model.py"
    return layout_error(message, fix if weights else None)
