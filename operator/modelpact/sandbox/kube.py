"""As much of a Kubernetes client as the sandbox needs."""

import asyncio
import json
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from modelpact.api.schema import Json

logger = logging.getLogger(__name__)


class ApiError(Exception):
    """A refusal, or with status 0 an API server that could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def get(self, path: str) -> Json:
        return await self._call("GET", path)

    async def create(self, path: str, body: Json) -> Json:
        return await self._call("POST", path, body)

    async def patch(self, path: str, body: Json) -> Json:
        return await self._call("PATCH", path, body, "application/strategic-merge-patch+json")

    async def delete(self, path: str, options: Json) -> Json:
        return await self._call("DELETE", path, options)

    async def follow(self, path: str, selector: str) -> AsyncIterator[dict[str, Json]]:
        """Yield all objects that match a field selector, by uid, at first and after every change."""
        query = f"{path}?fieldSelector={selector}"
        while True:
            try:
                listing = await self.get(query)
                known = {item["metadata"]["uid"]: item for item in listing["items"]}
                yield known
                async for event in self._watch(query, listing["metadata"]["resourceVersion"]):
                    item = event["object"]
                    known[item["metadata"]["uid"]] = item
                    if event["type"] == "DELETED":
                        del known[item["metadata"]["uid"]]
                    yield known
            except (ApiError, aiohttp.ClientError, TimeoutError) as error:
                logger.warning("lost the watch on %s: %s", path, error)
                await asyncio.sleep(1)

    async def _watch(self, query: str, version: str) -> AsyncIterator[Json]:
        url = f"{query}&watch=true&resourceVersion={version}"
        async with self._session.get(url, timeout=aiohttp.ClientTimeout(), raise_for_status=True) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event

    async def _call(
        self, method: str, path: str, body: Json | None = None, content_type: str = "application/json"
    ) -> Json:
        data = None if body is None else json.dumps(body)
        headers = {"Content-Type": content_type}
        try:
            async with self._session.request(method, path, data=data, headers=headers) as response:
                is_json = response.content_type == "application/json"
                answer: Json = await response.json() if is_json else {"message": await response.text()}
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"cannot reach the API server: {error}") from error
        if not response.ok:
            raise ApiError(response.status, answer.get("message", ""))
        return answer


@asynccontextmanager
async def connect(server: str, tls: ssl.SSLContext) -> AsyncIterator[Api]:
    async with aiohttp.ClientSession(
        server,
        connector=aiohttp.TCPConnector(ssl=tls),
        timeout=aiohttp.ClientTimeout(total=30),
        read_bufsize=2**21,  # A watch event is one line, and an object may be 1.5 MB.
    ) as session:
        yield Api(session)
