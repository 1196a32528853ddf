"""Limits on where, and how much, a source may write."""

import re
from pathlib import Path

from modelpact.storage.errors import CorruptError, StorageError
from modelpact.storage.settings import StorageSettings

MAX_DEPTH = 64
# sha256sum escapes backslashes and line breaks, so a name with one has no digest that users can reproduce.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\]")


def safe_path(name: str) -> str:
    """Normalise a relative path, and refuse one that leaves its folder. The folder itself is ""."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise CorruptError(f"the path {name[:200]!r} leads out of the model's folder")
    if _UNSAFE.search(name):
        raise CorruptError(
            f"the path {name[:200]!r} holds a backslash or a control character", "rename the file"
        )
    if len(parts) > MAX_DEPTH:
        raise CorruptError(f"the path {name[:200]!r} is more than {MAX_DEPTH} folders deep")
    return "/".join(parts)


def prepare_file(folder: Path, name: str) -> Path:
    """Make the parents of a new file, and return its path.

    `folder` holds no link, so the name says where it lands.
    """
    path = folder / safe_path(name)
    clash = CorruptError(f"{name[:200]!r} is both a file and a folder", "remove or rename one of the two")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise clash from None
    if path == folder or path.is_dir():
        raise clash
    path.unlink(missing_ok=True)
    return path


class Budget:
    """Counts bytes and files, and raises StorageError once either passes its limit."""

    def __init__(self, settings: StorageSettings) -> None:
        self._settings = settings
        self._size = 0
        self._files = 0

    def spend(self, *, size: int = 0, files: int = 0) -> None:
        self._size += size
        self._files += files
        limits = (
            (self._size, self._settings.max_bytes, "bytes"),
            (self._files, self._settings.max_files, "files"),
        )
        for count, limit, unit in limits:
            if count > limit:
                fix = f"point spec.model.uri at the model alone, or raise MODELPACT_MAX_{unit.upper()}"
                raise StorageError(f"it holds more than the limit of {limit:,} {unit}", fix)
