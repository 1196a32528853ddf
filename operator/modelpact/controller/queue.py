"""A work queue: one worker a key at a time, however often the key is added."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

FIRST_BACKOFF, LAST_BACKOFF = 0.5, 300.0


@dataclass(frozen=True)
class Key:
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Queue:
    def __init__(self, waited: Callable[[float], None] = lambda _: None) -> None:
        """`waited` hears how many seconds each key waited for a worker."""
        self._waited = waited
        self._ready: asyncio.Queue[tuple[Key, float]] = asyncio.Queue()
        self._wanted: set[Key] = set()
        self._running: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}

    def __len__(self) -> int:
        return len(self._wanted)

    def add(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if key not in self._wanted and key not in self._running:
            self._ready.put_nowait((key, time.monotonic()))
        self._wanted.add(key)

    async def take(self) -> Key:
        key, since = await self._ready.get()
        self._waited(time.monotonic() - since)
        self._wanted.remove(key)
        self._running.add(key)
        return key

    def done(self, key: Key, again_in: float | None) -> None:
        self._failures.pop(key, None)
        self._release(key, again_in)

    def failed(self, key: Key) -> None:
        failures = self._failures[key] = min(self._failures.get(key, 0) + 1, 16)
        self._release(key, min(FIRST_BACKOFF * 2 ** (failures - 1), LAST_BACKOFF) * random.uniform(0.8, 1))

    def _release(self, key: Key, again_in: float | None) -> None:
        self._running.remove(key)
        if key in self._wanted:  # It changed while it was being worked on.
            self._ready.put_nowait((key, time.monotonic()))
        elif again_in is not None:
            self._timers[key] = asyncio.get_running_loop().call_later(again_in, self.add, key)
