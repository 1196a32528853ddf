"""Reading agents' reports. A tenant's pod can say anything, so a report is bounded in size and time."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import TypeVar

import aiohttp
from yarl import URL

from modelpact.agentapi.record import MAX_REPORT
from modelpact.agentapi.report import AgentReport
from modelpact.api.names import AGENT_PORT
from modelpact.api.schema import Schema
from modelpact.kube.blockers import STALL_TIMEOUT
from modelpact.protocols.server import ReplyTooLargeError
from modelpact.protocols.session import read_bounded

logger = logging.getLogger(__name__)

TIMEOUT = 3.0

Report = TypeVar("Report", bound=Schema)


class Agents:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        # By address, the longest silent first.
        self._heard: dict[str, datetime] = {}

    def last_heard(self, address: str) -> datetime | None:
        return self._heard.get(address)

    def _hear(self, address: str) -> None:
        self._heard.pop(address, None)
        now = self._heard[address] = datetime.now(UTC)
        while now - self._heard[oldest := next(iter(self._heard))] > STALL_TIMEOUT:
            del self._heard[oldest]

    async def report(self, address: str) -> AgentReport | None:
        return await self.read(address, AgentReport)

    async def read(self, address: str, kind: type[Report]) -> Report | None:
        """None if the agent gives none. That says nothing of the model."""
        try:
            url = URL.build(scheme="http", host=address, port=AGENT_PORT, path="/report")
            async with self._session.get(url, allow_redirects=False, raise_for_status=True) as response:
                body = await read_bounded(response, MAX_REPORT)
            report = kind.model_validate_json(body)
            self._hear(address)
            return report
        except (aiohttp.ClientError, TimeoutError):
            return None
        except ReplyTooLargeError:
            logger.warning("the report of the agent at %s is longer than %d bytes", address, MAX_REPORT)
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
