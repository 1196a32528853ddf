"""file:///PATH: a file or folder on this machine."""

import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote

from modelpact.formats.table import PRIMARY
from modelpact.formats.triton import CONFIG
from modelpact.storage.errors import NotFoundError, StorageError, source_changed
from modelpact.storage.limits import Budget, safe_path
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import Chunks, StoredFile, Tree
from modelpact.storage.tasks import in_thread, raise_if_cancelled

BLOCK = 2**20
# A config, or a model under the name that Triton gives it.
_ESSENTIAL = {CONFIG, "saved_model.pb"}.union(*(spec.default_files for spec in PRIMARY))


class DiskSource(Tree):
    """The files under `top`. Links are followed, as long as they stay under it."""

    def __init__(self, top: Path, path: str, settings: StorageSettings) -> None:
        super().__init__()
        self.path = path
        self._top, self._settings = top, settings

    async def stat(self, key: str, version_id: str | None = None) -> StoredFile:
        if not version_id:
            return await in_thread(self._stat, key)
        # A file's version is the path that its links led to, so a link such as `latest` may move on.
        entry = await in_thread(self._stat, safe_path(version_id))
        self.version_ids[key] = version_id
        return replace(entry, key=key, version_id=entry.key)

    async def walk(self, folder: str) -> list[StoredFile]:
        def entries() -> list[StoredFile]:
            path = self._inside(folder)
            self.deferred_error = broken_link_error(path)
            found = walk_files(path, Budget(self._settings)) if path.is_dir() else ()
            return [self._stat(file.relative_to(self._top).as_posix()) for file in found]

        return await in_thread(entries)

    async def read(self, entry: StoredFile, start: int, end: int | None) -> Chunks:
        assert end is not None
        for offset in range(start, end, BLOCK):
            yield await in_thread(self._block, entry, offset, min(BLOCK, end - offset))

    def _block(self, entry: StoredFile, offset: int, size: int) -> bytes:
        try:
            with (self._top / (entry.version_id or entry.key)).open("rb", buffering=0) as file:
                data = os.pread(file.fileno(), size, offset)
                unchanged = _etag(os.fstat(file.fileno())) == entry.etag
        except FileNotFoundError:
            raise source_changed() from None
        if not unchanged:
            raise source_changed()
        return data

    def _stat(self, key: str) -> StoredFile:
        path = self._inside(key)
        if not path.is_file():
            raise NotFoundError("there is no such file, nor a folder with files in it")
        status = path.stat()
        if (real := path.resolve().relative_to(self._top.resolve()).as_posix()) != key:
            self.version_ids[key] = real
        return StoredFile(
            key, status.st_size, _etag(status), modified=datetime.fromtimestamp(status.st_mtime, UTC)
        )

    def _inside(self, key: str) -> Path:
        path = self._top / key
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._top)):
            raise StorageError(
                f"{key} is a link that leads out of the volume", "replace the link by its file"
            )
        return path


def walk_files(folder: Path, budget: Budget | None = None, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield what `find -L FOLDER -type f` finds."""
    if (real := folder.resolve()) in above:
        raise StorageError(f"{folder} is a link to a folder that holds it", "remove the link")
    for path in sorted(folder.iterdir()):
        raise_if_cancelled()
        if budget:
            budget.spend(files=1)
        if path.is_file():
            yield path
        # The top of a volume has this folder, which only root may read.
        elif path.is_dir() and path.name != "lost+found":
            yield from walk_files(path, budget, (*above, real))


def broken_link_error(folder: Path) -> StorageError | None:
    """Return an error if a model or a version folder is a broken link, since another could serve instead."""
    for parent, folders, names in os.walk(folder):
        raise_if_cancelled()
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names)):
            if (path.name in _ESSENTIAL or path.name.isdecimal()) and path.is_symlink() and not path.exists():
                return NotFoundError(
                    f"{path.relative_to(folder)} is a link to a file or folder that is not there",
                    "replace the link by what it stands for, or remove it",
                )
    return None


def _etag(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def connect(uri: str, settings: StorageSettings) -> DiskSource:
    host, slash, path = uri.removeprefix("file://").partition("/")
    if host not in ("", "localhost") or not slash:
        raise StorageError(
            "the path is not absolute", "write it with three slashes, as file:///models/model.onnx"
        )
    key = os.path.normpath(f"/{unquote(path).lstrip('/')}").lstrip("/")
    return DiskSource(Path("/"), key, settings)
