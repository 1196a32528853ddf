"""Running a coroutine from ordinary code, even code that an event loop has called."""

import asyncio
import logging
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
logger = logging.getLogger(__name__)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine in a thread of its own. If the caller is interrupted, cancel it and wait for its end.

    In the caller's thread, `asyncio.run` would replace the SIGINT handler, and fail under a running loop.
    """
    loop = asyncio.new_event_loop()
    # With two loops in one process, gRPC's callbacks raise harmless errors, which asyncio would print.
    loop.set_exception_handler(lambda _, context: logger.debug("%s", context))
    task = loop.create_task(coroutine)

    def run() -> T:
        with asyncio.Runner(loop_factory=lambda: loop):
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        finally:
            with suppress(RuntimeError):  # The loop is closed, unless the caller was interrupted.
                loop.call_soon_threadsafe(task.cancel)
