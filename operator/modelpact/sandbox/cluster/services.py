"""The sandbox's long-running programs, started again whenever they exit."""

import asyncio
import itertools
import logging
import textwrap
from collections.abc import Mapping, Sequence

from modelpact.sandbox import processes
from modelpact.sandbox.cluster.directory import Directory
from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.warden import Warden

logger = logging.getLogger(__name__)

# How often a program may exit before the sandbox is ready.
ATTEMPTS = 2


class Services:
    def __init__(self, directory: Directory, guard: Warden, tasks: asyncio.TaskGroup) -> None:
        self._directory = directory
        self._guard = guard
        self._tasks = tasks

    def start(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        sockets: Sequence[str] = (),
    ) -> None:
        """`sockets` are files that a killed run leaves in the state folder, in the way of the next."""
        self._directory.log(name).write_bytes(b"")
        self._tasks.create_task(self._keep(name, command, environment or {}, sockets))

    def failure(self, name: str, what: str) -> SandboxError:
        log = self._directory.log(name)
        ending = textwrap.indent(processes.tail(log, lines=8).rstrip(), "  ")
        return SandboxError(f"{name} {what}. The end of {log}:\n{ending}")

    async def _keep(
        self, name: str, command: Sequence[str], environment: Mapping[str, str], sockets: Sequence[str]
    ) -> None:
        folder, log = self._directory.state, self._directory.log(name)
        for attempt in itertools.count(1):
            for socket in sockets:
                (folder / socket).unlink(missing_ok=True)
            try:
                async with processes.session(self._guard, command, environment, folder, log) as process:
                    status = await process.wait()
            except OSError as error:
                raise SandboxError(f"cannot start {name}: {error}") from error
            if attempt >= ATTEMPTS and not self._directory.ready.exists():
                raise self.failure(name, f"exited with status {status}")
            logger.warning("%s exited with status %d; starting it again", name, status)
            await asyncio.sleep(1)
