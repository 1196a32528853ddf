"""http:// and https://: one file on any web server.

A file's version is a permalink, "KIND:VALUE", found in the responses to a request for it. It is stored in the
cluster, so it never holds a query or a path that could be a signature. It is read back from an untrusted
report, so it can lead only to the address's own server.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

from aiohttp import ClientResponse
from yarl import URL

from modelpact.storage import web
from modelpact.storage.errors import NotFoundError, StorageError, source_changed
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import Chunks, StoredFile, Tree

CREDENTIALS = "HTTP_AUTHORIZATION, HTTP_SECRET_QUERY or the address's signature"
_MAX_NAME_BYTES = 255

# By the header that names an object's version, the query parameter that asks for that version.
_PARAMETERS = {
    "x-amz-version-id": "versionId",
    "x-goog-generation": "generation",
    "x-ms-version-id": "versionid",
}
_HUB_REVISION = re.compile(r"(?<=/resolve/)[^/]+(?=/)")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_VERSION_WORDS = {"v", "rc", "version", "versions", "release", "releases", "download", "downloads"}
# Enough for a date and a time.
_MAX_DIGITS = 14


class HttpSource(Tree):
    """One file on a web server, and any files beside it that are asked for by name."""

    def __init__(self, uri: str, settings: StorageSettings) -> None:
        super().__init__()
        url = web.parse_url(uri)
        self._authorization = settings.line("HTTP_AUTHORIZATION")
        if url.user or url.password:
            self._authorization = web.basic_auth(url.user or "", url.password or "")
        if query := settings.line("HTTP_SECRET_QUERY"):
            url = web.parse_url(f"{url}{'&' if url.raw_query_string else '?'}{query.lstrip('?&')}")
        self._url = url.with_user(None)
        self._client = web.HttpClient(settings, has_secret_query=query is not None)
        # With a query, /download/?id=7 is a file for all its slash.
        self.path = unquote(url.raw_path).lstrip("/")
        if url.raw_query_string and not self.path.rpartition("/")[2]:
            self.path += "model"

    async def stat(self, key: str, version_id: str | None = None) -> StoredFile:
        url = self._url_of(key, version_id)
        hops: list[web.Hop] = []
        # Not HEAD: a signed address is signed for GET alone.
        async with self._client.get(url, self._authorization, {"Range": "bytes=0-0"}, hops) as response:
            if response.status == 416:
                return StoredFile(key, 0)
            web.require_success(response, CREDENTIALS)
            size, etag = response.content_length, _etag(response)
            if response.status == 206:
                total = re.search(r"/(\d+)$", response.headers.get("Content-Range", ""))
                size = int(total[1]) if total else None
            return StoredFile(
                key,
                size,
                etag,
                ranged=response.status == 206 and etag is not None,
                name=_name(response, key),
                offered_name=_offered_name(response, hops),
                version_id=version_id,
            )

    async def walk(self, folder: str) -> list[StoredFile]:
        if self.path.rpartition("/")[2]:
            return []
        raise StorageError("a web server cannot list a folder", "name one file, or a tar or zip archive")

    async def read(self, entry: StoredFile, start: int, end: int | None) -> Chunks:
        url, part = self._url_of(entry.key, entry.version_id), web.range_header(entry, start, end)
        hops: list[web.Hop] = []
        async with self._client.get(url, self._authorization, part, hops) as response:
            if response.status == 416:
                raise source_changed()
            web.require_success(response, CREDENTIALS)
            if entry.ranged and _etag(response) != entry.etag:
                raise source_changed()
            if version_id := entry.version_id or _find_permalink(hops):
                self.version_ids[entry.key] = version_id
            if encoding := response.headers.get("Content-Encoding"):
                self.encodings[entry.key] = encoding
            async for chunk in web.body(response, entry, start, end):
                yield chunk

    async def aclose(self) -> None:
        await self._client.close()

    def _url_of(self, key: str, version_id: str | None) -> URL:
        url = self._url
        if key != self.path:
            # A token in the query may well cover the whole folder.
            url = url.with_path(f"/{quote(key)}", encoded=True, keep_query=True)
        return _resolve_permalink(url, version_id) if version_id else url


def _etag(response: ClientResponse) -> str | None:
    """Return a strong validator (RFC 9110, 8.8).

    A file may change twice in the second that it was sent in.
    """
    tag, modified = response.headers.get("ETag"), response.headers.get("Last-Modified")
    if tag and not tag.startswith("W/"):
        return tag
    return modified if modified != response.headers.get("Date") else None


def _name(response: ClientResponse, key: str) -> str | None:
    """Return the server's name for a file whose address does not say what it is."""
    if PurePosixPath(key).suffix:
        return None
    return _file_name(_attachment_name(response) or response.url.name)


def _offered_name(response: ClientResponse, hops: Sequence[web.Hop]) -> str | None:
    """Return the server's name for a file, or else the last one that a redirect gave it."""
    names = (_attachment_name(response), *(hop.url.name for hop in reversed(hops[1:])))
    return next(filter(None, map(_file_name, names)), None)


def _attachment_name(response: ClientResponse) -> str:
    return (response.content_disposition and response.content_disposition.filename) or ""


def _file_name(text: str) -> str | None:
    """Return the last part of a path that a server sent, if it has a suffix and is a valid file name."""
    name = PurePosixPath(text.replace("\\", "/"))
    fits = (
        not re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", name.name)
        and len(name.name.encode()) <= _MAX_NAME_BYTES
    )
    return name.name if name.suffix and fits else None


def _find_permalink(hops: Sequence[web.Hop]) -> str | None:
    """Return the permalink that a chain of redirects reveals, if any."""
    home, headers = hops[0].url, hops[0].headers
    if _COMMIT.fullmatch(commit := headers.get("X-Repo-Commit", "")) and _HUB_REVISION.search(home.path):
        return f"commit:{commit}"
    for header, parameter in _PARAMETERS.items():
        if headers.get(header) and parameter not in home.query:
            return f"{parameter}:{headers[header]}"
    for hop in reversed(hops[1:]):
        is_plain = hop.url.origin() == home.origin() and not hop.url.raw_query_string
        if is_plain and _differs_by_version(home.path, hop.url.path):
            return f"path:{hop.url.path}"
    return None


def _resolve_permalink(url: URL, permalink: str) -> URL:
    """Return the address that a permalink of `url` stands for. Raises NotFoundError if it is not one."""
    kind, _, value = permalink.partition(":")
    if kind == "commit" and _COMMIT.fullmatch(value):
        return url.with_path(_HUB_REVISION.sub(value, url.raw_path, count=1), encoded=True, keep_query=True)
    if kind in _PARAMETERS.values():
        separator = "&" if url.raw_query_string else "?"
        return URL(f"{url}{separator}{kind}={quote(value, safe='')}", encoded=True)
    if kind == "path" and _differs_by_version(url.path, value):
        return url.with_path(quote(value), encoded=True)
    raise NotFoundError("the recorded version is not one of this address")


def _differs_by_version(path: str, target: str) -> bool:
    """Return whether `target` adds only a version to `path`, as /v1.2/m.onnx does to /latest/m.onnx."""
    if target == path or not target.startswith("/") or {"", ".", ".."} & set(target.split("/")[1:]):
        return False
    known = {*_words(path), *_VERSION_WORDS}
    added = "".join(word for word in _words(target) if word not in known)
    return added.isascii() and added.isdigit() and len(added) <= _MAX_DIGITS


def _words(path: str) -> list[str]:
    return re.findall(r"\d+|[^\d/._+-]+", path.lower())


def connect(uri: str, settings: StorageSettings) -> HttpSource:
    return HttpSource(uri, settings)
