"""Where, and how much, a source may write."""

import re
from pathlib import Path

from modelpact.storage.errors import CorruptDataError, StorageError
from modelpact.storage.settings import Settings

MAX_DEPTH = 64
# sha256sum escapes backslashes and line breaks, so a name with one has no digest that users can reproduce.
_UNFIT = re.compile(r"[\x00-\x1f\x7f\\]")


def confined(name: str) -> str:
    """The plain form of a relative path that cannot leave its folder. The folder itself is ""."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise CorruptDataError(f"the path {name[:200]!r} leads out of the model's folder")
    if _UNFIT.search(name):
        raise CorruptDataError(
            f"the path {name[:200]!r} holds a backslash or a control character", "rename the file"
        )
    if len(parts) > MAX_DEPTH:
        raise CorruptDataError(f"the path {name[:200]!r} is more than {MAX_DEPTH} folders deep")
    return "/".join(parts)


def place(folder: Path, name: str) -> Path:
    """Make room for a new file. No link is ever made in `folder`, so the name says where it lands."""
    path = folder / confined(name)
    clash = CorruptDataError(f"{name[:200]!r} is both a file and a folder", "remove or rename one of the two")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise clash from None
    if path == folder or path.is_dir():
        raise clash
    path.unlink(missing_ok=True)
    return path


class Allowance:
    """A count of bytes and files, which refuses to pass the limits."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._size = 0
        self._files = 0

    def spend(self, *, size: int = 0, files: int = 0) -> None:
        self._size += size
        self._files += files
        if self._size > self._settings.max_bytes:
            raise StorageError(
                f"it holds more than the limit of {self._settings.max_bytes:,} bytes",
                "point spec.model.uri at the model alone, or raise MODELPACT_MAX_BYTES",
            )
        if self._files > self._settings.max_files:
            raise StorageError(
                f"it holds more than the limit of {self._settings.max_files:,} files",
                "point spec.model.uri at the model alone, or raise MODELPACT_MAX_FILES",
            )
