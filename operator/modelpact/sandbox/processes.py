"""Running a child process so that everything it starts is killed with it."""

import asyncio
from asyncio.subprocess import DEVNULL, STDOUT, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from modelpact.sandbox.reaper import Reaper, kill_session


@asynccontextmanager
async def run_in_session(
    reaper: Reaper, command: Sequence[str], environment: Mapping[str, str], folder: Path, log: Path
) -> AsyncIterator[Process]:
    """Run a command in a session of its own, and kill what is left of the session on leaving the block."""
    with log.open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=DEVNULL,
            stdout=output,
            stderr=STDOUT,
            env=environment,
            cwd=folder,
            start_new_session=True,
        )
    reaper.watch(process.pid)
    try:
        yield process
    finally:
        await asyncio.to_thread(kill_session, process.pid)
        await process.wait()
        reaper.forget(process.pid)


def tail(log: Path, lines: int, size: int = 2048) -> str:
    """Return the end of a log, within both limits."""
    try:
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - size, 0))
            return b"".join(file.readlines()[-lines:]).decode(errors="replace")
    except OSError:
        return ""
