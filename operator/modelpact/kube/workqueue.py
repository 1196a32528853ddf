"""A work queue: one worker a key at a time, however often the key is added."""

import asyncio
import math
import random
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

FIRST_BACKOFF, LAST_BACKOFF = 0.5, 300.0
# A look that could wait this many seconds can also wait behind the news.
ROUTINE = 5.0


@dataclass(frozen=True, slots=True)
class Key:
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class WorkQueue:
    def __init__(self, waited: Callable[[float], None] = lambda _: None) -> None:
        """`waited` hears how many seconds each key waited for a worker."""
        self._waited = waited
        # Since when each key has waited, the longest first.
        self._news: OrderedDict[Key, float] = OrderedDict()
        self._routine: OrderedDict[Key, float] = OrderedDict()
        self._waiting = asyncio.Semaphore(0)
        # True for one that has been added again since it was taken.
        self._running: dict[Key, bool] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def __len__(self) -> int:
        return len(self._news) + len(self._routine) + sum(self._running.values())

    def add(self, key: Key, *, routine: bool = False) -> None:
        """A routine look, as a new operator takes at everything, waits behind any news."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key in self._running:
            self._running[key] = True
        elif key in self._routine:
            if not routine:
                self._news[key] = self._routine.pop(key)
        elif key not in self._news:
            (self._routine if routine else self._news)[key] = time.monotonic()
            self._waiting.release()

    async def take(self) -> Key:
        await self._waiting.acquire()
        key, since = (self._news or self._routine).popitem(last=False)
        self._waited(time.monotonic() - since)
        self._running[key] = False
        return key

    def done(self, key: Key, again_in: float | None) -> None:
        self._failures.pop(key, None)
        self._release(key, again_in)

    def failed(self, key: Key) -> None:
        failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 16)
        self._release(key, min(FIRST_BACKOFF * 2 ** (failures - 1), LAST_BACKOFF) * random.uniform(0.8, 1))

    def _release(self, key: Key, again_in: float | None) -> None:
        if self._running.pop(key):
            self.add(key)
        elif again_in is not None and again_in < math.inf:
            again = partial(self.add, key, routine=again_in >= ROUTINE)
            self._timers[key] = asyncio.get_running_loop().call_later(again_in, again)
