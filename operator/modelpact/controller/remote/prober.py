"""Runs probes in the background, within a fixed amount of memory, so that no reconcile waits for one."""

import asyncio
import io
import time
import zipfile
from collections.abc import AsyncIterator, Callable, Coroutine, Hashable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlsplit

from modelpact.agentapi.report import Run, Timing
from modelpact.api.deployment import ModelDeployment
from modelpact.api.endpoint import Depth
from modelpact.contract import catalogue as codes
from modelpact.contract.samples import SampleFiles
from modelpact.controller import metrics, threads
from modelpact.controller.remote.slots import LARGE, MIB, ServerKey, Slots
from modelpact.kube.blockers import STALL_TIMEOUT, Blocker
from modelpact.kube.workqueue import Key
from modelpact.probes import verification
from modelpact.probes.generation.context import GenerationInput
from modelpact.probes.generation.suite import verify_generation
from modelpact.probes.verification import VerificationInput, VerificationOutcome
from modelpact.protocols.endpoints import BudgetExceededError, ExternalServer
from modelpact.protocols.server import UnreachableError
from modelpact.render.record import samples_by_name
from modelpact.render.spec_checks import check_spec
from modelpact.zips import MAX_NPZ_INDEX, open_zip

T = TypeVar("T")

# A run starts with this limit on a message's size, and starts over with LARGE if one exceeds it.
SMALL = 1 * MIB
IN_FLIGHT = {Depth.LIGHT: 1, Depth.FULL: 4}
DEADLINES = {Depth.LIGHT: 300.0, Depth.FULL: 900.0}
MAX_SAMPLES = 2 * MIB
# What a long prompt takes in memory, with its copies.
BYTES_PER_TOKEN = 24
AWAITING_SLOT = "AwaitingSlot"
# A shorter wait for a slot is not worth a write of the status.
NOTABLE_WAIT = timedelta(seconds=5)


class Prober:
    """Runs at most one background job for each resource."""

    def __init__(self, enqueue: Callable[[Key], None]) -> None:
        self._enqueue = enqueue
        self._slots = Slots()
        # By the job that waits for a slot: its server, and since when.
        self._waits: dict[object, tuple[ServerKey, datetime]] = {}
        self._runs: dict[Key, tuple[Hashable, asyncio.Task[Any]]] = {}

    def outcome(self, key: Key, job_id: Hashable, job: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
        """Return the job's result, or None while it runs. Starts it if need be; its end queues the key.

        A job with another id is cancelled. The result stays until `forget`, so a failed write loses nothing.
        """
        if key not in self._runs or self._runs[key][0] != job_id:
            self.forget(key)
            self._runs[key] = job_id, asyncio.create_task(job())
            self._runs[key][1].add_done_callback(lambda ended: ended.cancelled() or self._enqueue(key))
        task: asyncio.Task[T] = self._runs[key][1]
        if task.done() and task.exception():
            del self._runs[key]
        return task.result() if task.done() else None

    def waiting(self, key: Key) -> Blocker | None:
        """Say what the resource's job waits for, if it has waited for a slot for some time."""
        if key not in self._runs or (wait := self._waits.get(self._runs[key][1])) is None:
            return None
        server, since = wait
        message = f"its probes wait for a slot, behind {self._slots.holders(server)}"
        return Blocker(AWAITING_SLOT, message, since) if datetime.now(UTC) - since >= NOTABLE_WAIT else None

    def forget(self, key: Key) -> None:
        """Cancel the resource's job, and drop its result."""
        if run := self._runs.pop(key, None):
            run[1].cancel()

    def close(self) -> None:
        """Cancel all jobs."""
        for key in list(self._runs):
            self.forget(key)

    async def probe(
        self,
        key: Key,
        resource: ModelDeployment,
        samples: Mapping[str, bytes],
        server: ExternalServer,
        depth: Depth,
        *,
        any_batching: bool = False,
    ) -> VerificationOutcome:
        """Verify a server within the operator's limits. Call it from a job, since it may take minutes.

        `samples` are by their keys in a record. Raises UnreachableError.
        """
        if sum(map(_unpacked_size, samples.values())) > MAX_SAMPLES:
            message = f"the samples unpack to more than the {MAX_SAMPLES // MIB} MiB that the operator reads"
            fault = codes.INVALID_SPEC.at(message, field="spec.verification.samples", fix="use smaller ones")
            return VerificationOutcome(verification.refusal_report(resource, fault))
        files = samples_by_name(resource.spec, samples)
        inputs = VerificationInput(
            resource, None, SampleFiles({}, files), budget=LARGE, concurrency=IN_FLIGHT[depth]
        )

        async def probe_with_limit(limit: int) -> VerificationOutcome:
            bounded = replace(server, access=replace(server.access, max_reply=limit), can_grow=limit < LARGE)
            async with self._slot(key, server, limit * IN_FLIGHT[depth]):
                probes = verification.verify_external(inputs, bounded, depth, any_batching=any_batching)
                return await _within(DEADLINES[depth], probes)

        started = time.time()
        try:
            conclusion = await probe_with_limit(SMALL)
        except BudgetExceededError:
            conclusion = None  # Outside this block, the traceback no longer holds the first run's tensors.
        conclusion = conclusion or await probe_with_limit(LARGE)
        _record_timing(key, depth, started)
        return conclusion

    async def probe_generation(
        self, key: Key, resource: ModelDeployment, params: GenerationInput, server: ExternalServer
    ) -> VerificationOutcome:
        """Verify a server of the protocol OpenAI, as `probe` does others. Raises UnreachableError."""
        # A language model is slow even on the light suite. The probes end themselves a little sooner.
        deadline, started = DEADLINES[Depth.FULL], time.time()
        params = replace(params, time_limit=deadline - 60)
        tokens = (params.generation.context_length or 0) if params.depth is Depth.FULL else 0
        async with self._slot(key, server, SMALL * IN_FLIGHT[params.depth] + BYTES_PER_TOKEN * tokens):
            report = await _within(deadline, verify_generation(params, server, check_spec(resource.spec)))
        _record_timing(key, params.depth, started)
        return VerificationOutcome(report)

    @asynccontextmanager
    async def _slot(self, key: Key, external: ExternalServer, size: int) -> AsyncIterator[None]:
        """Hold a slot. Queue the key when the wait for it becomes notable, stalls, and then ends."""
        server, job = ServerKey(key.namespace, urlsplit(external.url).netloc), asyncio.current_task()
        self._waits[job] = server, datetime.now(UTC)
        timers = [
            asyncio.get_running_loop().call_later(wait.total_seconds() + 1, self._enqueue, key)
            for wait in (NOTABLE_WAIT, STALL_TIMEOUT)
        ]
        async with AsyncExitStack() as held:
            try:
                await held.enter_async_context(self._slots.reserve(server, size))
                if self.waiting(key):
                    self._enqueue(key)
            finally:
                del self._waits[job]
                for timer in timers:
                    timer.cancel()
            yield


async def _within(deadline: float, probes: Coroutine[Any, Any, T]) -> T:
    """Run probes on their own loop. Raises UnreachableError after `deadline` seconds."""
    try:
        async with asyncio.timeout(deadline):
            return await threads.on_probe_loop(probes)
    except TimeoutError:
        raise UnreachableError(f"the probes did not end within {deadline:.0f} s") from None


def _record_timing(key: Key, depth: Depth, started: float) -> None:
    timing = Timing(ended=time.time(), seconds=max(time.time() - started, 0))
    metrics.update_timings(key, {"operator": {Run.FULL if depth is Depth.FULL else Run.PERIODIC: timing}})


def _unpacked_size(npz: bytes) -> int:
    """Return the size of an .npz once unpacked, or 0 if it is damaged, which is reported when it is read."""
    try:
        with open_zip(io.BytesIO(npz), MAX_NPZ_INDEX) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, OSError, ValueError, RuntimeError):
        return 0
