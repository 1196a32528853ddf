"""Write a Triton model repository from an inspection."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.artifacts.inspection import Inspection
from modelpact.formats.base import Converted, FileContent, Patched
from modelpact.formats.triton import CONFIG
from modelpact.render.config import unbatched_config
from modelpact.render.pbtxt import backend_of, config_text

# The Python backend runs this program, from a model's folder, in place of its own.
PYTHON_STUB = "triton_python_backend_stub"


def write_repository(inspection: Inspection, repository: Path) -> None:
    """Replace the folders of the inspection's models, and leave any others alone."""
    for name, config in inspection.configs.items():
        _write(repository / name, config, _files_of(inspection, name))


def write_unbatched_copy(inspection: Inspection, repository: Path, name: str) -> bool:
    """Write the model again as `name`, with batching off. Returns False where that would show nothing new."""
    entry, config = next(iter(inspection.configs.items()))
    unbatched = unbatched_config(config, name)
    if unbatched is not None:
        _write(repository / name, unbatched, _files_of(inspection, entry))
    return unbatched is not None


def with_copies_for_python(inspection: Inspection) -> Inspection:
    """Have the files copied and not linked if a Python model is among them, since it could write to them."""
    if not any(backend_of(config) in ("python", "") for config in inspection.configs.values()):
        return inspection
    files = {
        name: Patched(source, {}) if isinstance(source, Path) else source
        for name, source in inspection.files.items()
    }
    return replace(inspection, files=files)


def _files_of(inspection: Inspection, name: str) -> dict[str, FileContent]:
    prefix = f"{name}/"
    return {
        path.removeprefix(prefix): content
        for path, content in inspection.files.items()
        if path.startswith(prefix)
    }


def _write(folder: Path, config: ModelConfig, files: Mapping[str, FileContent]) -> None:
    # A file left from before may be a hard link to the source, so nothing is ever written over.
    if folder.exists():
        shutil.rmtree(folder)
    for name, source in {**files, CONFIG: config_text(config).encode()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name == PYTHON_STUB:
            _place_program(source, folder / name)
        else:
            _place(source, folder / name)


def _place_program(source: FileContent, target: Path) -> None:
    """Place an executable copy. Storage keeps no modes, and Triton cannot set one on its read-only mount."""
    _place(Patched(source, {}) if isinstance(source, Path) else source, target)
    target.chmod(0o755)


def _place(source: FileContent, target: Path) -> None:
    if isinstance(source, bytes):
        target.write_bytes(source)
    elif isinstance(source, Converted):
        with target.open("wb") as file:
            file.writelines(source.pieces())
    elif isinstance(source, Patched):
        shutil.copyfile(source.path, target)
        with target.open("r+b") as file:
            for offset, data in source.patches.items():
                file.seek(offset)
                file.write(data)
        shutil.copymode(source.path, target)
    else:
        # Never a symbolic link: ONNX Runtime refuses external data that resolves outside the model's folder.
        try:
            target.hardlink_to(source.resolve())
        except OSError:
            shutil.copy(source, target)
