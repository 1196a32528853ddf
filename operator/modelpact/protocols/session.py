"""The HTTP client under every protocol that uses HTTP."""

import io
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aiohttp

from modelpact.contract.signature import Signature
from modelpact.http_body import read_bounded
from modelpact.protocols import disconnects, server
from modelpact.protocols.server import Access

# These come from a gateway or an authenticating proxy, and not from the model. So does any redirect.
GATEWAY_STATUSES = (401, 403, 407, 429, 502, 503, 504)
_LONGEST_ERROR = 256 * 1024


class HttpSession:
    """Makes HTTP calls to one server, and raises the errors of `protocols.server`."""

    def __init__(self, url: str, access: Access) -> None:
        self.url = url.rstrip("/")
        self.access = access
        secure = url.startswith("https:")
        self._server_name = access.host if secure else None
        host = {"Host": access.host} if access.host else {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=access.tls_context() if secure else True),
            # A compressed reply could unpack to any size.
            headers={**access.headers, **host, "Accept-Encoding": "identity"},
            auto_decompress=False,
        )

    async def call(
        self, path: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> tuple[bytes, Mapping[str, str]]:
        """Send a GET, or with a body a POST. Return the body and the headers of an answer of 200."""
        async with self.open(path, timeout, body, headers) as response:
            reply = await read_bounded(response, self.access.max_reply, server.ReplyTooLargeError())
        status = f"HTTP {response.status} {response.reason}"
        if 300 <= response.status < 400:
            raise server.GatewayError(f"{status}, and redirects are not followed")
        if response.status in GATEWAY_STATUSES:
            raise server.GatewayError(_error_in(reply) or status)
        if response.status != 200:
            raise server.RequestRejectedError(_error_in(reply) or status)
        return reply, response.headers

    @asynccontextmanager
    async def open(
        self, path: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and yield its response unread, whatever its status. `timeout` covers reading it."""
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                f"{self.url}/{path}",
                data=None if body is None else io.BytesIO(body),
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=timeout),
                allow_redirects=False,
                server_hostname=self._server_name,
            ) as response:
                yield response
        except TimeoutError as error:
            raise server.RequestTimeoutError from error
        except aiohttp.ClientError as error:
            why = disconnects.over_http(error)
            raise server.UnreachableError(f"{self.url} cannot be reached: {why}") from error

    async def close(self) -> None:
        await self._session.close()


class InferenceOnlyServer:
    """The base of a client whose protocol can only infer. `path` is formatted with the quoted `parts`."""

    def __init__(self, session: HttpSession, path: str, *parts: str) -> None:
        self._session = session
        self._path = path.format(*(quote(part, safe="") for part in parts))

    async def metadata(self) -> Signature:
        why = "its protocol has no such call, so only inference can check the tensors"
        raise server.RequestRejectedError(why)

    async def config(self, member: str | None = None) -> None:
        return None

    async def statistics(self, member: str | None = None) -> None:
        return None

    async def close(self) -> None:
        await self._session.close()


def _error_in(reply: bytes) -> str | None:
    try:
        document: dict[str, Any] = json.loads(reply[:_LONGEST_ERROR])
        error = document.get("error_message") or document["error"]
        # OpenAI's API has an object there.
        return str(error.get("message", error) if isinstance(error, dict) else error)
    except (ValueError, AttributeError, KeyError, RecursionError):
        return None
