"""Take a model out of whatever it is packed in: compression, an archive, or several of them."""

from pathlib import Path

from modelpact.formats import compression
from modelpact.storage import archives, file
from modelpact.storage.errors import CorruptError
from modelpact.storage.limits import Budget

MAX_LAYERS = 4


def decompress_file(path: Path, scratch: Path, budget: Budget) -> Path:
    """Decompress a file into a folder of its own under `scratch`, or else return `path` itself.

    A compressed tar stays as it is, since it is unpacked in one pass.
    """
    original = path
    for layer in range(MAX_LAYERS):
        method = compression.method_of(compression.head(path))
        if method is None or compression.is_compressed_tar(path):
            return path
        name = path.stem if path.suffix.lower() in method.suffixes else path.name
        target = scratch / f"decompressed-{layer}" / (name if name.strip(".") else "model")
        archives.decompress(path, method, target, budget)
        if path != original:
            path.unlink()
        path = target
    raise _too_deep_error()


def unpack_nested(path: Path, scratch: Path, budget: Budget) -> Path:
    """Unpack a file under `scratch`, and return its folder. A lone archive in it is unpacked in turn."""
    for layer in range(MAX_LAYERS):
        plain = decompress_file(path, scratch / str(layer), budget)
        if not archives.is_archive(plain):
            return plain.parent
        folder = archives.unpack(plain, scratch / str(layer) / "unpacked", budget)
        for used in {plain, path} if layer else {plain} - {path}:
            used.unlink()
        if (inner := find_lone_archive(folder)) is None:
            return folder
        path = inner
    raise _too_deep_error()


def find_lone_archive(folder: Path) -> Path | None:
    """Return the packed file that is all that a folder holds, apart from empty and hidden files."""
    found = []
    for path in file.walk_files(folder):
        parts = path.relative_to(folder).parts
        if path.stat().st_size and not any(part.startswith(".") for part in parts):
            found.append(path)
        if len(found) > 1:
            return None
    # What lies in a version folder is for the backend to read as it is.
    if not found or any(part.isdigit() for part in found[0].relative_to(folder).parts[:-1]):
        return None
    return (
        found[0]
        if compression.is_packed(compression.head(found[0])) and archives.is_archive(found[0])
        else None
    )


def _too_deep_error() -> CorruptError:
    return CorruptError(
        f"it is archives or compressed files inside one another, {MAX_LAYERS} or more deep",
        "pack the model's files once, and upload that",
    )
