"""Reading agents' reports. A tenant's pod can say anything, so a report is bounded in size and time."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from modelpact.api.names import AGENT_PORT
from modelpact.api.record import PodReport

logger = logging.getLogger(__name__)

MAX_REPORT = 384 * 1024
TIMEOUT = 3.0


class Agents:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def report(self, address: str) -> PodReport | None:
        """None if the agent gives none. That says nothing of the model."""
        try:
            url = URL.build(scheme="http", host=address, port=AGENT_PORT, path="/report")
            async with self._session.get(url, allow_redirects=False, raise_for_status=True) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPORT:
                        raise ValueError(f"it is longer than {MAX_REPORT} bytes")
            return PodReport.model_validate_json(body)
        except (aiohttp.ClientError, TimeoutError):
            return None
        except ValueError as error:
            logger.warning("the report of the agent at %s cannot be read: %.300s", address, error)
            return None


@asynccontextmanager
async def agents() -> AsyncIterator[Agents]:
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    timeout = aiohttp.ClientTimeout(total=TIMEOUT)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, auto_decompress=False) as session:
        yield Agents(session)
