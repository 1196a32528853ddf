"""A revision under one name in the pod's Triton: verifying it, loading it and monitoring it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from modelpact.agent import actions
from modelpact.agent.actions import Action, RunnerBlockedError
from modelpact.agent.files import ModelFiles, drift_violation
from modelpact.agent.records import AssignedRevision
from modelpact.agent.runner import BUSY_POLL, Activity
from modelpact.agentapi.record import Record
from modelpact.agentapi.report import Phase, Run
from modelpact.api.scalars import seconds
from modelpact.api.status import Violation
from modelpact.artifacts.inspection import Inspection
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import LOAD, ROW_SEARCH, Finding
from modelpact.contract.samples import SampleFiles
from modelpact.daemon.allocator import release_free_memory
from modelpact.probes import verification
from modelpact.probes.loading import ModelLoader
from modelpact.probes.serving import read_serving_config
from modelpact.probes.suite import FULL, GATE, LIGHT
from modelpact.probes.traffic import TrafficMonitor
from modelpact.probes.verification import LoadedModel, VerificationInput, VerificationOutcome
from modelpact.protocols.endpoints import connect
from modelpact.protocols.server import RequestRejectedError, RequestTimeoutError, Server, UnreachableError
from modelpact.protocols.v2_grpc import ModelControl
from modelpact.storage.fetching import StorageUnavailableError

logger = logging.getLogger(__name__)

# The fewest seconds between two periodic checks.
MIN_INTERVAL = 1.0


class PodTriton:
    """The Triton beside this agent, and how to reach it."""

    def __init__(self, pod: str, folder: Path, key_file: Path, grpc: str, http: str) -> None:
        """`folder` is Triton's model repository."""
        self.pod, self.folder, self._key_file = pod, folder, key_file
        self.urls = f"grpc://{grpc}", f"http://{http}"
        self.control = ModelControl(grpc, self.key)

    def key(self) -> str | None:
        """Return the key to Triton's control APIs. It changes whenever Triton starts."""
        try:
            return self._key_file.read_text()
        except OSError:
            return None

    def connect(self, model: str) -> AbstractAsyncContextManager[Server]:
        return connect(*self.urls, model=model)


@dataclass
class TritonRepository:
    """The repository of a dedicated pod. A pool's is built from one of these for each name of a revision."""

    triton: PodTriton
    files: ModelFiles
    activity: Activity
    loader: ModelLoader
    # The model's name in Triton, if that is not the served name.
    private_name: str | None = None
    # Wraps each load, and may fail it with ViolationError.
    around_load: Callable[[Server], AbstractAsyncContextManager[object]] = nullcontext
    on_check: Callable[[str], None] = lambda _: None

    _traffic: TrafficMonitor | None = field(default=None, init=False)
    # The attempt of the latest periodic check, and its time.
    _monitored: tuple[str, float] = field(default=("", 0), init=False)
    # In a row, during periodic checks.
    _crashes: int = field(default=0, init=False)

    async def next_action(self, assigned: AssignedRevision) -> Action:
        return actions.next_action(assigned.record, self.files.progress, self.triton.pod, self.triton.key())

    async def perform(self, action: Action, assigned: AssignedRevision) -> None:
        steps: dict[Action, Callable[[AssignedRevision], Awaitable[None]]] = {
            Action.VERIFY: self.verify,
            Action.LOAD_AND_CHECK: self.load_and_check,
            Action.CHECK_SOURCE: self._check_source,
            Action.MONITOR: self._monitor,
        }
        await steps[action](assigned)

    async def is_ready(self, record: Record) -> bool:
        """Whether the model may get traffic. One that Triton has lost is marked to be loaded again."""
        if not actions.may_serve(record, self.files.progress, self.triton.key()):
            return False
        try:
            is_loaded = await self.triton.control.holds(record.resource.model_name, timeout=2)
        except RequestTimeoutError:
            return True  # Busy is not broken, and dropping a busy pod would only swamp the others.
        except (UnreachableError, RequestRejectedError):
            return False
        if not is_loaded:  # As when a Python stub dies for good.
            self.files.update(loaded_in=None, gate_passed_in=None)
        return is_loaded

    async def verify(self, assigned: AssignedRevision) -> None:
        """Run the full suite, and save its result."""
        record, self._traffic = assigned.record, None
        serving = actions.may_serve(record, self.files.progress, self.triton.key())
        inputs = await self._inputs(assigned, lenient=False)

        async def load() -> LoadedModel:
            inspection = await self._load(record, server)
            if serving:
                return LoadedModel(server, inspection)
            return self.loader.with_unbatched_copy(server, inspection)

        try:
            async with self._connect(record) as server:
                with self.activity.timed(Run.FULL):
                    conclusion = await verification.verify_model(inputs, load, self._begin_check)
            if self.files.progress.loaded_in not in (None, self.triton.key()) and conclusion.interface:
                raise UnreachableError("Triton restarted")
        except UnreachableError:
            if not serving or (self.activity.check == ROW_SEARCH and inputs.may_guess):
                raise
            # On a pod that has clients, what may have crashed Triton is not tried a second time.
            check = self.activity.check if self.activity.check in verification.CHECKS else "Inference"
            crash = Finding.failed(check, _crash_violation(check))
            conclusion = VerificationOutcome(verification.partial_report([crash], record.spec.verification))
        self.files.save_result(record, conclusion)

    async def load_and_check(self, assigned: AssignedRevision, *, with_samples: bool = False) -> None:
        """Load an admitted revision and pass the gate, then the samples if asked. Raises on failure.

        The gate proves only that this pod holds the admitted model: the load, the device and one inference.
        """
        record, self._traffic = assigned.record, None
        async with self._connect(record) as server:
            loaded = LoadedModel(server, await self._load(record, server))
            key, self.activity.phase = self.files.progress.loaded_in, Phase.PROBING
            with self.activity.timed(Run.GATE):
                inputs = await self._inputs(assigned)
                for suite in (GATE, {"Samples": FULL["Samples"]}) if with_samples else (GATE,):
                    report = await verification.recheck(inputs, loaded, actions.safe_checks(suite, record))
                    if violations := actions.gate_violations(record, report):
                        self.files.update(loaded_in=None)
                        raise RunnerBlockedError(*violations)
        self.files.update(gate_passed_in=key, guessed_in=None)
        logger.info("serving revision %s", record.revision)

    async def _check_source(self, assigned: AssignedRevision) -> None:
        record, digest = assigned.record, None
        try:
            digest = await self.files.check_source(record)
            # Without a pin, other bytes become a new revision. With one, they can only be wrong.
            is_wrong = record.spec.model.digest and digest != record.digest
            self.activity.source_findings = [drift_violation(record, digest)] if is_wrong else []
        except (ViolationError, StorageUnavailableError) as error:
            cause = error.violation
            self.activity.source_findings = [codes.ARTIFACT_DRIFT.at(cause.message, fix=cause.fix)]
        self.files.save_source_digest(record, digest)

    async def _monitor(self, assigned: AssignedRevision) -> None:
        """Run the periodic check if it is due."""
        record, self.activity.phase, now = assigned.record, Phase.SERVING, time.monotonic()
        if self._traffic is None:
            async with self._connect(record) as server:
                self._traffic = TrafficMonitor(merges=None in (await read_serving_config(server)).mergers)
                self._traffic.resume(await server.statistics())
            release_free_memory()
        if self._monitored[0] != record.attempt:
            # What was found under other settings no longer holds, and the verifier pod runs the full suite.
            self._monitored, self.activity.findings, self._crashes = (record.attempt, now), [], 0
        # One pod tries new samples first, and what has crashed Triton twice is left alone.
        if record.needs_verification or self._crashes > 1:
            return
        if now >= self._monitored[1] + max(seconds(record.spec.verification.interval), MIN_INTERVAL):
            async with self._connect(record) as server:
                await self._run_periodic_check(assigned, server, self._traffic)
            self._monitored = record.attempt, time.monotonic()
            release_free_memory()

    async def _run_periodic_check(
        self, assigned: AssignedRevision, server: Server, traffic: TrafficMonitor
    ) -> None:
        record = assigned.record
        traffic.pause(await server.statistics())
        inputs, self._monitored = await self._inputs(assigned), (record.attempt, time.monotonic())
        try:
            with self.activity.timed(Run.PERIODIC):
                report = await verification.recheck(
                    inputs, LoadedModel(server, inputs.inspection), actions.safe_checks(LIGHT, record)
                )
        except UnreachableError:
            self._crashes += 1
            if self._crashes > 1:
                self.activity.findings = [_crash_violation("periodic")]
            raise
        self._crashes = 0
        if self.files.progress.gate_passed_in == self.triton.key():
            await asyncio.sleep(BUSY_POLL)  # Triton counts a request after answering it.
            traffic.resume(await server.statistics())
            self.activity.findings = [*report.violations, *traffic.warnings]

    async def _load(self, record: Record, server: Server) -> Inspection:
        inspection = await self.files.inspect(record)
        # The key is read first, so a restart in between can only cause a second load, never a false claim.
        key = self.triton.key()
        if key is None or not await self.triton.control.is_live():
            raise UnreachableError("Triton has not started")
        if self.files.progress.loaded_in != key:
            self.activity.phase, self.activity.check = Phase.LOADING, LOAD
            try:
                with self.activity.timed(Run.LOAD):
                    async with self.around_load(server):
                        self.files.inspection = inspection = await self.loader.load(inspection)
            except ViolationError as error:
                if self.triton.key() != key:
                    raise UnreachableError("Triton restarted") from error
                raise
            self.files.update(loaded_in=key)
        return inspection

    async def _inputs(self, assigned: AssignedRevision, *, lenient: bool = True) -> VerificationInput:
        """With `lenient`, samples that cannot be had are left out: they must not keep a model down."""
        record = assigned.record
        return VerificationInput(
            record.resource,
            await self.files.inspect(record),
            SampleFiles(await self.files.samples(record, lenient=lenient), assigned.samples),
            gpu=bool(record.spec.triton and record.spec.triton.has_gpu),
            may_guess=self.files.progress.guessed_in in (None, self.triton.key()),
            pooled=self.loader.pooled,
        )

    def _connect(self, record: Record) -> AbstractAsyncContextManager[Server]:
        return self.triton.connect(self.private_name or record.resource.model_name)

    def _begin_check(self, check: str) -> None:
        if check != LOAD:  # A load has begun only once Triton is there to take it.
            self.activity.phase, self.activity.check = Phase.PROBING, check
        if check == ROW_SEARCH and self.files.progress.guessed_in is None:
            self.files.update(guessed_in=self.triton.key())
        self.on_check(check)


def _crash_violation(check: str) -> Violation:
    return codes.INFERENCE_FAILED.at(
        f"Triton stopped during the {check} check, which is not run again until the verification changes",
        fix="see `kubectl logs --previous`, and fix the model or the sample",
    )
