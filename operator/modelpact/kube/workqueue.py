"""The queue of resources to reconcile."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from modelpact.backoff import Backoff

BACKOFF = Backoff(first=0.5, limit=300)
# A requeue that is delayed by this many seconds is routine: it can also wait behind changes.
ROUTINE_DELAY = 5.0


@dataclass(frozen=True, slots=True)
class Key:
    """Identifies a resource to reconcile."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class WorkQueue:
    """Gives each key to one worker at a time, however often it is added. Changes go before routine work."""

    def __init__(self, on_wait: Callable[[float], None] = lambda _: None) -> None:
        """`on_wait` is called with the seconds that each key waited for a worker."""
        self._on_wait = on_wait
        # When each key was added, the oldest first.
        self._urgent: OrderedDict[Key, float] = OrderedDict()
        self._routine: OrderedDict[Key, float] = OrderedDict()
        self._waiting = asyncio.Semaphore(0)
        # The keys that workers have. True for one that has been added again since it was taken.
        self._running: dict[Key, bool] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def __len__(self) -> int:
        return len(self._urgent) + len(self._routine) + sum(self._running.values())

    def add(self, key: Key, *, routine: bool = False) -> None:
        """Queue a key. A `routine` one, as in a new operator's first pass, waits behind all others."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key in self._running:
            self._running[key] = True
        elif key in self._routine:
            if not routine:
                self._urgent[key] = self._routine.pop(key)
        elif key not in self._urgent:
            (self._routine if routine else self._urgent)[key] = time.monotonic()
            self._waiting.release()

    async def take(self) -> Key:
        """Wait for the next key. The caller must then call `done` or `failed`."""
        await self._waiting.acquire()
        key, since = (self._urgent or self._routine).popitem(last=False)
        self._on_wait(time.monotonic() - since)
        self._running[key] = False
        return key

    def done(self, key: Key, again_in: float | None) -> None:
        """Release a key and reset its backoff. Requeue it after `again_in` seconds, if that is finite."""
        self._failures.pop(key, None)
        self._release(key, again_in)

    def failed(self, key: Key) -> None:
        """Release a key, and requeue it with backoff."""
        self._failures[key] = self._failures.get(key, 0) + 1
        self._release(key, BACKOFF.delay(self._failures[key]))

    def _release(self, key: Key, again_in: float | None) -> None:
        if self._running.pop(key):
            self.add(key)
        elif again_in is not None and again_in < math.inf:
            again = partial(self.add, key, routine=again_in >= ROUTINE_DELAY)
            self._timers[key] = asyncio.get_running_loop().call_later(again_in, again)
