"""http:// and https://: one file on any web server."""

import re
from contextlib import aclosing
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from aiohttp import ClientResponse
from yarl import URL

from modelpact.artifacts.storage import faults, web
from modelpact.artifacts.storage.faults import Fault
from modelpact.artifacts.storage.settings import Settings
from modelpact.artifacts.storage.source import Chunks, Entry, Tree

KEYS = "HTTP_AUTHORIZATION or the address's signature"


class Site(Tree):
    def __init__(self, uri: str, settings: Settings) -> None:
        url = web.parse(uri)
        self._authorization = settings.line("HTTP_AUTHORIZATION")
        if url.user or url.password:
            self._authorization = web.basic(url.user or "", url.password or "")
        self._url = url.with_user(None)
        self._client = web.Client(settings)
        # With a query, /download/?id=7 is a file for all its slash.
        self.path = unquote(url.raw_path).lstrip("/")
        if url.raw_query_string and not self.path.rpartition("/")[2]:
            self.path += "model"

    async def stat(self, key: str) -> Entry:
        # Not HEAD: a signed address is signed for GET alone.
        async with self._client.get(self._at(key), self._authorization, {"Range": "bytes=0-0"}) as response:
            if response.status == 416:
                return Entry(key, 0)
            _require(response)
            size, version = response.content_length, _version(response)
            if response.status == 206:
                total = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
                size = int(total[1]) if total else None
            ranged = response.status == 206 and version is not None
            return Entry(key, size, version, ranged=ranged, name=_name(response, key))

    async def walk(self, folder: str) -> list[Entry]:
        if self.path.rpartition("/")[2]:
            return []
        raise Fault("a web server cannot list a folder", "name one file, or a tar or zip archive")

    async def read(self, entry: Entry, start: int, end: int | None) -> Chunks:
        part = web.span(entry, start, end)
        async with self._client.get(self._at(entry.key), self._authorization, part) as response:
            if response.status == 416:
                raise faults.changed()
            _require(response)
            if entry.ranged and _version(response) != entry.version:
                raise faults.changed()
            async with aclosing(web.body(response, entry, start, end)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def close(self) -> None:
        await self._client.close()

    def _at(self, key: str) -> URL:
        if key == self.path:
            return self._url
        # A token in the query may well cover the whole folder.
        return self._url.with_path(f"/{quote(key)}", encoded=True, keep_query=True)


def _require(response: ClientResponse) -> None:
    if response.status not in (200, 206):
        raise faults.of_status(response.status, KEYS)


def _version(response: ClientResponse) -> str | None:
    """A strong validator (RFC 9110, 8.8): a file may change twice within the second that it was sent in."""
    tag, modified = response.headers.get("ETag"), response.headers.get("Last-Modified")
    if tag and not tag.startswith("W/"):
        return tag
    return modified if modified != response.headers.get("Date") else None


def _name(response: ClientResponse, key: str) -> str | None:
    """The server's name for a file whose address does not say what it is."""
    if PurePosixPath(key).suffix:
        return None
    offered = response.content_disposition and response.content_disposition.filename
    name = PurePosixPath(offered or response.url.name)
    return name.name if name.suffix else None


def connect(uri: str, settings: Settings) -> Site:
    return Site(uri, settings)
