"""Virtual time: an event loop that never waits, and wall and monotonic clocks that follow it."""

import asyncio
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from unittest import mock

import looptime
import time_machine

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class VirtualLoop(looptime.LoopTimeEventLoop, asyncio.SelectorEventLoop):
    def __init__(self, wall_clock):
        self._wall_clock, self._shown = wall_clock, 0.0
        super().__init__(noop_cycles=0)

    def time(self):
        """The loop reads this after every jump, before it runs a timer."""
        now = super().time()
        if now != self._shown:
            self._wall_clock.shift(now - self._shown)
            self._shown = now
        return now


@contextmanager
def virtual_time():
    """Yield the loop. Its tasks are cancelled at the end."""
    with (
        time_machine.travel(EPOCH, tick=False) as wall_clock,
        closing(VirtualLoop(wall_clock)) as loop,
        mock.patch("time.monotonic", loop.time),
    ):
        try:
            yield loop
        finally:
            while tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks))
            loop.run_until_complete(loop.shutdown_asyncgens())


def timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
