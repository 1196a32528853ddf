"""Which of the fetched files is the model, and of what format."""

from dataclasses import dataclass
from pathlib import Path

from modelpact.api.deployment import Format
from modelpact.artifacts.formats import python, torchscript
from modelpact.artifacts.formats.artifact import head_of, misplaced, reject_placeholder
from modelpact.artifacts.formats.readers import READERS, format_by_content
from modelpact.artifacts.formats.tree import MAX_DEPTH, entries, files_under, latest, listing, version_of
from modelpact.artifacts.formats.triton import CONFIG
from modelpact.contract.catalogue import Refusal

MAX_SNIFFED = 64
_WEIGHTS_ONLY = (".safetensors", ".bin", ".ckpt", ".h5", ".keras", ".pkl", ".joblib", ".pdparams", ".gguf")


@dataclass(frozen=True)
class Layout:
    format: Format
    # The top of the files, inside any folders that only wrap them.
    folder: Path
    # The model's file. For format triton, the model's folder or the repository.
    path: Path


def locate(root: Path, format: Format | None, version: int = 1, filename: str = "") -> Layout:
    """`filename` is the config's default_model_filename, which chooses among several files."""
    if root.is_file():
        if root.name == CONFIG or format is Format.TRITON:
            return Layout(Format.TRITON, root.parent, root.parent)
        return Layout(format or _format_of(root), root.parent, root)
    folder = _unwrapped(root)
    files = list(files_under(folder).values())
    if not files:
        raise misplaced("there are no files at the model's address", "point spec.model.uri at the model")
    configs = [path for path in files if path.name == CONFIG]
    if format is Format.TRITON or (configs and not format):
        return Layout(Format.TRITON, folder, _repository(configs, folder))
    if len(files) == 1:
        return Layout(format or _format_of(files[0]), folder, files[0])
    files = [path for path in files if path.name == filename] or files
    found = _candidates(files, [format] if format else list(READERS))
    if not found:
        raise _nothing(files, folder, format)
    path = _choose(found, folder, version)
    return Layout(found[path], folder, path)


def _unwrapped(folder: Path) -> Path:
    for _ in range(MAX_DEPTH):
        inside = entries(folder)
        if len(inside) != 1 or not inside[0].is_dir():
            break
        folder = inside[0]
    return folder


def _repository(configs: list[Path], folder: Path) -> Path:
    """The folder that holds the shallowest config's model, or is that model's own."""
    if not configs or configs[0].parent == folder:
        return folder
    depth = len(configs[0].parts)
    found = sorted({path.parents[1] for path in configs if len(path.parts) == depth})
    if len(found) > 1:
        names = listing([path.relative_to(folder).as_posix() for path in found])
        raise misplaced(
            f"there are {len(found)} Triton repositories at the address: {names}",
            "point spec.model.uri at one of them",
        )
    return found[0]


def _format_of(path: Path) -> Format:
    reject_placeholder(path)
    named = next((format for format, reader in READERS.items() if reader.claims(path)), None)
    if named and READERS[named].resembles(head_of(path)):
        return named
    if format := format_by_content(path) or named:
        return format
    raise _nothing([path], path.parent, None)


def _candidates(files: list[Path], formats: list[Format]) -> dict[Path, Format]:
    named = {path: format for format in formats for path in files if READERS[format].claims(path)}
    if named:
        return named
    sniffed = {path: format_by_content(path) for path in files[:MAX_SNIFFED] if path.suffix != ".md"}
    return {path: format for path, format in sniffed.items() if format and format in formats}


def _choose(found: dict[Path, Format], folder: Path, version: int) -> Path:
    """Each rule narrows the choice, unless it would leave nothing."""
    paths = list(found)
    if len(paths) > 1:
        # Checkpoints and training scripts often lie beside an export.
        paths = [path for path in paths if _is_genuine(path, found[path])] or paths
    depth = min(len(path.parts) for path in paths)
    paths = [path for path in paths if len(path.parts) == depth]
    versions = {path: _version_above(path, folder) for path in paths}
    if numbers := {number for number in versions.values() if number is not None}:
        paths = [path for path in paths if versions[path] == latest(numbers, version)]
    # A Python model may well load the files beside it.
    paths = [path for path in paths if found[path] is Format.PYTHON] or paths
    if len({found[path] for path in paths}) == 1:
        paths = [path for path in paths if path.stem == "model"] or paths
    if len(paths) > 1:
        names = listing([path.relative_to(folder).as_posix() for path in paths])
        by_name = "name it as default_model_filename in spec.model.config"
        choose = "set spec.model.format" if len({found[path] for path in paths}) > 1 else by_name
        raise misplaced(
            f"there are {len(paths)} models at the address: {names}",
            f"point spec.model.uri at one of them, or {choose}",
        )
    return paths[0]


def _is_genuine(path: Path, format: Format) -> bool:
    if format is Format.PYTHON:
        return python.defines_model(path)
    if format is Format.TORCHSCRIPT:
        return torchscript.is_scripted(path)
    return True


def _version_above(path: Path, folder: Path) -> int | None:
    numbers = (version_of(parent) for parent in path.relative_to(folder).parents)
    return next((number for number in numbers if number is not None), None)


def _nothing(files: list[Path], folder: Path, format: Format | None) -> Refusal:
    names = listing([path.relative_to(folder).as_posix() for path in files])
    weights = next((path.name for path in files if path.suffix in _WEIGHTS_ONLY), None)
    return misplaced(
        f"there is no {f'{format} model' if format else 'model of a known format'} in {names}",
        f"no backend of Triton's reads {weights} by itself: export the model to ONNX, or add a model.py"
        if weights
        else None,
    )
