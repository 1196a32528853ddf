"""Finds the stored files that an address names, as they are now or as an earlier fetch recorded them."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress

from modelpact.agentapi.source import SourceVersion
from modelpact.storage import errors
from modelpact.storage.errors import (
    AccessDeniedError,
    NotFoundError,
    NotImplementedByServerError,
    StorageError,
    TransientError,
)
from modelpact.storage.limits import confined
from modelpact.storage.source import Entry, Tree
from modelpact.storage.tasks import retried, together
from modelpact.storage.transfer import STREAMS


async def find(source: Tree, version: SourceVersion | None = None) -> Entry | dict[str, Entry]:
    """The file that the address names, or its folder's files by their relative paths."""
    if version is None or version.files is None:
        return await _find_current(source)
    if version.is_folder:
        return await _find_recorded(source, version)
    return await stat(source, source.path, version.files.get(posixpath.basename(source.path)))


async def stat(source: Tree, key: str, version_id: str | None = None) -> Entry:
    """That version of a file if the storage still gives it, and otherwise the current one."""

    async def attempt() -> Entry:
        if version_id:
            try:
                return await source.stat(key, version_id)
            except StorageError as error:
                # A server that keeps no versions may answer 501, which is not worth a retry.
                if isinstance(error, TransientError) and not isinstance(error, NotImplementedByServerError):
                    raise
        return await source.stat(key)

    return await retried(attempt)


async def folder_of(source: Tree) -> str:
    """The key of the folder that the address names, or that holds the file it names."""
    key = source.path.rstrip("/")
    if key and key == source.path:
        with suppress(NotFoundError, AccessDeniedError):
            if (await stat(source, key)).size != 0:
                return posixpath.dirname(key)
    return key


async def require_unchanged_folder(source: Tree, entries: Mapping[str, Entry]) -> None:
    """Raise Changed if the folder was written to since it was listed: its files may be of two uploads."""
    if _states(await _list(source)) != _states(entries):
        raise errors.changed()


async def require_unchanged_file(source: Tree, entry: Entry) -> None:
    """Raise Changed if a file was replaced since it was found, where the storage can tell."""
    if entry.version and not entry.version_id and (await stat(source, entry.key)).version != entry.version:
        raise errors.changed()


def _states(entries: Mapping[str, Entry]) -> dict[str, tuple[int | None, str | None]]:
    return {path: (entry.size, entry.version) for path, entry in entries.items()}


async def _find_current(source: Tree) -> Entry | dict[str, Entry]:
    key, entry = source.path.rstrip("/"), None
    fault: StorageError = NotFoundError("the folder is empty, or does not exist")
    if key and key == source.path:
        try:
            entry = await stat(source, key)
        except (NotFoundError, AccessDeniedError) as error:
            # A role that may read only under a prefix is denied the prefix's own name.
            fault = error
    # Where folders are real, as in Azure Data Lake, one looks like an empty file.
    if entry and entry.size != 0:
        return entry
    try:
        files = await _list(source)
    except (NotFoundError, AccessDeniedError):
        if entry is None:
            raise
        return entry
    if files:
        return files
    if entry is None:
        raise fault
    return entry


async def _find_recorded(source: Tree, version: SourceVersion) -> dict[str, Entry]:
    folder = source.path.rstrip("/")
    files: dict[str, Entry] = {}
    if until := version.others_until:
        listed = await _list(source)
        files = {path: entry for path, entry in listed.items() if entry.modified and entry.modified <= until}
    for path in map(confined, version.empty_files or ()):
        files[path] = Entry(posixpath.join(folder, path), 0)
    waiting = iter((version.files or {}).items())

    async def work() -> None:
        for path, version_id in waiting:
            files[confined(path)] = await stat(source, posixpath.join(folder, confined(path)), version_id)

    await together(work() for _ in range(STREAMS))
    if not files:
        raise NotFoundError("no file was recorded")
    return files


async def _list(source: Tree) -> dict[str, Entry]:
    key = source.path.rstrip("/")
    prefix = f"{key}/" if key else ""
    entries = await retried(lambda: source.walk(key))
    return {
        confined(entry.key.removeprefix(prefix)): entry for entry in entries if entry.key.startswith(prefix)
    }
