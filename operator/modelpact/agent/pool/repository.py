"""One model's revisions in a Triton that other models share, and which of them has the served name."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from pydantic import Field

from modelpact.agent.actions import Action, RunnerBlockedError
from modelpact.agent.files import ModelFiles
from modelpact.agent.pool.context import PodContext
from modelpact.agent.pool.load_lock import LoadCrash, LoadEntry
from modelpact.agent.pool.naming import TAG_PARAMETER, private_name, rename_models
from modelpact.agent.records import AssignedRevision, parse_manifest
from modelpact.agent.runner import Activity
from modelpact.agent.triton import TritonRepository
from modelpact.agent.volume import load_state, save_state
from modelpact.agentapi.assignments import Assignment
from modelpact.agentapi.message import Message
from modelpact.agentapi.record import Record, State
from modelpact.agentapi.report import Phase
from modelpact.api.schema import fingerprint
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import LOAD
from modelpact.probes.loading import ModelLoader
from modelpact.protocols.server import Server, UnreachableError

# A copy on the volume, so that the revision comes back after a restart even if the mount cannot be read.
MANIFEST_FILE = "order.json"
# Triton cannot cancel a load, but the other models' updates need not wait for it for ever.
LOAD_DEADLINE = 20 * 60

logger = logging.getLogger(__name__)

# Seconds between asking Triton whether it still has a model.
READINESS_INTERVAL = 5.0


class PooledRevision:
    """A revision that is assigned to this pod. It is the `RecordSource` of its runner."""

    def __init__(self, context: PodContext, uid: str, folder: Path, manifest: str) -> None:
        """Raises ValueError if the manifest cannot be read, and OSError if the folder cannot be made."""
        self._assigned, self.unsupported = parse_manifest(manifest, context.settings)
        self.files = ModelFiles(folder, context.storage.environ, context.downloads)
        save_state(folder / MANIFEST_FILE, manifest)
        self._context, self.name, self.activity = context, folder.name, Activity()
        # Tells it from every other revision in this Triton.
        self.tag = fingerprint(uid, self.name, length=8)
        self.served_name = self.record.resource.model_name
        self.served, self.private = self._in_triton(public=True), self._in_triton(public=False)
        # The attempt on which it failed the gate in another revision's place, and how.
        self.withdrawn: tuple[str, list[Violation]] | None = None

    @property
    def record(self) -> Record:
        return self._assigned.record

    def read(self) -> AssignedRevision:
        return self._assigned

    def update(self, manifest: str) -> None:
        """Take a newer manifest. If it cannot be read, this raises ValueError and keeps the last one."""
        self._assigned, self.unsupported = parse_manifest(manifest, self._context.settings)
        save_state(self.files.folder / MANIFEST_FILE, manifest)

    def _in_triton(self, *, public: bool) -> TritonRepository:
        triton, rename = self._context.triton, partial(rename_models, tag=self.tag, public=public)
        return TritonRepository(
            triton,
            self.files,
            self.activity,
            ModelLoader(
                triton.control, triton.folder, triton.urls, adapted=rename, in_place=public, pooled=True
            ),
            private_name=None if public else private_name(self.served_name, self.tag),
            around_load=self._confirmed_load,
            on_check=(lambda _: None) if public else self._context.load_lock.begin_check,
        )

    @asynccontextmanager
    async def _confirmed_load(self, server: Server) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(LOAD_DEADLINE):
                yield
        except TimeoutError:
            message = f"Triton had not loaded the model after {LOAD_DEADLINE // 60} minutes"
            raise ViolationError(codes.LOAD_FAILED.at(message)) from None
        # Triton may report success and keep the model that it had.
        config = await server.config()
        if config is None or config.parameters[TAG_PARAMETER].string_value != self.tag:
            message = f"Triton reported that it loaded revision {self.name}, but serves another"
            raise ViolationError(codes.LOAD_FAILED.at(message, fix="see the log of the pod's Triton"))


class ActiveRevision(Message):
    """Whose model this is, and which revision has the served name, as saved on the volume."""

    uid: str = Field("", alias="uid")
    revision: str | None = Field(None, alias="holding")


class SharedRepository:
    """The repository of all the runners of one ModelDeployment on a pool's pod.

    An undecided revision is verified under a private name. An admitted one is then loaded over the active
    revision, which answers until it is in.
    """

    def __init__(self, context: PodContext, folder: Path, uid: str) -> None:
        self._context, self._name, self._file = context, folder.name, folder / "tenure.json"
        self._saved = load_state(self._file, ActiveRevision)
        self.uid = self._saved.uid or uid
        self.revisions: dict[str, PooledRevision] = {}
        # None until one has been read, as after a restart.
        self.assignment: Assignment | None = None
        self.leaving = False
        # Set when a revision may have to be started or removed.
        self.changed = asyncio.Event()
        self._next_readiness_check = 0.0

    @property
    def active(self) -> PooledRevision | None:
        """The revision that has the served name."""
        return self.revisions.get(self._saved.revision or "")

    @property
    def assigned(self) -> list[PooledRevision]:
        """The revisions that the assignment lists and that could be read, the one most wanted last."""
        names = self.assignment.revisions if self.assignment else []
        return [self.revisions[name] for name in names if name in self.revisions]

    def set_active(self, revision: PooledRevision | None) -> None:
        """Give a revision the served name, and save that."""
        if revision:
            self._context.owners[revision.served_name] = self._name
        before, self._saved = self._saved, ActiveRevision(uid=self.uid, revision=revision and revision.name)
        if self._saved != before or not self._file.exists():  # On a full volume, a write loses the file.
            save_state(self._file, self._saved)
        self.changed.set()

    async def next_action(self, assigned: AssignedRevision) -> Action:
        revision = self.revisions[assigned.record.revision]
        is_active, progress = revision is self.active, revision.files.progress
        if progress.gate_passed_in and not is_active:
            revision.files.update(gate_passed_in=None)
        if (is_active or assigned.record.state is State.ADMITTED) and not self._is_wanted(revision):
            return Action.WAIT
        if is_active and progress.gate_passed_in and not progress.loaded_in:
            await self._activate(revision, assigned)  # It gave way, and the agent may have stopped half way.
        return await revision.served.next_action(assigned)

    async def perform(self, action: Action, assigned: AssignedRevision) -> None:
        revision = self.revisions[assigned.record.revision]
        if action is Action.VERIFY and revision is not self.active:
            await self._verify_privately(revision, assigned)
        elif action is Action.LOAD_AND_CHECK:
            await self._serve(revision, assigned)
        elif action is not Action.MONITOR or await self._is_still_loaded(revision):
            await revision.served.perform(action, assigned)

    async def unload(self, revision: PooledRevision, keeping: PooledRevision | None = None) -> None:
        """Take a revision out of Triton. Its served name stays loaded if `keeping` has that name too."""
        revision.files.update(loaded_in=None, gate_passed_in=None)
        name = revision.served_name
        if not (keeping and keeping.served_name == name) and self._context.owners.get(name) == self._name:
            await self._context.unload(name)
            del self._context.owners[name]
        await self._context.unload_private(revision.tag)

    async def _verify_privately(self, revision: PooledRevision, assigned: AssignedRevision) -> None:
        """Verify an undecided revision under its private name, and leave nothing of it loaded."""
        if self.assignment is None or self.assignment.fetch_only or revision not in self.assigned:
            return
        try:
            async with self._loading(revision, assigned, admitted=False) as is_needed:
                if is_needed:
                    try:
                        revision.withdrawn, revision.activity.findings = None, []
                        await revision.private.verify(assigned)
                    finally:
                        await self._context.unload_private(revision.tag)
        except UnreachableError:
            revision.files.update(result=None)  # Whatever it found, Triton did not survive it.
            raise
        if crash := self._context.load_lock.quarantine(revision.tag, assigned.record.attempt):
            raise ViolationError(_quarantine_violation(crash, admitted=False))

    async def _serve(self, revision: PooledRevision, assigned: AssignedRevision) -> None:
        record = assigned.record
        if revision.withdrawn and revision.withdrawn[0] == record.attempt:
            # Each try would put it before clients for a moment.
            raise RunnerBlockedError(*revision.withdrawn[1])
        # Storage may be slow, and no other model should wait for it.
        await revision.files.samples(record, lenient=True)
        await self._activate(revision, assigned)
        if crash := self._context.load_lock.quarantine(revision.tag, record.attempt, admitted=True):
            raise RunnerBlockedError(_quarantine_violation(crash, admitted=True))

    async def _activate(self, revision: PooledRevision, assigned: AssignedRevision) -> None:
        """Load a revision under the served name. If that fails, bring back the one that had the name."""
        async with self._loading(revision, assigned, admitted=True) as is_needed:
            if not is_needed:
                return
            record, previous, result = assigned.record, self.active, revision.files.progress.result
            self._context.owners[revision.served_name] = self._name
            if previous:
                previous.files.update(loaded_in=None)
            # The samples must get the answers that they have just got under the private name.
            just_verified = bool(result and result.attempt == record.attempt) and revision is not previous
            try:
                await revision.served.load_and_check(assigned, with_samples=just_verified)
            except UnreachableError:
                raise
            except Exception as error:
                if isinstance(error, RunnerBlockedError):
                    # It answers wrongly. Until the old revision has loaded, clients had better get errors.
                    await self._context.unload(revision.served_name)
                if await self._roll_back(revision) and isinstance(error, RunnerBlockedError):
                    revision.withdrawn = record.attempt, error.violations
                raise
            self.set_active(revision)
            if previous and previous is not revision:
                # Its last requests may still need the members of its ensemble.
                await self._context.triton.control.finish_unloading()
                await self.unload(previous, keeping=revision)

    async def _roll_back(self, failed: PooledRevision) -> bool:
        """Unload a revision that failed, and return whether the one that it was to replace answers again."""
        if (active := self.active) and active is not failed:
            try:
                await active.served.load_and_check(active.read())
            except Exception as error:
                logger.warning("%s: revision %s cannot be loaded again: %r", self._name, active.name, error)
                await self.unload(active)
            else:
                await self.unload(failed, keeping=active)
                return True
        await self.unload(failed)
        return False

    @asynccontextmanager
    async def _loading(
        self, revision: PooledRevision, assigned: AssignedRevision, *, admitted: bool
    ) -> AsyncIterator[bool]:
        """Hold the load lock and journal a load. Gives False if, once it has the lock, none is needed."""
        lock, attempt = self._context.load_lock, assigned.record.attempt
        revision.activity.phase = Phase.LOADING
        async with lock.acquire() as key:
            restoring, progress = revision is self.active, revision.files.progress
            if (
                lock.quarantine(revision.tag, attempt, admitted=admitted)
                or progress.loaded_in == progress.gate_passed_in == key
                or not self._is_wanted(revision)
                or not (restoring or self._context.restored_in == key)
            ):
                yield False
                return
            revision.files.update(loaded_in=None)
            load = LoadEntry(tag=revision.tag, attempt=attempt, key=key, restoring=restoring)
            async with lock.journaled(load):
                yield True

    def _is_wanted(self, revision: PooledRevision) -> bool:
        """Whether the revision should be loaded: to stay active, to be verified, or to become active."""
        if self.leaving or revision is self.active:
            return not self.leaving
        admitted = [other for other in self.assigned if other.record.state is State.ADMITTED]
        if revision not in admitted:
            return revision in self.assigned
        name_is_free = self._context.owners.get(revision.served_name, self._name) == self._name
        return name_is_free and (revision is admitted[-1] or self.active is None)

    async def _is_still_loaded(self, revision: PooledRevision) -> bool:
        """Ask Triton now and then, since no kubelet asks after one model. A lost one is loaded again."""
        if not revision.files.progress.loaded_in or time.monotonic() < self._next_readiness_check:
            return True
        self._next_readiness_check = time.monotonic() + READINESS_INTERVAL
        return await revision.served.is_ready(revision.record)


def _quarantine_violation(crash: LoadCrash, *, admitted: bool) -> Violation:
    check, who = crash.load.check, "Triton" if crash.of_triton else "the agent"
    code, when = (codes.LOAD_FAILED, "load") if check == LOAD else (codes.INFERENCE_FAILED, f"{check} check")
    wait = timedelta(seconds=crash.quarantine_seconds)
    retry = f". It is tried again after {wait} (h:mm:ss)" if admitted else ""
    return code.at(
        f"{who} stopped during this model's {when}, so it is quarantined on this pod to protect the other "
        f"models{retry}",
        fix="`modelpact verify` reproduces the run; if memory ran out, raise spec.pool.memory. Change the "
        "annotation modelpact.dev/verify-at to try again now",
    )
