"""The agent's duties for one revision, done beside neighbours that carry traffic."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Protocol

from modelpact.agent.mount import Mounted
from modelpact.agent.pool.house import House
from modelpact.agent.pool.mount import OrderMount
from modelpact.agent.pool.naming import STAMP, renamed
from modelpact.agent.pool.turns import Crash, Turn
from modelpact.agent.volume import Volume
from modelpact.agent.worker import BUSY_POLL, IDLE_POLL, Blocked, Worker
from modelpact.agentapi.record import Record, State
from modelpact.agentapi.report import Phase
from modelpact.api.status import Violation
from modelpact.artifacts.fetching import Outage
from modelpact.artifacts.inspection import Inspection
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import LOAD
from modelpact.probes.loading import Loader
from modelpact.probes.suite import FULL, GATE, Suite
from modelpact.protocols.server import Server, UnreachableError

logger = logging.getLogger(__name__)

# Triton cannot cancel a load, but the neighbours' updates need not wait for it for ever.
LOAD_DEADLINE = 20 * 60
ROLL_CALL = 5.0


class Chair(Protocol):
    """What a worker needs to know of its model's other revisions."""

    def holds(self, revision: str) -> bool: ...

    def wants(self, revision: str) -> bool: ...

    def has_room_for(self, revision: str) -> bool: ...

    def make_way(self, revision: str) -> None: ...

    async def took(self, revision: str) -> None: ...

    async def put_back(self, failed: str) -> bool: ...


class Decided(Exception):
    """The trial is over."""


class Reopened(Exception):
    """The revision is to be verified again, which must not happen under the served name."""


def crash_violation(crash: Crash, *, admitted: bool) -> Violation:
    check, who = crash.turn.check, "Triton" if crash.of_triton else "the agent"
    code, when = (codes.LOAD_FAILED, "load") if check == LOAD else (codes.INFERENCE_FAILED, f"{check} check")
    until = f" for {timedelta(seconds=crash.wait)} (h:mm:ss), and then tried again" if admitted else ""
    return code.at(
        f"{who} stopped during this model's {when}, so for its neighbours' sake it is kept out{until}",
        fix="`modelpact verify` reproduces the run; if memory ran out, raise spec.pool.memory. Change the "
        "annotation modelpact.dev/verify-at to try again now",
    )


class Lodger(Worker):
    public: bool

    def __init__(
        self, house: House, chair: Chair, tag: str, mount: OrderMount, volume: Volume, server: Server
    ) -> None:
        naming = partial(renamed, tag=tag, public=self.public)
        loader = Loader(house.control, house.repository, house.urls, adapted=naming, in_place=self.public)
        super().__init__(house.pod, mount, volume, house.control, loader, server)
        self._house, self._chair, self._tag = house, chair, tag

    def _environ(self, record: Record) -> Mapping[str, str]:
        return self._house.storage.environ(record.spec.model)

    async def _step(self, mounted: Mounted) -> float:
        try:
            return await self._act(mounted)
        except (UnreachableError, Blocked, Outage, ViolationError, Decided, Reopened):
            raise
        except Exception as error:  # One model's surprise must not stop the agent of them all.
            logger.exception("%s: the agent failed", mounted.record.name)
            message = f"the agent failed on this model: {error!r}"
            raise Blocked(codes.LOAD_FAILED.at(message, fix="see the log of the pod's agent")) from error

    async def _act(self, mounted: Mounted) -> float:
        """A duty may find that it has to wait, so there is always a pause."""
        return max(await super()._step(mounted), BUSY_POLL)

    async def _fetch(self, mounted: Mounted) -> None:
        self._phase = Phase.FETCHING
        async with self._house.fetches:
            await super()._fetch(mounted)

    async def _load(self, record: Record) -> Inspection:
        try:
            async with asyncio.timeout(LOAD_DEADLINE):
                inspection = await super()._load(record)
        except TimeoutError:
            message = f"Triton had not loaded the model after {LOAD_DEADLINE // 60} minutes"
            raise ViolationError(codes.LOAD_FAILED.at(message)) from None
        # Triton may report success and keep the model that it had.
        config = await self._server.config()
        if config is None or config.parameters[STAMP].string_value != self._tag:
            self._volume.note(loaded_in=None)
            message = f"Triton reported that it loaded revision {record.revision}, but serves another"
            raise ViolationError(codes.LOAD_FAILED.at(message, fix="see the log of the pod's Triton"))
        return inspection

    def _crash(self, record: Record) -> Crash | None:
        """The crash that keeps the revision out for now."""
        return self._house.turns.keeps_out(self._tag, record.attempt, admitted=self.public)

    @asynccontextmanager
    async def _turn(self, record: Record) -> AsyncIterator[bool]:
        """Gives False if, now that the turn has come, there is no more call for it."""
        turns, self._phase = self._house.turns, Phase.LOADING
        async with turns.alone() as key:
            restoring = self._chair.holds(record.revision)
            progress = self._volume.progress
            if (
                self._crash(record)
                or progress.loaded_in == progress.cleared_in == key
                or not self._chair.wants(record.revision)
                or not (restoring or self._house.restored_in == key)
            ):
                yield False
                return
            self._volume.note(loaded_in=None)
            async with turns.noted(Turn(tag=self._tag, attempt=record.attempt, key=key, restoring=restoring)):
                yield True


class Trial(Lodger):
    """Examines an undecided revision under a private name, and leaves nothing of it loaded."""

    public = False

    async def _act(self, mounted: Mounted) -> float:
        if mounted.record.state is State.ADMITTED:
            raise Decided
        return await super()._act(mounted)

    async def _examine(self, mounted: Mounted) -> None:
        record = mounted.record
        if not self._chair.has_room_for(record.revision):
            return
        try:
            async with self._turn(record) as wanted:
                if wanted:
                    try:
                        await super()._examine(mounted)
                    finally:
                        await self._house.evict_private(self._tag)
        except UnreachableError:
            self._volume.note(result=None)  # Whatever it found, Triton did not survive it.
            raise
        if crash := self._crash(record):
            raise ViolationError(crash_violation(crash, admitted=False))

    def _starting(self, check: str) -> None:
        super()._starting(check)
        self._house.turns.reached(check)


class Copy(Lodger):
    """Serves an admitted revision. Triton loads it over the one before, which answers until it is in."""

    public = True
    # The key of the Triton process in which it last failed.
    failed_in: str | None = None
    _asked = 0.0
    # The attempt on which it failed the gate in another revision's place, and how.
    _withdrawn: tuple[str, list[Violation]] | None = None

    async def _act(self, mounted: Mounted) -> float:
        revision, key = mounted.record.revision, self._mounts.key()
        if mounted.record.state is State.UNDECIDED and not self._chair.holds(revision):
            raise Reopened
        if self._volume.progress.cleared_in and not self._chair.holds(revision):
            self._volume.note(cleared_in=None)
        if not self._chair.wants(revision):
            self._phase = Phase.WAITING
            return IDLE_POLL
        if self._volume.progress.cleared_in and not self._volume.progress.loaded_in:
            await self._take_place(mounted)  # It gave way, and the agent may have stopped half way.
        try:
            return await super()._act(mounted)
        except UnreachableError:
            raise
        except Exception:
            self.failed_in = key
            raise

    async def _clear(self, mounted: Mounted) -> None:
        record = mounted.record
        if self._withdrawn and self._withdrawn[0] == record.attempt:
            raise Blocked(*self._withdrawn[1])  # Each try would put it before clients for a moment.
        await self._case(mounted, lenient=True)  # Storage may be slow, and no neighbour should wait for it.
        await self._take_place(mounted)
        if crash := self._crash(record):
            raise Blocked(crash_violation(crash, admitted=True))

    def _gates(self, record: Record) -> list[Suite]:
        """Right after its trial, the samples must get the answers that they got under the private name."""
        trial = self._volume.progress.result
        if trial and trial.attempt == record.attempt and not self._chair.holds(record.revision):
            return [GATE, {"Samples": FULL["Samples"]}]
        return [GATE]

    async def _watch(self, mounted: Mounted) -> None:
        # No kubelet asks after one model. If Triton has lost it, this finds out, and it is loaded again.
        if self._volume.progress.loaded_in and time.monotonic() > self._asked + ROLL_CALL:
            self._asked = time.monotonic()
            if not await self.is_ready():
                return
        await super()._watch(mounted)

    async def _take_place(self, mounted: Mounted) -> None:
        revision = mounted.record.revision
        async with self._turn(mounted.record) as wanted:
            if not wanted:
                return
            self._chair.make_way(revision)
            try:
                await self.reload()
            except UnreachableError:
                raise
            except Exception as fault:
                if isinstance(fault, Blocked):
                    # It answers wrongly. Until the old revision has loaded, clients had better get errors.
                    await self._house.evict(mounted.record.resource.model_name)
                if await self._chair.put_back(revision) and isinstance(fault, Blocked):
                    self._withdrawn = mounted.record.attempt, fault.violations
                raise
            await self._chair.took(revision)

    async def reload(self) -> None:
        """Loads the verified files under the served name, and passes the gate. The caller has the turn."""
        mounted = self._mounts.record()
        assert mounted, "an order is always there"
        await super()._clear(mounted)
