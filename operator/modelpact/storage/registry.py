"""The pull side of the OCI distribution protocol: logging in, manifests and blobs."""

import base64
import hashlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from aiohttp import ClientResponse

from modelpact.storage import errors, web
from modelpact.storage.errors import CorruptError, StorageError
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import Chunks, StoredFile

CREDENTIALS = "the repository's name, and .dockerconfigjson or OCI_USERNAME and OCI_PASSWORD"
DOCKER_HUB = "registry-1.docker.io"
_MANIFESTS = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)


class Registry:
    """A client of one repository in a registry, which logs in when it is challenged."""

    def __init__(self, host: str, repository: str, settings: StorageSettings) -> None:
        self._host, self._repository = canonical_host(host), repository
        self._scheme = "http" if settings.flag("OCI_PLAIN_HTTP") else "https"
        self._login = _login(self._host, repository, settings)
        self._client = web.HttpClient(settings)
        self._authorization: str | None = None

    async def manifest(self, reference: str) -> tuple[dict[str, Any], str]:
        """Return the manifest that a tag or a digest names, and its digest."""
        async with self._get(f"manifests/{reference}", {"Accept": ", ".join(_MANIFESTS)}) as response:
            data = await web.read_bounded(response)
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        if ":" in reference and reference != digest:
            raise CorruptError(
                f"the manifest does not have the digest {reference}", "check the registry or its mirror"
            )
        return web.parse_json(data), digest

    async def blob(self, entry: StoredFile, start: int, end: int | None) -> Chunks:
        async with self._get(f"blobs/{entry.key}", web.range_header(entry, start, end)) as response:
            async for chunk in web.body(response, entry, start, end):
                yield chunk

    async def close(self) -> None:
        await self._client.close()

    @asynccontextmanager
    async def _get(self, path: str, headers: Mapping[str, str]) -> AsyncIterator[ClientResponse]:
        url = web.parse_url(f"{self._scheme}://{self._host}/v2/{self._repository}/{path}")
        # A token lasts minutes, so any request may be the one that has to log in again.
        for fresh in (False, True):
            async with self._client.get(url, self._authorization, headers) as response:
                if response.status in (200, 206):
                    yield response
                    return
                # Storage that a blob redirects to has no say in where the password goes.
                if response.status != 401 or fresh or not web.same_server(url, response.url):
                    raise errors.from_status(response.status, CREDENTIALS)
                challenge = response.headers.get("WWW-Authenticate", "")
            self._authorization = await self._authorize(challenge, response.url.scheme)

    async def _authorize(self, challenge: str, scheme: str) -> str | None:
        """Answer a WWW-Authenticate challenge with an Authorization header."""
        if not challenge.lower().startswith("bearer "):
            return self._login
        fields = {name.lower(): value for name, value in re.findall(r'(\w+)="([^"]*)"', challenge)}
        realm = web.parse_url(fields.get("realm", ""))
        if realm.scheme not in ("https", scheme):
            raise StorageError(
                "the registry asks for a login over plain HTTP", "serve its token service over HTTPS"
            )
        query = {"service": fields.get("service", self._host), "scope": f"repository:{self._repository}:pull"}
        async with self._client.get(realm.with_user(None).update_query(query), self._login) as response:
            if response.status != 200:
                raise errors.from_status(response.status, CREDENTIALS, "to the login")
            grant = web.parse_json(await web.read_bounded(response))
        return f"Bearer {grant.get('token') or grant['access_token']}"


def canonical_host(host: str) -> str:
    return DOCKER_HUB if host in ("docker.io", "index.docker.io") else host


def _login(host: str, repository: str, settings: StorageSettings) -> str | None:
    if password := settings.text("OCI_PASSWORD"):
        return web.basic_auth(settings.text("OCI_USERNAME") or "", password)
    try:
        logins = {
            _scope(name): login for name, login in json.loads(_config(settings)).get("auths", {}).items()
        }
        # As for the kubelet, an entry may cover part of a registry, and the longest wins.
        covering = [scope for scope in logins if f"{host}/{repository}/".startswith(f"{scope}/")]
        if not covering:
            return None
        login = logins[max(covering, key=len)]
        user, _, password = base64.b64decode(login.get("auth", "")).decode().strip().partition(":")
        user, password = user or login.get("username", ""), password or login.get("password", "")
    except (ValueError, AttributeError, TypeError):
        raise errors.access_denied("the Docker config cannot be read", ".dockerconfigjson") from None
    return web.basic_auth(user, password) if password else None


def _config(settings: StorageSettings) -> str:
    if text := settings.text(".dockerconfigjson", "DOCKER_AUTH_CONFIG"):
        return text
    home = settings.text("HOME")
    folder = settings.text("DOCKER_CONFIG") or (home and f"{home}/.docker")
    try:
        return Path(folder, "config.json").read_text() if folder else "{}"
    except OSError:
        return "{}"


def _scope(name: str) -> str:
    """Normalise a key of a Docker config. `docker login` writes Docker Hub as https://index.docker.io/v1/."""
    host, slash, path = re.sub(r"^https?://|/v[12]/?$|/$", "", name).partition("/")
    return f"{canonical_host(host)}{slash}{path}"
