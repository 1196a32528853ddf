"""The agent's loop for one revision: choose an action, perform it, retry what fails, and report."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from modelpact import __version__
from modelpact.agent.actions import Action, RunnerBlockedError, without_verdict
from modelpact.agent.comparison import with_serving_revision
from modelpact.agent.files import ModelFiles
from modelpact.agent.records import AssignedRevision, RecordSource
from modelpact.agent.secrets import SecretVersions
from modelpact.agent.traffic import TrafficCounter
from modelpact.agentapi.record import Record, State
from modelpact.agentapi.report import (
    LOAD_TIMEOUT,
    POD_TRIES_AGAIN,
    PROTOCOL_LEVEL,
    SECRET_FIELD,
    AgentReport,
    Phase,
    Restart,
    Run,
    Timing,
)
from modelpact.api.deployment import Model
from modelpact.api.status import Violation
from modelpact.backoff import Backoff
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import sort_violations
from modelpact.daemon.logs import set_log_context
from modelpact.probes.serving_revision import ServingUnreachableError
from modelpact.probes.verification import VerificationOutcome, refusal_report
from modelpact.protocols.server import UnreachableError
from modelpact.storage.fetching import SettingsRefusedError, StorageUnavailableError

logger = logging.getLogger(__name__)

BUSY_POLL, IDLE_POLL = 0.05, 0.5
BACKOFF = Backoff(first=1, limit=300)
# What a serving revision puts off while its storage cannot be read.
_POSTPONABLE = (Action.CHECK_SOURCE, Action.VERIFY)


@dataclass
class Activity:
    """What a runner is doing and has found, in memory only. Its repository writes this as it works."""

    phase: Phase = Phase.STARTING
    # The latest check to have begun.
    check: str | None = None
    # From the latest periodic check, and from the latest check of the source.
    findings: list[Violation] = field(default_factory=list)
    source_findings: list[Violation] = field(default_factory=list)
    timings: dict[Run, Timing] = field(default_factory=dict)
    # The record's request for a check that `findings` answer.
    checked_for: datetime | None = None
    traffic: TrafficCounter = field(default_factory=TrafficCounter)
    _timed_seconds: float = 0
    _load_deadline: float = math.inf

    @property
    def is_load_overdue(self) -> bool:
        return time.monotonic() > self._load_deadline

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Note that Triton is loading, so that the report can tell if that takes too long."""
        self._load_deadline = time.monotonic() + LOAD_TIMEOUT.total_seconds()
        try:
            yield
        finally:
            self._load_deadline = math.inf

    @contextmanager
    def timed(self, run: Run) -> Iterator[None]:
        """Time a run. What an inner run takes, as a load does inside the full suite, is left out."""
        began, timed_before = time.monotonic(), self._timed_seconds
        yield
        seconds = max(time.monotonic() - began - (self._timed_seconds - timed_before), 0)
        self._timed_seconds += seconds
        self.timings[run] = Timing(ended=time.time(), seconds=seconds)


class ModelRepository(Protocol):
    """Where a fetched model goes: a Triton of its own, a pool's Triton, or a stage for ModelMesh."""

    async def next_action(self, assigned: AssignedRevision) -> Action: ...

    async def perform(self, action: Action, assigned: AssignedRevision) -> None:
        """Perform an action other than FETCH and WAIT, which the runner does itself."""


@dataclass(frozen=True)
class _Postponement:
    """A serving revision's verification or source check, which waits for the storage."""

    attempt: str
    secrets: SecretVersions
    cause: Violation
    failures: int
    until: float


@dataclass
class ModelRunner:
    """Brings one revision to the state that its record asks for, and reports on it."""

    pod: str | None
    source: RecordSource
    repository: ModelRepository
    files: ModelFiles
    activity: Activity
    # Gives the key of the Triton process that runs now.
    triton_key: Callable[[], str | None] = lambda: None
    # Report an unexpected error and go on. One model's must not stop the agent of a whole pool.
    survives_errors: bool = False
    # Gives the latest restart of Triton that the agent asked for.
    restart: Callable[[], Restart | None] = lambda: None
    # Gives the versions of the mounted Secrets that a model's fetches use.
    secret_versions: Callable[[Model], SecretVersions] = lambda _: ()
    # Installs what the model needs, before each step that may load it. None where there is no Triton.
    install_packages: Callable[[ModelFiles, Activity, Record], Awaitable[None]] | None = None

    # The key of the Triton process in which a step last failed.
    failed_in: str | None = field(default=None, init=False)
    _blockers: list[Violation] = field(default_factory=list, init=False)
    _interrupted: str | None = field(default=None, init=False)
    _postponed: _Postponement | None = field(default=None, init=False)

    def report(self) -> AgentReport:
        assigned, progress, activity = self.source.read(), self.files.progress, self.activity
        record, unsupported = assigned.record if assigned else None, self.source.unsupported
        postponed = [self._postponed.cause] if self._postponed else []
        tells_source = record and (progress.staged or record.source != progress.source)
        return AgentReport(
            release=__version__,
            level=PROTOCOL_LEVEL,
            pod=self.pod,
            revision=record.revision if record else None,
            unsupported=unsupported,
            config_hash=record.config_hash if record else "",
            interrupted=self._interrupted,
            phase=activity.phase,
            size=progress.size,
            source=progress.source if tells_source else None,
            result=None if unsupported else progress.result,
            source_digest=progress.source_digest,
            staged=progress.staged,
            blockers=sort_violations([*self._blockers, *postponed]),
            findings=sort_violations([*activity.findings, *activity.source_findings]),
            timings=activity.timings,
            checked_for=activity.checked_for,
            restart=self.restart(),
            load_overdue=activity.is_load_overdue or None,
            traffic=activity.traffic.report(),
        )

    async def run(self) -> None:
        """Run until cancelled."""
        failures, previous = 0, None
        while True:
            if (assigned := self.source.read()) is None:
                await asyncio.sleep(BUSY_POLL)
                continue
            set_log_context(resource=assigned.record.name, revision=assigned.record.revision)
            key, secrets = self.triton_key(), self.secret_versions(assigned.record.spec.model)
            self.activity.traffic.note_process(key)
            try:
                action = await self._step(assigned, secrets)
            except UnreachableError:  # Triton is starting or restarting.
                self._interrupted, self.activity.check = self.activity.check or self._interrupted, None
                await asyncio.sleep(BUSY_POLL)
            except Exception as error:
                self._blockers, self.failed_in, failures = self._as_blockers(error), key, failures + 1
                await self._back_off(BACKOFF.delay(failures), assigned, secrets)
            else:
                # An action that comes up twice is waiting for something.
                pause = IDLE_POLL if action is Action.MONITOR else BUSY_POLL if action is previous else 0
                self._blockers, failures, previous = [], 0, action
                await asyncio.sleep(pause)

    async def _step(self, assigned: AssignedRevision, secrets: SecretVersions) -> Action:
        """Perform the next action, and return it."""
        record, action = assigned.record, await self.repository.next_action(assigned)
        if self.source.unsupported:
            action = without_verdict(action, record, is_loadable=assigned.is_loadable)
        if action is not Action.VERIFY:
            await self.files.discard_evaluation_file()
        if waiting := self._postponed:
            if action not in _POSTPONABLE or (waiting.attempt, waiting.secrets) != (record.attempt, secrets):
                self._postponed = None
            elif time.monotonic() < waiting.until:
                action = Action.MONITOR
        try:
            with _awaiting_correction() if secrets else nullcontext():
                await self._perform(action, assigned)
        except StorageUnavailableError as error:
            if record.state is not State.ADMITTED or action not in _POSTPONABLE:
                raise
            self._postpone(record, secrets, error.violation)
        except ViolationError as error:
            if record.state is State.ADMITTED and action is not Action.VERIFY:
                raise
            report = refusal_report(record.resource, error.violation)
            self.files.save_result(record, VerificationOutcome(report))
        return action

    async def _perform(self, action: Action, assigned: AssignedRevision) -> None:
        if self.install_packages and action in (Action.VERIFY, Action.LOAD_AND_CHECK):
            await self.install_packages(self.files, self.activity, assigned.record)
            self._clear_blockers(codes.DEPENDENCY_UNAVAILABLE)
        if action is Action.WAIT:
            self.activity.phase = Phase.WAITING
        elif action is Action.FETCH:
            self.activity.phase = Phase.FETCHING
            await self.files.fetch(assigned.record)
        elif action is Action.VERIFY:
            await self._fetch_evaluation_file(assigned.record)
            await self._verify(assigned)
        else:
            await self.repository.perform(action, assigned)
        if action in _POSTPONABLE:
            self._postponed = None

    def _postpone(self, record: Record, secrets: SecretVersions, cause: Violation) -> None:
        """Put a verification or a source check off, so that the periodic checks go on meanwhile."""
        failures = self._postponed.failures + 1 if self._postponed else 1
        delay = BACKOFF.delay(failures)
        logger.warning("%s; trying again in %.0f s", cause.message, delay)
        self._postponed = _Postponement(record.attempt, secrets, cause, failures, time.monotonic() + delay)

    async def _fetch_evaluation_file(self, record: Record) -> None:
        """Fetch it before the verification, so that no lock of a pool is held while the storage is slow."""
        if self.files.has_evaluation_file(record):
            return
        if record.state is State.UNDECIDED:
            self.activity.phase = Phase.FETCHING
        await self.files.fetch_evaluation_file(record)
        self._blockers, self._postponed = [], None

    async def _verify(self, assigned: AssignedRevision) -> None:
        """Verify the revision, or start again later if the serving one is needed and cannot be asked."""
        try:
            assigned = await with_serving_revision(assigned, self.source)
            self._clear_blockers(codes.SERVING_UNREACHABLE)
            await self.repository.perform(Action.VERIFY, assigned)
        except ServingUnreachableError as error:
            self.activity.check = None
            raise RunnerBlockedError(error.violation) from None

    def _clear_blockers(self, code: codes.Code) -> None:
        self._blockers = [held for held in self._blockers if held.code != code.name]

    def _as_blockers(self, error: Exception) -> list[Violation]:
        if isinstance(error, RunnerBlockedError):
            return error.violations
        if isinstance(error, StorageUnavailableError | ViolationError):
            return [error.violation]
        if not self.survives_errors:
            raise error
        logger.error("the agent failed", exc_info=error)
        message = f"the agent failed on this model: {error!r}"
        return [codes.LOAD_FAILED.at(message, fix="see the log of the pod's agent")]

    async def _back_off(self, delay: float, assigned: AssignedRevision, secrets: SecretVersions) -> None:
        """Wait until the delay is over, or the record, Triton or a Secret changes."""
        logger.warning("%s; trying again in %.0f s", self._blockers[0].message, delay)
        model, deadline = assigned.record.spec.model, time.monotonic() + delay
        before = assigned, self.triton_key(), secrets
        while time.monotonic() < deadline:
            if (self.source.read(), self.triton_key(), self.secret_versions(model)) != before:
                return
            await asyncio.sleep(IDLE_POLL)


@contextmanager
def _awaiting_correction() -> Iterator[None]:
    """Take a denial for an outage. It says nothing of the model, and a corrected Secret reaches the pod."""
    try:
        yield
    except SettingsRefusedError as error:
        fix = error.violation.fix + POD_TRIES_AGAIN
        violation = codes.ARTIFACT_UNAVAILABLE.at(error.violation.message, field=SECRET_FIELD, fix=fix)
        raise StorageUnavailableError(violation) from None
