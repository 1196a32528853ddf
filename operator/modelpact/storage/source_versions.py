"""Describes a finished download as a SourceVersion of bounded size. No I/O."""

import json
import posixpath
from collections import Counter
from collections.abc import Mapping

from modelpact.agentapi.source import MAX_JSON_BYTES, MAX_TEXT_LENGTH, SourceVersion
from modelpact.storage.source import Entry, Tree

# The rest is for the digest, the time and the names of the fields.
_ROOM_FOR_FILES = MAX_JSON_BYTES - 512


def of_files(
    source: Tree, digest: str, entries: Mapping[str, Entry], *, is_folder: bool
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
    room = _ROOM_FOR_FILES
    for path in _by_importance(entries):
        version_id = version_ids.get(entries[path].key, "")
        cost = len(json.dumps({path: version_id}))
        if cost > room or not (_is_storable(path) and _is_storable(version_id)):
            continue
        room -= cost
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


def _by_importance(entries: Mapping[str, Entry]) -> list[str]:
    """Order files so that a model and its config come before a crowded folder of data, then by size."""
    siblings = Counter(posixpath.dirname(path) for path in entries)
    return sorted(
        entries, key=lambda path: (siblings[posixpath.dirname(path)], -(entries[path].size or 0), path)
    )


def _is_storable(text: str) -> bool:
    # A name on a disk may hold bytes that are not UTF-8, which JSON cannot carry.
    return len(text) <= MAX_TEXT_LENGTH and not any("\ud800" <= letter <= "\udfff" for letter in text)
