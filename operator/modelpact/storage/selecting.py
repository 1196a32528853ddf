"""Let the caller of a fetch choose among a folder's files, before any is downloaded."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import aclosing

from modelpact.contract.catalogue import ViolationError
from modelpact.storage.errors import TransientError
from modelpact.storage.source import StoredFile, Tree
from modelpact.storage.tasks import retry

# Returns the start of the file with this path, up to so many bytes.
ReadStart = Callable[[str, int], Awaitable[bytes]]
# Takes each file's size by its path, and returns the paths to download. It may raise ViolationError.
Selector = Callable[[Mapping[str, int], ReadStart], Awaitable[Collection[str]]]


class SelectionRefusedError(ViolationError):
    """A selector found that the files cannot be served, so none was downloaded."""


async def select(
    selector: Selector, source: Tree, entries: Mapping[str, StoredFile]
) -> dict[str, StoredFile]:
    """Return the entries that the selector chooses."""
    sizes = {path: entry.size or 0 for path, entry in entries.items()}

    async def read_start(path: str, limit: int) -> bytes:
        end = min(sizes[path], limit)
        return await retry(lambda: _read(source, entries[path], end)) if end > 0 else b""

    try:
        return {path: entries[path] for path in await selector(sizes, read_start)}
    except ViolationError as error:
        raise SelectionRefusedError(error.violation) from None


async def _read(source: Tree, entry: StoredFile, end: int) -> bytes:
    content = bytearray()
    async with aclosing(source.read(entry, 0, end)) as chunks:
        async for chunk in chunks:
            content += chunk
            if len(content) >= end:
                return bytes(content[:end])
    raise TransientError(f"the download was cut short at byte {len(content):,} of {end:,}")
