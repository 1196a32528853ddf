"""The sandbox's own access to its API server."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp

from modelpact.api.schema import Json
from modelpact.kube.client import Api, ApiError

logger = logging.getLogger(__name__)


async def follow(api: Api, path: str, selector: str) -> AsyncIterator[dict[str, Json]]:
    """Yield all objects that match a field selector, by uid, at first and after every change."""
    query = f"{path}?fieldSelector={selector}"
    while True:
        try:
            listing = await api.get(query)
            known = {item["metadata"]["uid"]: item for item in listing["items"]}
            yield known
            async for event in api.watch(query, listing["metadata"]["resourceVersion"]):
                item = event["object"]
                known[item["metadata"]["uid"]] = item
                if event["type"] == "DELETED":
                    del known[item["metadata"]["uid"]]
                yield known
        except ApiError as error:
            logger.warning("lost the watch on %s: %s", path, error)
            await asyncio.sleep(1)


@asynccontextmanager
async def connect(server: str, tls: ssl.SSLContext) -> AsyncIterator[Api]:
    async with aiohttp.ClientSession(
        server,
        connector=aiohttp.TCPConnector(ssl=tls),
        timeout=aiohttp.ClientTimeout(total=30),
        read_bufsize=2**21,  # A watch event is one line, and an object may be 1.5 MB.
    ) as session:
        yield Api(session)
