"""One ModelDeployment on one pod: its revisions, and which of them has the served name."""

import asyncio
import logging
import shutil
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from modelpact.agent.duties import may_serve
from modelpact.agent.pool.house import House
from modelpact.agent.pool.mount import Desk, OrderMount
from modelpact.agent.pool.naming import private
from modelpact.agent.pool.workers import Copy, Decided, Lodger, Reopened, Trial
from modelpact.agent.volume import Volume, recall, remember, write
from modelpact.agentapi.assignments import Assignment, AssignmentReport, revision_of
from modelpact.agentapi.record import Record, State
from modelpact.agentapi.report import PROTOCOL_LEVEL, AgentReport
from modelpact.api.schema import Schema, fingerprint
from modelpact.daemon.logs import set_log_context
from modelpact.protocols.endpoints import connect

logger = logging.getLogger(__name__)

_TENURE, _ORDER = "tenure.json", "order.json"


class Tenure(Schema):
    uid: str = ""
    active_revision: str | None = Field(None, alias="holding")


class Revision:
    """Its order is kept on the volume, since it must come back after a restart whatever the mount says."""

    def __init__(self, house: House, member: "Member", folder: Path, text: str) -> None:
        self._house, self._member, self.folder = house, member, folder
        self.volume = Volume(house.repository, folder)
        self.tag = fingerprint(member.uid, folder.name, length=8)
        self.mount = OrderMount(house.key_file, house.target, text)
        self.worker: Lodger | None = None
        write(folder / _ORDER, text)

    @property
    def record(self) -> Record:
        return self.mount.mounted.record

    @property
    def served_name(self) -> str:
        return self.record.resource.model_name

    def update(self, text: str) -> None:
        self.mount.show(text)
        write(self.folder / _ORDER, text)

    def report(self) -> AgentReport:
        report = self.worker.report() if self.worker else AgentReport(level=PROTOCOL_LEVEL)
        # An examination is large, and counts only once Triton has survived all of it.
        told = not self.record.needs_verification or self._house.turns.is_open(self.tag)
        return report.replace(result=None) if told else report

    async def run(self) -> None:
        set_log_context(resource=self.record.name, revision=self.record.revision)
        while True:
            if not self._member.holds(self.record.revision):
                await self._house.evict_private(self.tag)  # An earlier agent may have stopped in a trial.
                with suppress(Decided):
                    await self._work(Trial, private(self.served_name, self.tag))
            with suppress(Reopened):
                await self._work(Copy, self.served_name)

    async def _work(self, kind: type[Lodger], name: str) -> None:
        async with connect(*self._house.urls, model=name) as server:
            self.worker = kind(self._house, self._member, self.tag, self.mount, self.volume, server)
            await self.worker.run()


class Member:
    def __init__(self, house: House, folder: Path, uid: str = "") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._house, self._folder, self.name = house, folder, folder.name
        tenure = recall(folder / _TENURE, Tenure)
        self.uid, self._seat, self._leaving = tenure.uid or uid, Assignment(), False
        self._revisions: dict[str, Revision] = {}
        self._read: set[str] = set()
        self._changed = asyncio.Event()
        for path in folder.glob(f"*/{_ORDER}"):
            with suppress(OSError, ValueError):
                self._revisions[path.parent.name] = Revision(house, self, path.parent, path.read_text())
        self._hold(self._revisions.get(tenure.active_revision or ""))

    def follow(self, seat: Assignment | None, desk: Desk) -> bool:
        """False until all that the seat asks for has been taken in."""
        if self._leaving or seat is None or seat.uid not in ("", self.uid):
            self._leaving = True
            self._changed.set()
            return False
        texts = {file: desk.order(file) for file in seat.manifests if file not in self._read}
        if None in texts.values():
            return False
        for file, text in texts.items():
            assert text is not None
            if known := self._revisions.get(revision := revision_of(file)):
                known.update(text)
            else:
                self._revisions[revision] = Revision(self._house, self, self._folder / revision, text)
        self._seat, self._read = seat, set(seat.manifests)
        self._changed.set()
        return True

    async def run(self) -> None:
        """Returns once the model has left the pod."""
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while self._revisions or not self._leaving:
                await self._changed.wait()
                self._changed.clear()
                for name in self._revisions.keys() - tasks.keys():
                    tasks[name] = group.create_task(self._revisions[name].run())
                for name in filter(self._is_spare, list(tasks)):
                    async with self._house.turns.alone():  # So that no load is cut short.
                        if self._is_spare(name):
                            await self._drop(name, tasks.pop(name))
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    def report(self, key: str | None) -> AssignmentReport:
        return AssignmentReport(
            uid=self.uid,
            active_revision=self._held.record.revision if self._held else None,
            serving=self._serves(key),
            revisions={
                name: each.report()
                for name, each in self._revisions.items()
                if each is self._held or name in self._seat.revisions
            },
        )

    def is_restored(self, key: str) -> bool:
        """It is back in this Triton process, or has tried and failed. The neighbours cannot wait for ever."""
        held = self._held
        if held is None or self._leaving or held.record.state is not State.ADMITTED or self._serves(key):
            return True
        return isinstance(held.worker, Copy) and held.worker.failed_in == key

    def holds(self, revision: str) -> bool:
        return self._held is not None and self._held.record.revision == revision

    def wants(self, revision: str) -> bool:
        if self._leaving or self.holds(revision):
            return not self._leaving
        listed = [self._revisions[name] for name in self._seat.revisions]
        candidate = self._revisions.get(revision)
        if candidate is None or candidate not in listed:
            return False
        if candidate.record.state is not State.ADMITTED:
            return True
        latest = [each for each in listed if each.record.state is State.ADMITTED][-1]
        is_free = self._house.owners.get(candidate.served_name, self.name) == self.name
        return is_free and (candidate is latest or self._held is None)

    def has_room_for(self, revision: str) -> bool:
        return not self._seat.fetch_only and revision in self._seat.revisions

    def make_way(self, revision: str) -> None:
        self._house.owners[self._revisions[revision].served_name] = self.name
        if self._held:
            self._held.volume.note(loaded_in=None)

    async def took(self, revision: str) -> None:
        before, now = self._held, self._revisions[revision]
        self._hold(now)
        self._changed.set()
        if before and before is not now:
            await self._house.control.finish_unloading()  # Its last requests may still need its members.
            await self._unload(before, keeping=now.served_name)

    async def put_back(self, failed: str) -> bool:
        """Whether the revision that it was to replace answers again."""
        held, newcomer = self._held, self._revisions[failed]
        if held and held is not newcomer and isinstance(held.worker, Copy):
            try:
                await held.worker.reload()
            except Exception as error:
                logger.warning("%s: revision %s cannot be put back: %r", self.name, held.folder.name, error)
                await self._unload(held)
            else:
                await self._unload(newcomer, keeping=held.served_name)
                return True
        await self._unload(newcomer)
        return False

    def _serves(self, key: str | None) -> bool:
        held = self._held
        return held is not None and not self._leaving and may_serve(held.record, held.volume.progress, key)

    def _is_spare(self, revision: str) -> bool:
        return self._leaving or not (self.holds(revision) or revision in self._seat.revisions)

    def _hold(self, revision: Revision | None) -> None:
        self._held = revision
        if revision:
            self._house.owners[revision.served_name] = self.name
        remember(
            self._folder / _TENURE, Tenure(uid=self.uid, active_revision=revision and revision.folder.name)
        )

    async def _unload(self, revision: Revision, keeping: str | None = None) -> None:
        revision.volume.note(loaded_in=None, cleared_in=None)
        name = revision.served_name
        if name != keeping and self._house.owners.get(name) == self.name:
            await self._house.evict(name)
            del self._house.owners[name]
        await self._house.evict_private(revision.tag)

    async def _drop(self, name: str, task: asyncio.Task[None]) -> None:
        revision = self._revisions.pop(name)
        task.cancel()
        # In one step, so that the same revision can be ordered again while this one is cleared away.
        litter = revision.folder.with_name(f".{name}")
        with suppress(OSError):
            (revision.folder / _ORDER).unlink(missing_ok=True)
            revision.folder.rename(litter)
        await asyncio.wait([task])
        if revision is self._held:
            self._hold(None)
        await self._unload(revision, keeping=self._held.served_name if self._held else None)
        self._house.turns.forget(revision.tag)
        await asyncio.to_thread(shutil.rmtree, litter, ignore_errors=True)
