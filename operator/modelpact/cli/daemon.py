"""Logging and shutdown for the long-running commands."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from contextlib import suppress
from enum import StrEnum
from typing import Any

from modelpact.cli.exits import Exit, fail
from modelpact.daemon.logs import add_log_context


class LogFormat(StrEnum):
    """The values of --log-format."""

    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    """The values of --log-level."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def configure(format: LogFormat, level: LogLevel) -> None:
    """Send logs to standard error."""
    handler = logging.StreamHandler()
    handler.addFilter(add_log_context)
    if format is LogFormat.JSON:
        from pythonjsonlogger.json import JsonFormatter

        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            JsonFormatter("%(levelname)s%(name)s%(message)s", rename_fields=names, timestamp="time")
        )
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    # Libraries stay at warnings: kopf logs each event, and HTTP clients log addresses, signed ones too.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("modelpact").setLevel(level.upper())


def run_until_signalled(job: Coroutine[Any, Any, None], *expected: type[Exception]) -> None:
    """Run a job until it ends, or SIGTERM cancels it. As pid 1, a process must ask for that signal.

    An OSError, or one of the `expected` errors, ends the command with its message.
    """

    async def main() -> None:
        task = asyncio.create_task(job)
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    reported: tuple[type[Exception], ...] = (OSError, *expected)
    try:
        asyncio.run(main())
    except reported as error:
        fail(str(error), Exit.UNCHECKED)
