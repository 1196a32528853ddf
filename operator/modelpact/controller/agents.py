"""The client that reads agents' reports. A tenant controls its pod, so a read is bounded in size and time."""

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

ReportT = TypeVar("ReportT", bound=Schema)


class AgentClient:
    """Reads reports by pod address, and remembers when each agent last answered."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        # By address, the oldest first.
        self._last_seen: dict[str, datetime] = {}

    def last_seen(self, address: str) -> datetime | None:
        """Return when the agent last answered. Times older than STALL_TIMEOUT may have been dropped."""
        return self._last_seen.get(address)

    def _mark_seen(self, address: str) -> None:
        self._last_seen.pop(address, None)
        now = self._last_seen[address] = datetime.now(UTC)
        while now - self._last_seen[oldest := next(iter(self._last_seen))] > STALL_TIMEOUT:
            del self._last_seen[oldest]

    async def report(self, address: str) -> AgentReport | None:
        return await self.read(address, AgentReport)

    async def read(self, address: str, kind: type[ReportT]) -> ReportT | None:
        """Fetch a report of this type. None if there is no valid one, which says nothing of the model."""
        try:
            url = URL.build(scheme="http", host=address, port=AGENT_PORT, path="/report")
            async with self._session.get(url, allow_redirects=False, raise_for_status=True) as response:
                body = await read_bounded(response, MAX_REPORT)
            report = kind.model_validate_json(body)
            self._mark_seen(address)
            return report
        except (aiohttp.ClientError, TimeoutError):
            pass
        except ReplyTooLargeError:
            logger.warning("the report of the agent at %s is longer than %d bytes", address, MAX_REPORT)
        except ValueError as error:
            logger.warning("the report of the agent at %s cannot be read: %.300s", address, error)
        return None


@asynccontextmanager
async def open_agent_client() -> AsyncIterator[AgentClient]:
    """Open a client. It keeps no connection open, since there may be thousands of pods."""
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    timeout = aiohttp.ClientTimeout(total=TIMEOUT)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, auto_decompress=False) as session:
        yield AgentClient(session)
