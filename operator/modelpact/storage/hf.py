"""hf://[datasets/]OWNER/NAME[@REVISION][/PATH]: a repository on the Hugging Face hub.

The hub's client library is not used, so that downloads are ranged, resumed, hashed and bounded as every other
scheme's are. Only three kinds of request are needed: for a revision, a listing and a file.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import ClientResponse
from yarl import URL

from modelpact.storage import web
from modelpact.storage.errors import NotFoundError, StorageError
from modelpact.storage.limits import Budget
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import Chunks, StoredFile, Tree

_ADDRESS = re.compile(
    r"hf://(?P<repository>(datasets/)?\w[-\w.]*/\w[-\w.]*)"
    r"([@:](?P<revision>refs/(pr|convert)/[^/]+|[^/]+))?"
    r"(/(?P<path>.*))?"
)
_EXPIRED = (400, 401, 403, 404, 410)
_HINTS = {
    "RepoNotFound": "the repository does not exist, or is private",
    "EntryNotFound": "there is no such file or folder",
    "GatedRepo": "the repository is gated: accept its terms with the token's account",
    "RevisionNotFound": "there is no such revision",
}


class HubSource(Tree):
    """One commit of a repository on the hub."""

    def __init__(self, name: str, revision: str, path: str, settings: StorageSettings) -> None:
        super().__init__()
        self.path = path
        self._name, self._revision, self._settings = name, revision, settings
        self._hub = settings.endpoint("HF_ENDPOINT") or "https://huggingface.co"
        token = settings.line("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
        self._authorization = token and f"Bearer {token}"
        self._client = web.HttpClient(
            settings, settings.number("HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_seconds)
        )
        self._cdn_urls: dict[URL, URL | None] = {}
        self._locating = asyncio.Lock()

    def use_revision(self, revision: str) -> None:
        if not re.fullmatch(r"[0-9a-f]{40,64}", revision):
            raise NotFoundError("the recorded revision is not a commit")
        self._revision = revision

    async def stat(self, key: str, version_id: str | None = None) -> StoredFile:
        # Files have no versions of their own here: the commit fixes them all.
        for entry in await self._tree(key.rpartition("/")[0], recursive=False):
            if entry.key == key:
                return entry
        raise NotFoundError(f"revision {self._revision} has no file or folder {key}")

    async def walk(self, folder: str) -> list[StoredFile]:
        return await self._tree(folder, recursive=True)

    async def read(self, entry: StoredFile, start: int, end: int | None) -> Chunks:
        url = web.parse_url(f"{self._hub}/{self._name}/resolve/{await self._commit()}/{quote(entry.key)}")
        async with self._open(url, web.range_header(entry, start, end)) as response:
            _require_success(response)
            async for chunk in web.body(response, entry, start, end):
                yield chunk

    async def aclose(self) -> None:
        await self._client.close()

    @asynccontextmanager
    async def _open(self, url: URL, part: Mapping[str, str]) -> AsyncIterator[ClientResponse]:
        """Ask for a file or a part of it. Parts go straight to the CDN, since the hub counts its requests."""
        refused = None
        # A signed address expires, so one that is refused is replaced once.
        for _ in range(2 if part else 0):
            if (direct := await self._cdn_url(url, refused)) is None:
                break
            async with self._client.get(direct, None, part) as response:
                if response.status not in _EXPIRED:
                    yield response
                    return
            refused = direct
        else:
            # The file is read whole, or even a new address was refused. The rest goes through the hub.
            self._cdn_urls[url] = None
        async with self._client.get(url, self._authorization, part) as response:
            yield response

    async def _cdn_url(self, url: URL, refused: URL | None) -> URL | None:
        """Return where the hub sends a file's readers. None if it serves the file itself."""
        async with self._locating:
            if url not in self._cdn_urls or (refused and self._cdn_urls[url] == refused):
                # With no range, or the signature would hold for that range alone.
                self._cdn_urls[url] = await self._client.locate(url, self._authorization)
            return self._cdn_urls[url]

    async def _commit(self) -> str:
        """Resolve the revision to a commit once, so that a push during the fetch changes nothing."""
        if self.revision is None:
            info, _ = await self._get_json(self._api(f"revision/{quote(self._revision, safe='')}"))
            self.revision = quote(info["sha"], safe="")[:256]
        return self.revision

    async def _tree(self, folder: str, *, recursive: bool) -> list[StoredFile]:
        where = f"tree/{await self._commit()}/{quote(folder)}".rstrip("/")
        page: URL | None = self._api(f"{where}?recursive={str(recursive).lower()}&expand=false")
        budget, entries = Budget(self._settings), []
        while page:
            items, page = await self._get_json(page)
            budget.spend(files=len(items) or 1)
            entries += [_entry(item) for item in items if item["type"] == "file"]
        return entries

    async def _get_json(self, url: URL) -> tuple[Any, URL | None]:
        """Return a JSON response, and the address of its next page."""
        async with self._client.get(url, self._authorization) as response:
            _require_success(response)
            following = response.links.get("next")
            # A mirror passes on the hub's own links; only their cursor is of use, and the token stays here.
            page = url.with_query(URL(following["url"]).query) if following else None
            return web.parse_json(await web.read_document(response)), page

    def _api(self, path: str) -> URL:
        kind = "" if self._name.count("/") > 1 else "models/"  # A data set's name starts with its kind.
        return web.parse_url(f"{self._hub}/api/{kind}{self._name}/{path}")


def _entry(item: dict[str, Any]) -> StoredFile:
    # The hub masks the hashes of a gated repository.
    promised = re.fullmatch(r"[0-9a-f]{64}", (item.get("lfs") or {}).get("oid", ""))
    return StoredFile(item["path"], int(item["size"]), sha256=promised[0] if promised else None)


def _require_success(response: ClientResponse) -> None:
    hint = _HINTS.get(response.headers.get("X-Error-Code", ""), "")
    web.require_success(response, "the repository's name and HF_TOKEN", hint)


def at_commit(uri: str, commit: str) -> str:
    """Return a valid address with this commit in place of any revision that it names."""
    address = _ADDRESS.fullmatch(uri)
    assert address
    return f"hf://{address['repository']}@{commit}/{address['path'] or ''}".removesuffix("/")


def connect(uri: str, settings: StorageSettings) -> HubSource:
    address = _ADDRESS.fullmatch(uri)
    if not address:
        raise StorageError("the address names no repository", "write it as hf://OWNER/NAME[@REVISION][/PATH]")
    revision = unquote(address["revision"] or "main")
    return HubSource(address["repository"], revision, address["path"] or "", settings)
