"""Tracking the logs that a sandbox writes among the user's files, so that it removes only those."""

import hashlib
import itertools
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class OwnedLogs:
    """A file of JSON lines, each with a path under `root` and, once the sandbox has stopped, its digest."""

    root: Path
    file: Path

    def add(self, paths: Iterable[Path]) -> None:
        """List files before they are written."""
        with self.file.open("a") as listing:
            listing.writelines(self._line(path, None) for path in paths)

    def reserve(self, path: Path) -> None:
        """List a file that must be written now. Another's file of that name gets a number added to it."""
        if path in self._entries():
            return
        if is_present(path):
            names = (path.with_name(f"{path.name}.{number}") for number in itertools.count(1))
            path.rename(next(name for name in names if not is_present(name)))
        self.add([path])

    def seal(self) -> None:
        """Record each file's digest. One that changes after this is no longer the sandbox's."""
        entries = self._entries()
        lines = [self._line(path, _digest(path)) for path in entries if _is_unchanged(path, entries)]
        self.file.write_text("".join(lines))

    def owns(self, path: Path) -> bool:
        """Whether the file is listed, and has not changed since the list was sealed."""
        return _is_unchanged(path, self._entries())

    def clear(self) -> None:
        """Remove the sandbox's files, and the folders that this leaves empty."""
        entries = self._entries()
        for path in entries:
            if _is_unchanged(path, entries):
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
        self.file.write_text("")

    def _line(self, path: Path, digest: str | None) -> str:
        return json.dumps([str(path.relative_to(self.root)), digest]) + "\n"

    def _entries(self) -> dict[Path, str | None]:
        entries: dict[Path, str | None] = {}
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            # A crash may have cut the last line short.
            with suppress(ValueError, TypeError):
                name, digest = json.loads(line)
                entries[self.root / name] = digest
        return entries


def is_present(path: Path) -> bool:
    """Whether the name is taken, even by a link that leads nowhere."""
    return path.is_symlink() or path.exists()


def _is_unchanged(path: Path, entries: dict[Path, str | None]) -> bool:
    if path not in entries or path.is_symlink() or not path.is_file():
        return False
    return entries[path] is None or entries[path] == _digest(path)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
