"""The agent's loop: fetch, inspect, load, probe, and keep watch."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from modelpact import __version__
from modelpact.agent.duties import (
    Duty,
    crash_during,
    drift,
    gate_faults,
    may_serve,
    next_duty,
    safe_part,
)
from modelpact.agent.mount import Mounted, Mounts
from modelpact.agent.timings import Timings
from modelpact.agent.volume import Volume
from modelpact.agentapi.record import Record, SourceDigest, State
from modelpact.agentapi.report import PROTOCOL_LEVEL, AgentReport, Phase, Run
from modelpact.api.scalars import seconds
from modelpact.api.status import Violation
from modelpact.artifacts.fetching import Outage, fetch
from modelpact.artifacts.inspection import Inspection, inspect_model
from modelpact.artifacts.pinning import check_pin
from modelpact.artifacts.samples import sample_files
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import LOAD, ROW_SEARCH, Finding, arrange
from modelpact.contract.samples import SampleFiles
from modelpact.daemon.allocator import release_free_memory
from modelpact.probes.loading import Loader
from modelpact.probes.results import verification_result
from modelpact.probes.serving import discover
from modelpact.probes.suite import GATE, LIGHT, Suite
from modelpact.probes.traffic import Traffic
from modelpact.probes.verification import (
    CHECKS,
    Conclusion,
    Loaded,
    VerificationInput,
    cut_short,
    recheck,
    refused,
    verify_model,
)
from modelpact.protocols.control import Control
from modelpact.protocols.server import RequestRejectedError, Server, TimedOut, UnreachableError

logger = logging.getLogger(__name__)

BUSY_POLL, IDLE_POLL = 0.05, 0.5
FIRST_RETRY, LAST_RETRY = 1.0, 300.0
LEAST_INTERVAL = 1.0


class Blocked(Exception):
    """This pod cannot go on for now. That is no verdict on the revision."""

    def __init__(self, *violations: Violation) -> None:
        self.violations = list(violations)


class Worker:
    def __init__(
        self, pod: str, mounts: Mounts, volume: Volume, control: Control, loader: Loader, server: Server
    ) -> None:
        self._pod, self._mounts, self._volume = pod, mounts, volume
        self._control, self._loader, self._server = control, loader, server
        self._phase = Phase.STARTING
        self._check: str | None = None
        self._interrupted: str | None = None
        self._obstacles: list[Violation] = []
        self._findings: list[Violation] = []
        self._source_faults: list[Violation] = []
        self._inspection: Inspection | None = None
        self._samples: tuple[str, dict[str, bytes]] | None = None
        self._traffic: Traffic | None = None
        self._timings = Timings()
        self._watched: tuple[str, float] | None = None  # The attempt, and when.
        self._crashes = 0  # In a row, during periodic checks.

    def report(self) -> AgentReport:
        mounted, progress = self._mounts.record(), self._volume.progress
        return AgentReport(
            release=__version__,
            level=PROTOCOL_LEVEL,
            pod=self._pod,
            revision=mounted and mounted.record.revision,
            config_hash=mounted.record.config_hash if mounted else "",
            interrupted=self._interrupted,
            phase=self._phase,
            size=progress.size,
            source=progress.source if mounted and mounted.record.source != progress.source else None,
            result=progress.result,
            source_digest=progress.source_digest,
            blockers=arrange(self._obstacles),
            findings=arrange([*self._findings, *self._source_faults]),
            timings=self._timings.latest,
        )

    async def is_ready(self) -> bool:
        mounted = self._mounts.record()
        if not mounted or not may_serve(mounted.record, self._volume.progress, self._mounts.key()):
            return False
        try:
            held = await self._control.holds(mounted.record.resource.model_name, timeout=2)
        except TimedOut:
            return True  # Busy is not broken, and dropping a busy pod would only swamp the others.
        except (UnreachableError, RequestRejectedError):
            return False
        if not held:  # Triton has lost the model, as when a Python stub dies for good. It is loaded again.
            self._volume.note(loaded_in=None, cleared_in=None)
        return held

    async def run(self) -> None:
        delay = FIRST_RETRY
        while True:
            mounted = self._mounts.record()
            try:
                pause = await self._step(mounted) if mounted else BUSY_POLL
            except UnreachableError:  # Triton is starting or restarting.
                self._interrupted, self._check = self._check or self._interrupted, None
                await asyncio.sleep(BUSY_POLL)
            except (Blocked, Outage, ViolationError) as fault:
                self._obstacles = fault.violations if isinstance(fault, Blocked) else [fault.violation]
                logger.warning("%s; trying again in %.0f s", self._obstacles[0].message, delay)
                await self._rest(delay, mounted)
                delay = min(2 * delay, LAST_RETRY)
            else:
                self._obstacles, delay = [], FIRST_RETRY
                await asyncio.sleep(pause)

    async def _rest(self, delay: float, mounted: Mounted | None) -> None:
        """Until the delay is over, or the record or Triton changes."""
        key, deadline = self._mounts.key(), time.monotonic() + delay
        while time.monotonic() < deadline and (self._mounts.record(), self._mounts.key()) == (mounted, key):
            await asyncio.sleep(IDLE_POLL)

    async def _step(self, mounted: Mounted) -> float:
        """Does one duty, and returns how long to pause."""
        duty = next_duty(mounted.record, self._volume.progress, self._pod, self._mounts.key())
        if duty is Duty.NONE:
            self._phase = Phase.WAITING
            return BUSY_POLL
        actions: dict[Duty, Callable[[Mounted], Awaitable[None]]] = {
            Duty.FETCH: self._fetch,
            Duty.EXAMINE: self._examine,
            Duty.CLEAR: self._clear,
            Duty.READ_SOURCE: self._read_source,
            Duty.WATCH: self._watch,
        }
        try:
            await actions[duty](mounted)
        except ViolationError as refusal:
            if mounted.record.state is State.ADMITTED and duty is not Duty.EXAMINE:
                raise
            self._conclude(mounted.record, Conclusion(refused(mounted.record.resource, refusal.violation)))
        return IDLE_POLL if duty is Duty.WATCH else 0

    async def _fetch(self, mounted: Mounted) -> None:
        record, self._phase, self._inspection = mounted.record, Phase.FETCHING, None
        self._volume.note(root=None, digest=None, size=None, source=None, loaded_in=None, cleared_in=None)
        folder = self._volume.folder("source")
        fetched = await fetch(
            record.spec.model.uri, folder, self._environ(record), version=record.required_source
        )
        logger.info("fetched %d bytes, %s", fetched.size, fetched.digest)
        # Getting the recorded version shows nothing of what the address holds now.
        if record.source is None or fetched.digest != record.digest:
            self._volume.note(source_digest=SourceDigest(verify_at=record.verify_at, digest=fetched.digest))
        if record.digest not in (None, fetched.digest):
            raise Blocked(drift(record, fetched.digest))
        check_pin(record.spec.model, fetched.digest)
        self._volume.note(
            root=str(fetched.root),
            digest=fetched.digest,
            size=fetched.size,
            source=fetched.version,
            fetched_for=record.attempt,
        )

    async def _examine(self, mounted: Mounted) -> None:
        record, key = mounted.record, self._mounts.key()
        serving = may_serve(record, self._volume.progress, key)
        self._traffic = None

        async def load() -> Loaded:
            inspection = await self._load(record)
            return (
                Loaded(self._server, inspection)
                if serving
                else self._loader.with_twin(self._server, inspection)
            )

        case = await self._case(mounted)
        try:
            with self._timings.of(Run.FULL):
                conclusion = await verify_model(case, load, self._starting)
            if self._volume.progress.loaded_in not in (None, self._mounts.key()) and conclusion.terms:
                raise UnreachableError("Triton restarted")
        except UnreachableError:
            if not serving or (self._check == ROW_SEARCH and case.may_guess):
                raise
            # On a pod that has clients, what may have crashed Triton is not tried a second time.
            check = self._check if self._check in CHECKS else "Inference"
            crash = Finding.failed(check, crash_during(check))
            conclusion = Conclusion(cut_short([crash], record.spec.verification))
        self._conclude(record, conclusion)

    async def _clear(self, mounted: Mounted) -> None:
        """A later pod proves only that it holds the admitted model: the load, the device, one inference."""
        record, self._traffic = mounted.record, None
        loaded = Loaded(self._server, await self._load(record))
        key, self._phase = self._volume.progress.loaded_in, Phase.PROBING
        with self._timings.of(Run.GATE):
            case = await self._case(mounted, lenient=True)
            for suite in self._gates(record):
                if faults := gate_faults(record, await recheck(case, loaded, safe_part(suite, record))):
                    self._volume.note(loaded_in=None)
                    raise Blocked(*faults)
        self._volume.note(cleared_in=key, guessed_in=None)
        logger.info("serving revision %s", record.revision)

    async def _read_source(self, mounted: Mounted) -> None:
        record, digest = mounted.record, None
        try:
            fetched = await fetch(
                record.spec.model.uri, self._volume.folder("reading"), self._environ(record)
            )
            digest = fetched.digest
            if digest == record.digest:  # The storage may drop its earlier version of the same files.
                self._volume.note(source=fetched.version)
            # Without a pin, other bytes become a new revision. With one, they can only be wrong.
            pinned = record.spec.model.digest and digest != record.digest
            self._source_faults = [drift(record, digest)] if pinned else []
        except (ViolationError, Outage) as fault:
            self._source_faults = [codes.ARTIFACT_DRIFT.at(fault.violation.message, fix=fault.violation.fix)]
        finally:
            await asyncio.to_thread(self._volume.discard, "reading")
        self._volume.note(source_digest=SourceDigest(verify_at=record.verify_at, digest=digest))

    async def _watch(self, mounted: Mounted) -> None:
        record, self._phase, now = mounted.record, Phase.SERVING, time.monotonic()
        if self._traffic is None:
            self._traffic = Traffic(merges=None in (await discover(self._server)).mergers)
            self._traffic.resume(await self._server.statistics())
            release_free_memory()
        if self._watched is None or self._watched[0] != record.attempt:
            # What was found under other settings no longer holds, and the examiner runs the full suite.
            self._watched, self._findings, self._crashes = (record.attempt, now), [], 0
        if record.needs_verification or self._crashes > 1:
            return  # One pod tries new samples first, and what has crashed Triton twice is left alone.
        if now < self._watched[1] + max(seconds(record.spec.verification.interval), LEAST_INTERVAL):
            return
        self._traffic.pause(await self._server.statistics())
        loaded = Loaded(self._server, await self._inspect(record))
        case, self._watched = await self._case(mounted, lenient=True), (record.attempt, now)
        try:
            with self._timings.of(Run.PERIODIC):
                report = await recheck(case, loaded, safe_part(LIGHT, record))
        except UnreachableError:
            self._crashes += 1
            self._findings = [crash_during("periodic")] if self._crashes > 1 else self._findings
            raise
        self._crashes = 0
        if self._volume.progress.cleared_in == self._mounts.key():
            await asyncio.sleep(BUSY_POLL)  # Triton counts a request after answering it.
            self._traffic.resume(await self._server.statistics())
            self._findings = [*report.violations, *self._traffic.warnings]
        self._watched = (record.attempt, time.monotonic())
        release_free_memory()

    async def _load(self, record: Record) -> Inspection:
        inspection = await self._inspect(record)
        # The key is read first, so a restart in between can only cause a second load, never a false claim.
        key = self._mounts.key()
        if key is None or not await self._control.is_live():
            raise UnreachableError("Triton has not started")
        if self._volume.progress.loaded_in != key:
            self._phase, self._check = Phase.LOADING, LOAD
            try:
                with self._timings.of(Run.LOAD):
                    self._inspection = inspection = await self._loader.load(inspection)
            except ViolationError as refusal:
                if self._mounts.key() != key:
                    raise UnreachableError("Triton restarted") from refusal
                raise
            self._volume.note(loaded_in=key)
        return inspection

    async def _inspect(self, record: Record) -> Inspection:
        if self._inspection is None:
            root = Path(self._volume.progress.root or "")
            self._inspection = await asyncio.to_thread(
                inspect_model, record.resource, root, record.version_rule
            )
        return self._inspection

    async def _case(self, mounted: Mounted, *, lenient: bool = False) -> VerificationInput:
        """With `lenient`, samples that cannot be had are left out: they must not keep a model down."""
        record, spec = mounted.record, mounted.record.spec
        inspection = await self._inspect(record)
        if self._samples is None or self._samples[0] != record.attempt:
            try:
                scratch = self._volume.folder("samples")
                files = await sample_files(
                    spec.verification, inspection.folder, spec.model.uri, scratch, self._environ(record)
                )
                self._samples = record.attempt, files
            except (ViolationError, Outage):
                if not lenient:
                    raise
                self._samples = None
        by_path = self._samples[1] if self._samples else {}
        gpu = bool(spec.triton and spec.triton.has_gpu)
        may_guess = self._volume.progress.guessed_in in (None, self._mounts.key())
        return VerificationInput(
            record.resource, inspection, SampleFiles(by_path, mounted.samples), gpu, may_guess=may_guess
        )

    def _gates(self, record: Record) -> list[Suite]:
        """The checks that this pod must pass to serve an admitted revision. The first to fail ends them."""
        return [GATE]

    def _environ(self, record: Record) -> Mapping[str, str]:
        """Where the storage's settings and credentials are."""
        return os.environ

    def _starting(self, check: str) -> None:
        if check != LOAD:  # A load has begun only once Triton is there to take it.
            self._phase, self._check = Phase.PROBING, check
        if check == ROW_SEARCH and self._volume.progress.guessed_in is None:
            self._volume.note(guessed_in=self._mounts.key())

    def _conclude(self, record: Record, conclusion: Conclusion) -> None:
        examination = verification_result(
            record.attempt, conclusion, self._volume.progress.digest, self._inspection
        )
        self._volume.note(result=examination)
        logger.info("revision %s: %s", record.revision, conclusion.report.verdict)
        for violation in conclusion.report.violations:
            logger.warning("%s: %s", violation.code, violation.message)
