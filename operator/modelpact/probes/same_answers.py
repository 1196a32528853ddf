"""The Divergence probe of a Triton upgrade: the same model must give the same answers on the new image."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from modelpact.api.contract import DType
from modelpact.api.scalars import seconds
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.diagnosis import error_kind
from modelpact.contract.divergence.judgement import Judgement
from modelpact.contract.divergence.made_up import nudged_requests
from modelpact.contract.sameness.evidence import (
    Exchange,
    Origin,
    OutputEvidence,
    RowChange,
    compare_exchange,
)
from modelpact.contract.sameness.judgement import Trial, failed_request, judge_sameness
from modelpact.contract.sameness.weighing import Arithmetic
from modelpact.contract.tolerance import Comparator, Precision
from modelpact.probes.busy import ERRORS, infer_when_free
from modelpact.probes.context import InconclusiveError, ProbeContext
from modelpact.probes.divergence_requests import Request, is_allowed
from modelpact.probes.same_answers_requests import requests_to_compare
from modelpact.probes.serving_client import RowsRejectedError, ServingClient
from modelpact.probes.serving_revision import ServingUnreachableError
from modelpact.protocols.server import RequestTimeoutError

# A slow model gets fewer requests: after so long, only the least.
MAX_SECONDS, LEAST_REQUESTS = 15.0, 16
# A request whose answers differ is sent again so often. That is done for so many, of each output and in all.
REPEATS, EXAMINED_PER_OUTPUT, MAX_EXAMINED = 6, 6, 12
# A failing request may fail the clients' that were merged with it, so after so many no more are sent.
MAX_FAILURES = 4
# The candidate has failed on a request once it has so many times in a row.
_ATTEMPTS = 3
# The share by which an input is nudged: well over the model's rounding, and far under a real change.
_NUDGES = {
    Arithmetic.FULL: 3e-5,
    Arithmetic.VOTES: 3e-5,
    Arithmetic.REDUCED: 1e-2,
    Arithmetic.QUANTISED: 1e-2,
}

_Changes = Sequence[tuple[OutputEvidence, dict[int, RowChange]]]


async def same_answers(context: ProbeContext) -> str:
    """Send both revisions the same requests, and check that the answers are the same.

    It runs also after other Errors, since the model still moves if it has those on the old image too.
    Raises ServingUnreachableError if the serving revision cannot be asked, so that the trial waits.
    """
    revision = context.serving_revision
    assert revision is not None
    assert revision.triton_change is not None
    arithmetic = await asyncio.to_thread(_arithmetic, context)
    may_be_random = set(filter(context.is_noisy, context.interface.output_names))
    trial = Trial(revision.triton_change, arithmetic, may_be_random, context.options.pooled)
    async with ServingClient.connect(revision) as serving:
        judgement = await _Gathering(context, serving, trial).run()
    context.violations += judgement.violations
    if judgement.doubts:
        raise InconclusiveError("; ".join([*judgement.doubts, *judgement.evidence]))
    images = trial.images
    return f"on {images.new_image} as on {images.old_image}, {'; '.join(judgement.evidence)}"


def _arithmetic(context: ProbeContext) -> Arithmetic:
    if context.traits.may_compute_coarsely():
        return Arithmetic.QUANTISED
    has_halves = any(tensor.dtype in (DType.FP16, DType.BF16) for tensor in context.interface.tensors)
    if has_halves or context.precision is not Precision.FP32:
        return Arithmetic.REDUCED
    return Arithmetic.VOTES if context.traits.has_trees() else Arithmetic.FULL


class _CandidateFailedError(Exception):
    """The candidate gave no answer to a request. The argument says how, and quotes nothing of it."""


@dataclass
class _Gathering:
    """Gathers both revisions' answers, one request at a time, and has them judged."""

    context: ProbeContext
    serving: ServingClient
    trial: Trial
    _outputs: list[OutputEvidence] = field(default_factory=list)
    # The faults and doubts that concern a whole request.
    _of_requests: Judgement = field(default_factory=Judgement)
    _compared: int = 0
    _examined: int = 0
    _failures: int = 0

    async def run(self) -> Judgement:
        context, revision = self.context, self.serving.revision
        self._outputs = list(self._blank_evidence())
        requests, deadline = requests_to_compare(context, revision.interface), time.monotonic() + MAX_SECONDS
        while self._goes_on(deadline) and (found := await asyncio.to_thread(next, requests, None)):
            await self._compare(*found)
        if self._of_requests.violations:
            return self._of_requests
        if not (self._compared or self._of_requests.doubts):
            raise ServingUnreachableError(
                f"{revision.name} answered none of the requests for a comparison",
                fix="read the log of its Triton; the trial goes on once it answers",
            )
        if self._failures >= MAX_FAILURES:
            self._of_requests.doubts.append(
                f"the comparison ended early, after {MAX_FAILURES} requests failed"
            )
        if context.serving.sequential:
            self._of_requests.doubts.append(
                f"only sequences of one step were compared, so that none stays open on {revision.name}"
            )
        judgement = judge_sameness(self._outputs, self.trial)
        judgement.doubts += dict.fromkeys(self._of_requests.doubts)
        return judgement

    def _blank_evidence(self) -> Iterator[OutputEvidence]:
        context = self.context
        # Without the noise that the candidate has shown: only the serving revision's excuses a change.
        comparator = Comparator(
            context.verification.tolerance,
            quotes_text=context.comparator.quotes_text,
            precision=context.precision,
        )
        crosstalk = codes.BATCH_CROSSTALK.tensors_in(context.confirmed)
        for name in self.serving.revision.interface.output_names:
            yield OutputEvidence(name, comparator, depends_on_batch=name in crosstalk)

    def _goes_on(self, deadline: float) -> bool:
        has_time = self._compared < LEAST_REQUESTS or time.monotonic() < deadline
        return has_time and self._failures < MAX_FAILURES and not self._of_requests.violations

    async def _compare(self, origin: Origin, request: Request) -> None:
        if origin is Origin.RESIZED and await self._try_candidate(request.inputs) is None:
            return  # The model need not take that size, so the serving revision is not sent it.
        try:
            old, new = await self._ask_both(request.inputs)
            exchange = Exchange(origin, request.rows, old, new, self._may_be_merged(request))
            self._compared += 1
            changes = await asyncio.to_thread(compare_exchange, self._outputs, exchange)
            is_wanted = any(output.examined_requests < EXAMINED_PER_OUTPUT for output, _ in changes)
            if is_wanted and self._examined < MAX_EXAMINED:
                await self._examine(request.inputs, exchange, changes)
        except RowsRejectedError:
            self._failures += 1
        except _CandidateFailedError as why:
            self._failures += 1
            violation = failed_request(origin, str(why), self.trial)
            # A model that is known to fail may do so by chance, and those codes judge that.
            if {codes.INFERENCE_FAILED.name, codes.INFERENCE_TIMEOUT.name} & self.context.state.suspected:
                self._of_requests.doubts.append(violation.message)
            else:
                self._of_requests.violations.append(violation)

    async def _examine(self, inputs: Arrays, exchange: Exchange, changes: _Changes) -> None:
        """Find how far the answers move by themselves, and how far when the input is nudged."""
        self._examined += 1
        for output, _ in changes:
            output.examined_requests += 1
        for _ in range(REPEATS):
            old, new = await self._ask_both(inputs)
            for output, rows in changes:
                await asyncio.to_thread(output.add_repeat, exchange, rows, old, new)
        interface = self.serving.revision.interface
        for nudged in nudged_requests(interface, inputs, _NUDGES[self.trial.arithmetic]):
            if is_allowed(interface, nudged):
                old, _ = await self._ask_both(nudged)
                for output, rows in changes:
                    await asyncio.to_thread(output.add_nudged, exchange, rows, old)

    async def _ask_both(self, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """Return the old answer and the new. _CandidateFailedError means that only the old one came."""
        # The candidate goes first, so that input which stops a server stops none that has clients.
        new = await self._try_candidate(inputs)
        timeout, parameters = seconds(self.context.verification.timeout), self.context.request({}).parameters
        old = await self.serving.answer(inputs, timeout, parameters=parameters)
        return old, await self._ask_candidate(inputs, _ATTEMPTS) if new is None else new

    async def _try_candidate(self, inputs: Arrays) -> Arrays | None:
        with suppress(_CandidateFailedError):
            return await self._ask_candidate(inputs, attempts=1)
        return None

    async def _ask_candidate(self, inputs: Arrays, attempts: int) -> Arrays:
        """Get an answer, unchecked: a fault that both revisions have is not this check's to find."""
        for _ in range(attempts):
            try:
                answer = await infer_when_free(self.context.server, self.context.request(inputs))
                return self.context.serving.as_configured(answer)
            except RequestTimeoutError:
                why = f"gets no answer in {self.context.verification.timeout}"
            except ERRORS as error:
                why = f"fails with {error_kind(str(error))}"
        raise _CandidateFailedError(why)

    def _may_be_merged(self, request: Request) -> bool:
        """Whether the serving revision may batch it with others. Only a full batch has no room for them."""
        context = self.context
        has_inner_batches = any(name is not None for name in context.serving.all_mergers)
        return context.merges and (has_inner_batches or request.rows < context.interface.max_batch)
