"""One ModelDeployment on a pool's pod: following its assignment, with a runner for each revision."""

import asyncio
import logging
import shutil
from contextlib import suppress
from pathlib import Path

from modelpact.agent.actions import may_serve
from modelpact.agent.pool.context import PodContext
from modelpact.agent.pool.repository import SharedRepository
from modelpact.agent.pool.revision import MANIFEST_FILE, PooledRevision
from modelpact.agent.records import AssignmentReader, UnsupportedRecordError
from modelpact.agent.runner import ModelRunner
from modelpact.agentapi.assignments import Assignment, AssignmentReport, revision_of
from modelpact.agentapi.record import State
from modelpact.agentapi.report import PROTOCOL_LEVEL, AgentReport, Restart, RestartPhase
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes

logger = logging.getLogger(__name__)


class PoolMember:
    """Starts and removes one model's revisions as its assignment changes, and reports on them."""

    def __init__(self, context: PodContext, folder: Path, uid: str = "") -> None:
        """Take up the revisions that an earlier agent left in `folder`."""
        self._context, self._folder, self.name = context, folder, folder.name
        self._repository = SharedRepository(context, folder, uid)
        self._runners: dict[str, ModelRunner] = {}
        self._restarted = False
        # The assignment's manifests that have been read, with the error of any that could not be taken.
        self._manifests: dict[str, OSError | ValueError | None] = {}
        for path in folder.glob(f"*/{MANIFEST_FILE}"):
            with suppress(OSError, ValueError):
                self._add_revision(path.parent.name, path.read_text())
        self._repository.set_active(self._repository.active)

    @property
    def has_disk_error(self) -> bool:
        """Whether a manifest could not be stored, so that following the assignment again may help."""
        return any(isinstance(error, OSError) for error in self._manifests.values())

    def follow(self, assignment: Assignment | None, reader: AssignmentReader) -> bool:
        """Act on an assignment. Return False while a manifest has not arrived, or the model is leaving."""
        repository = self._repository
        repository.changed.set()
        if repository.leaving or assignment is None or assignment.uid not in ("", repository.uid):
            repository.leaving = True
            return False
        done = {file: error for file, error in self._manifests.items() if not isinstance(error, OSError)}
        texts = {
            file: text
            for file in assignment.manifests
            if file not in done and (text := reader.manifest(file))
        }
        if not {*done, *texts}.issuperset(assignment.manifests):
            return False
        self._manifests = {
            file: done[file] if file in done else self._take_manifest(file, texts[file])
            for file in assignment.manifests
        }
        repository.assignment = assignment
        return True

    async def run(self) -> None:
        """Run the revisions, and return once the model has left the pod."""
        repository = self._repository
        tasks: dict[PooledRevision, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while repository.revisions or not repository.leaving:
                await repository.changed.wait()
                repository.changed.clear()
                for revision in {*repository.revisions.values()} - tasks.keys():
                    tasks[revision] = group.create_task(self._run_revision(revision))
                for revision in filter(repository.is_obsolete, list(tasks)):
                    # A load of it ends first, or is abandoned.
                    async with self._context.load_lock.acquire(revision.as_holder):
                        if repository.is_obsolete(revision):
                            await self._remove(revision, tasks.pop(revision))
        await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    def report(self, key: str | None, *, waiting: bool) -> AssignmentReport:
        active = self._repository.active
        errors = {file: error for file, error in self._manifests.items() if error}
        # A revision whose manifest was never understood has no runner to speak for it.
        reports = {
            revision_of(file): AgentReport(
                level=PROTOCOL_LEVEL, revision=revision_of(file), unsupported=str(error)
            )
            for file, error in errors.items()
            if isinstance(error, UnsupportedRecordError)
        }
        for revision in filter(None, [active, *self._repository.assigned]):
            report = self._runners[revision.name].report()
            # A result is large, and counts only once Triton has survived all of the verification.
            is_unfinished = self._context.load_lock.is_unfinished(revision.tag)
            omit = is_unfinished or not revision.record.needs_verification
            result = None if omit else report.result
            reports[revision.name] = report.replace(result=result, restart=revision.recent_reload)
        return AssignmentReport(
            uid=self._repository.uid,
            active_revision=active.name if active else None,
            serving=self._is_serving(key),
            revisions=reports,
            errors=[_manifest_violation(revision_of(file), error) for file, error in errors.items()],
            waiting=waiting,
            restarted=self._restarted,
        )

    def note_restart(self, restart: Restart | None) -> None:
        """Note whether the latest restart of Triton that the agent asked for took this model down."""
        if restart is None or restart.phase is not RestartPhase.DONE:
            self._restarted = restart is not None and self._repository.active is not None

    def is_restored(self, key: str) -> bool:
        """Whether the model is back in this Triton process, or has failed: others cannot wait."""
        active = self._repository.active
        if active is None or self._repository.leaving or active.record.state is not State.ADMITTED:
            return True
        return self._is_serving(key) or self._runners[active.name].failed_in == key

    def _take_manifest(self, file: str, text: str) -> OSError | ValueError | None:
        """Add or update a revision, and return the error if that fails."""
        known = self._repository.revisions.get(name := revision_of(file))
        try:
            if known:
                known.update(text)
            else:
                self._add_revision(name, text)
                # Saves the uid, now that it has a folder.
                self._repository.set_active(self._repository.active)
        except (OSError, ValueError) as error:
            if known and isinstance(error, UnsupportedRecordError):
                known.unsupported = str(error)
            if file not in self._manifests:
                logger.error("cannot read the assignment for model %s: %s", self.name, error)
            return error
        return None

    def _add_revision(self, name: str, manifest: str) -> None:
        repository, triton = self._repository, self._context.triton
        revision = PooledRevision(self._context, repository.uid, self._folder / name, manifest)
        repository.add(revision)
        self._runners[name] = ModelRunner(
            triton.pod,
            revision,
            repository,
            revision.files,
            revision.activity,
            triton.key,
            survives_errors=True,
            secret_versions=self._context.storage.secret_versions,
            install_packages=self._context.packages.install,
        )

    async def _run_revision(self, revision: PooledRevision) -> None:
        # An earlier agent may have stopped while verifying it.
        if revision is not self._repository.active and self._context.private_names(revision.tag):
            async with self._context.load_lock.acquire(revision.as_holder):
                await self._repository.unload_private(revision)
        await self._runners[revision.name].run()

    def _is_serving(self, key: str | None) -> bool:
        active = None if self._repository.leaving else self._repository.active
        return active is not None and may_serve(active.record, active.files.progress, key)

    async def _remove(self, revision: PooledRevision, task: asyncio.Task[None]) -> None:
        repository, folder = self._repository, revision.files.folder
        del repository.revisions[revision.name], self._runners[revision.name]
        task.cancel()
        # In one step, so that the same revision can be assigned again while this one is being removed.
        trash = folder.with_name(f".{revision.name}")
        with suppress(OSError):
            (folder / MANIFEST_FILE).unlink(missing_ok=True)
            folder.rename(trash)
        repository.set_active(repository.active)
        await asyncio.wait([task])
        await repository.unload(revision, keeping=repository.active)
        self._context.load_lock.forget_crashes(revision.tag)
        await asyncio.to_thread(shutil.rmtree, trash, ignore_errors=True)


def _manifest_violation(revision: str, error: OSError | ValueError) -> Violation:
    if isinstance(error, OSError):
        message = f"revision {revision} cannot be written to the pod's volume: {error.strerror}"
        return codes.LOAD_FAILED.at(message, fix="make room on the node's disk")
    cause = f"the agent is too old to {error}" if isinstance(error, UnsupportedRecordError) else str(error)
    message = f"the manifest of revision {revision} cannot be read: {cause}"
    return codes.LOAD_FAILED.at(message, fix="upgrade the pool's agents to the operator's release")
