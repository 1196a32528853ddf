"""Takes a model out of whatever it is packed in: compression, an archive, or several of them."""

from pathlib import Path

from modelpact.formats import compression
from modelpact.storage import archives, file
from modelpact.storage.errors import CorruptDataError
from modelpact.storage.limits import Allowance

MAX_LAYERS = 4


def decompressed(path: Path, scratch: Path, allowance: Allowance) -> Path:
    """The file without its compression, alone in a folder under `scratch`, or else `path` itself.

    A compressed tar stays as it is, since it is unpacked in one pass.
    """
    original = path
    for layer in range(MAX_LAYERS):
        method = compression.method_of(compression.head(path))
        if method is None or compression.is_compressed_tar(path):
            return path
        name = path.stem if path.suffix.lower() in method.suffixes else path.name
        target = scratch / f"decompressed-{layer}" / (name if name.strip(".") else "model")
        archives.decompress(path, method, target, allowance)
        if path != original:
            path.unlink()
        path = target
    raise _too_deep()


def unpacked(path: Path, scratch: Path, allowance: Allowance) -> Path:
    """The folder under `scratch` with what a packed file holds. A lone archive in it is unpacked in turn."""
    for layer in range(MAX_LAYERS):
        plain = decompressed(path, scratch / str(layer), allowance)
        if not archives.is_archive(plain):
            return plain.parent
        folder = archives.unpack(plain, scratch / str(layer) / "unpacked", allowance)
        for used in {plain, path} if layer else {plain} - {path}:
            used.unlink()
        if (inner := lone_archive(folder)) is None:
            return folder
        path = inner
    raise _too_deep()


def lone_archive(folder: Path) -> Path | None:
    """The archive or compressed file that is all a folder holds, apart from empty and hidden files."""
    found = []
    for path in file.files(folder):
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


def _too_deep() -> CorruptDataError:
    return CorruptDataError(
        f"it is archives or compressed files inside one another, {MAX_LAYERS} or more deep",
        "pack the model's files once, and upload that",
    )
