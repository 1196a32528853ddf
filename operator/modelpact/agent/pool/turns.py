"""One model loads at a time. So one spare place does for all updates, and a crash has one suspect."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import Field

from modelpact.agent.volume import recall, remember
from modelpact.agent.worker import BUSY_POLL
from modelpact.api.schema import Schema
from modelpact.contract.findings import LOAD, ROW_SEARCH
from modelpact.protocols.control import Control
from modelpact.protocols.server import UnreachableError

# The blame at which a revision is kept out.
GUILTY = 2
# Seconds until an admitted revision is tried again. A try may crash its neighbours, so the waits grow fast.
FIRST_WAIT, WAIT_FACTOR, LONGEST_WAIT = 15, 4, 24 * 3600


class Turn(Schema):
    tag: str
    attempt: str
    # Of the Triton process that it began in.
    key: str
    # Bringing back what has served here. That gets a second chance, since the pod is down anyway, and
    # Triton may well have stopped again for the reason that it stopped before.
    restoring: bool = False
    check: str = LOAD


class Crash(Schema):
    turn: Turn
    blame: int
    of_triton: bool
    # When it was noticed, and how many crashes in a row have kept the revision out.
    time: float = 0
    exclusions: int = 0

    @property
    def wait(self) -> int:
        return int(min(FIRST_WAIT * WAIT_FACTOR ** max(self.exclusions - 1, 0), LONGEST_WAIT))


class Journal(Schema):
    turn: Turn | None = None
    # By tag.
    crashes: dict[str, Crash] = Field({})

    def after_crash(self, now: float, *, of_triton: bool) -> "Journal":
        """The turn that was under way takes the blame."""
        if (turn := self.turn) is None:
            return self
        before = self.crashes.get(turn.tag)
        if before and before.turn.attempt != turn.attempt:
            before = None
        # A crash on a guessed value is no fault of the model, which is tried once more without guesses.
        forgiven = not of_triton or turn.restoring or turn.check == ROW_SEARCH
        blame = (before.blame if before else 0) + (1 if forgiven else GUILTY)
        exclusions = (before.exclusions if before else 0) + (blame >= GUILTY)
        crash = Crash(turn=turn, blame=blame, of_triton=of_triton, time=now, exclusions=exclusions)
        return Journal(crashes=self.crashes | {turn.tag: crash})

    def without(self, tag: str) -> "Journal":
        return self.replace(crashes={each: crash for each, crash in self.crashes.items() if each != tag})


class Turns:
    def __init__(self, file: Path, control: Control, key: Callable[[], str | None]) -> None:
        self._file, self._control, self._key = file, control, key
        self._lock = asyncio.Lock()
        self._journal = recall(file, Journal)
        if turn := self._journal.turn:
            self._note(self._journal.after_crash(time.time(), of_triton=turn.key != key()))

    def keeps_out(self, tag: str, attempt: str, *, admitted: bool = False) -> Crash | None:
        """The crash that bars a load. One of an admitted revision does so only for a while."""
        crash = self._journal.crashes.get(tag)
        if crash is None or crash.turn.attempt != attempt or crash.blame < GUILTY:
            return None
        return None if admitted and time.time() >= crash.time + crash.wait else crash

    def is_open(self, tag: str) -> bool:
        """Whether its turn has yet to end well."""
        return self._journal.turn is not None and self._journal.turn.tag == tag

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[str]:
        """Waits for the others and for Triton, and gives Triton's key."""
        async with self._lock:
            while (key := self._key()) is None or not await self._runs(key):
                await asyncio.sleep(4 * BUSY_POLL)
            if turn := self._journal.turn:
                crashed = self._journal.after_crash(time.time(), of_triton=True)
                self._note(crashed if turn.key != key else self._journal.replace(turn=None))
            yield key

    @asynccontextmanager
    async def noted(self, turn: Turn) -> AsyncIterator[None]:
        """Inside `alone`. The note stays if Triton or the agent does not live to see the end."""
        await self._control.finish_unloading()
        self._note(self._journal.replace(turn=turn))
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        if not await self._runs(turn.key):
            raise UnreachableError("Triton stopped") from failure
        self._note(self._journal.without(turn.tag).replace(turn=None))
        if failure:
            raise failure

    def reached(self, check: str) -> None:
        if turn := self._journal.turn:
            self._note(self._journal.replace(turn=turn.replace(check=check)))

    def forget(self, tag: str) -> None:
        self._note(self._journal.without(tag))

    async def _runs(self, key: str) -> bool:
        return await self._control.is_live() and self._key() == key

    def _note(self, journal: Journal) -> None:
        self._journal = journal
        remember(self._file, journal)
