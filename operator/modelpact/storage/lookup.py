"""Find the stored files that an address names, and record their versions for a later fetch to find."""

import json
import posixpath
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from modelpact.agentapi.record import MAX_SOURCE_BYTES, MAX_SOURCE_TEXT, SourceVersion
from modelpact.storage import errors
from modelpact.storage.errors import DeniedError, NotFoundError, StorageError, TransientError
from modelpact.storage.limits import safe_path
from modelpact.storage.source import StoredFile, Tree
from modelpact.storage.tasks import retry, run_all
from modelpact.storage.transfer import STREAMS

# The rest is for the digest, the time and the names of the fields.
_MAX_FILE_LIST_BYTES = MAX_SOURCE_BYTES - 512


async def find(source: Tree, version: SourceVersion | None = None) -> StoredFile | dict[str, StoredFile]:
    """Return the file that the address names, or its folder's files by their relative paths."""
    if version is None or version.files is None:
        return await _find_current(source)
    if version.is_folder:
        return await _find_recorded(source, version)
    return await stat(source, source.path, version.files.get(posixpath.basename(source.path)))


async def stat(source: Tree, key: str, version_id: str | None = None) -> StoredFile:
    """Return that version of a file if the storage still has it, and otherwise the current one."""

    async def attempt() -> StoredFile:
        if version_id:
            try:
                return await source.stat(key, version_id)
            except StorageError as error:
                # A server that keeps no versions may answer 501, which is not worth a retry.
                if isinstance(error, TransientError) and not isinstance(error, errors.UnsupportedError):
                    raise
        return await source.stat(key)

    return await retry(attempt)


async def folder_of(source: Tree) -> str:
    """Return the key of the folder that the address names, or that holds the file it names."""
    key = source.path.rstrip("/")
    if key and key == source.path:
        with suppress(NotFoundError, DeniedError):
            if (await stat(source, key)).size != 0:
                return posixpath.dirname(key)
    return key


async def require_unchanged_folder(source: Tree, entries: Mapping[str, StoredFile]) -> None:
    """Raise ChangedError if the folder was written to since it was listed.

    Its files may then be of two uploads.
    """
    if states(await _list(source)) != states(entries):
        raise errors.source_changed()


async def require_unchanged_file(source: Tree, entry: StoredFile) -> None:
    """Raise ChangedError if a file was replaced since it was found, where the storage can tell."""
    if entry.etag and not entry.version_id and (await stat(source, entry.key)).etag != entry.etag:
        raise errors.source_changed()


def states(entries: Mapping[str, StoredFile]) -> dict[str, tuple[int | None, str | None]]:
    """Return what tells each file's version from the next."""
    return {path: (entry.size, entry.etag) for path, entry in entries.items()}


async def _find_current(source: Tree) -> StoredFile | dict[str, StoredFile]:
    key, entry = source.path.rstrip("/"), None
    failure: StorageError = NotFoundError("the folder is empty, or does not exist")
    if key and key == source.path:
        try:
            entry = await stat(source, key)
        except (NotFoundError, DeniedError) as error:
            # A role that may read only under a prefix is denied the prefix's own name.
            failure = error
    # Where folders are real, as in Azure Data Lake, one looks like an empty file.
    if entry and entry.size != 0:
        return entry
    try:
        files = await _list(source)
    except (NotFoundError, DeniedError) as error:
        files, failure = {}, error
    if files:
        return files
    if entry is None:
        raise failure
    return entry


async def _find_recorded(source: Tree, version: SourceVersion) -> dict[str, StoredFile]:
    folder = source.path.rstrip("/")
    files: dict[str, StoredFile] = {}
    if until := version.others_until:
        listed = await _list(source)
        files = {path: entry for path, entry in listed.items() if entry.modified and entry.modified <= until}
    for path in map(safe_path, version.empty_files or ()):
        files[path] = StoredFile(posixpath.join(folder, path), 0)
    waiting = iter((version.files or {}).items())

    async def work() -> None:
        for path, version_id in waiting:
            files[safe_path(path)] = await stat(source, posixpath.join(folder, safe_path(path)), version_id)

    await run_all(work() for _ in range(STREAMS))
    if not files:
        raise NotFoundError("no file was recorded")
    return files


async def _list(source: Tree) -> dict[str, StoredFile]:
    key = source.path.rstrip("/")
    prefix = f"{key}/" if key else ""
    entries = await retry(lambda: source.walk(key))
    return {
        safe_path(entry.key.removeprefix(prefix)): entry for entry in entries if entry.key.startswith(prefix)
    }


def record_version(
    source: Tree, digest: str, entries: Mapping[str, StoredFile], *, is_folder: bool
) -> SourceVersion | None:
    """Record the source's revision, or else as many of the files as fit. `entries` go by relative path.

    Returns None for a single file that has no version to go back to.
    """
    if source.revision:
        return SourceVersion(digest=digest, revision=source.revision)
    version_ids = source.version_ids
    if not (is_folder or any(version_ids.get(entry.key) for entry in entries.values())):
        return None
    files: dict[str, str] = {}
    empty_files: list[str] = []
    bytes_left = _MAX_FILE_LIST_BYTES
    for path in _by_importance(entries):
        version_id = version_ids.get(entries[path].key, "")
        cost = len(json.dumps({path: version_id}))
        if cost > bytes_left or not (_is_storable(path) and _is_storable(version_id)):
            continue
        bytes_left -= cost
        if entries[path].size == 0:
            empty_files.append(path)
        else:
            files[path] = version_id
    is_complete = len(files) + len(empty_files) == len(entries)
    newest = max((entry.modified for entry in entries.values() if entry.modified), default=None)
    return SourceVersion(
        digest=digest,
        is_folder=is_folder,
        files=dict(sorted(files.items())),
        empty_files=sorted(empty_files) or None,
        others_until=newest if is_folder and not is_complete else None,
    )


def _by_importance(entries: Mapping[str, StoredFile]) -> list[str]:
    """Order files so that a model and its config come before a crowded folder of data, then by size."""
    siblings = Counter(posixpath.dirname(path) for path in entries)
    return sorted(
        entries, key=lambda path: (siblings[posixpath.dirname(path)], -(entries[path].size or 0), path)
    )


def _is_storable(text: str) -> bool:
    # A name on a disk may hold bytes that are not UTF-8, which JSON cannot carry.
    return len(text) <= MAX_SOURCE_TEXT and not any("\ud800" <= letter <= "\udfff" for letter in text)
