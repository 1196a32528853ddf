"""The sandbox's long-running programs, started again whenever they exit."""

import asyncio
import itertools
import logging
import textwrap
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass

from modelpact.sandbox import processes
from modelpact.sandbox.cluster.directory import SandboxDirectory
from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.reaper import Reaper

logger = logging.getLogger(__name__)

# How often a program may exit before the sandbox is ready.
ATTEMPTS = 2
START_SECONDS = 120
Env = Mapping[str, str] | None


@dataclass(frozen=True)
class Daemons:
    """Runs programs in the sandbox's state folder, each with a log of its name."""

    directory: SandboxDirectory
    reaper: Reaper
    tasks: asyncio.TaskGroup

    def start(self, name: str, command: Sequence[str], env: Env = None, sockets: Sequence[str] = ()) -> None:
        """Keep a program running. `sockets` are files that a killed run leaves in the next one's way."""
        self.directory.log(name).write_bytes(b"")
        self.tasks.create_task(self._keep_running(name, command, env, sockets))

    async def wait_until_ready(self, name: str, readiness: Awaitable[None]) -> None:
        """Await `readiness`. If it takes too long, raise SandboxError with the end of that program's log."""
        try:
            await asyncio.wait_for(readiness, START_SECONDS)
        except TimeoutError:
            raise self._error(name, f"was not ready after {START_SECONDS} s") from None

    def _error(self, name: str, what: str) -> SandboxError:
        log = self.directory.log(name)
        ending = textwrap.indent(processes.tail(log, lines=8).rstrip(), "  ")
        return SandboxError(f"{name} {what}. The end of {log}:\n{ending}")

    async def _keep_running(
        self, name: str, command: Sequence[str], env: Env, sockets: Sequence[str]
    ) -> None:
        folder, log = self.directory.state, self.directory.log(name)
        for attempt in itertools.count(1):
            for socket in sockets:
                (folder / socket).unlink(missing_ok=True)
            try:
                async with processes.run_in_session(self.reaper, command, env or {}, folder, log) as process:
                    status = await process.wait()
            except OSError as error:
                raise SandboxError(f"cannot start {name}: {error}") from error
            if attempt >= ATTEMPTS and not self.directory.ready.exists():
                raise self._error(name, f"exited with status {status}")
            logger.warning("%s exited with status %d; starting it again", name, status)
            await asyncio.sleep(1)
