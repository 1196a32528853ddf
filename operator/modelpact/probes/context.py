"""What the probes share: the model under test, a way to send it requests, and what earlier probes found."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from modelpact.api.contract import DType, Encoding
from modelpact.api.scalars import seconds
from modelpact.api.status import MetricValue, Severity, Stage, Violation
from modelpact.api.verification import Verification
from modelpact.artifacts.evaluation_file import EvaluationFile
from modelpact.artifacts.traits import ModelTraits
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.conformance import check_responses
from modelpact.contract.diagnosis import diagnose_inference, redact_error, summarize_error, suspected_poison
from modelpact.contract.findings import QUEUE_REJECTION, apply_waivers
from modelpact.contract.fixed_batch import RowCounts
from modelpact.contract.images import images_as_base64
from modelpact.contract.interface import ModelInterface
from modelpact.contract.quality.figures import MetricFigures
from modelpact.contract.recordings import Parameters, Recording
from modelpact.contract.samples import DecodedSamples
from modelpact.contract.sizing import Sizes, input_bytes
from modelpact.contract.synthesis import Synthesizer
from modelpact.contract.tolerance import Comparator, Difference, Precision
from modelpact.probes.blame import Blame
from modelpact.probes.serving import ServingConfig
from modelpact.probes.serving_revision import ServingRevision
from modelpact.probes.state import ComparisonState
from modelpact.protocols import server
from modelpact.protocols.server import InferRequest, Server

# Loads a second copy of the model without batching. It yields None if that fails.
LoadUnbatched = Callable[[], AbstractAsyncContextManager[Server | None]]
# Returns the bytes that the server's processes hold. Only for a server that has no other model or client.
ReadMemory = Callable[[], int]

_UNENDED_FIX = (
    "make the model end every stream with the final flag, also one that has no response; if it is only "
    f"slow, {codes.INFERENCE_TIMEOUT.fix}"
)


class SkippedError(Exception):
    """The probe does not apply, or cannot be run. The argument says why."""


class InconclusiveError(Exception):
    """The probe ran and proved nothing. The argument says why."""


class GuessFailedError(InconclusiveError):
    """A request that the contract does not promise failed. That is no fault of the model."""

    def __init__(self, violation: Violation) -> None:
        super().__init__(f"beyond what the contract promises, {violation.message}")
        self.violation = violation
        self.timed_out = violation.code == codes.INFERENCE_TIMEOUT.name


@dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    """The limits that a caller puts on the probes."""

    # The most bytes in one request and its answer.
    budget: int = 128 * 2**20
    # The most requests in flight, where that must be few.
    concurrency: int | None = None
    # Whether messages may quote the text of stored samples. Only for a report to the samples' own user.
    quotes_samples: bool = False
    # False keeps the row search and the late probes within what the contract promises.
    may_guess: bool = True
    # Set by a pool's agent, whose resource has the pod's settings in place of spec.pool.
    pooled: bool = False


@dataclass(frozen=True)
class Baseline:
    """The first request that was answered, on which the later probes build."""

    sizes: Sizes
    inputs: Arrays
    answer: Arrays
    synthetic: bool


@dataclass(eq=False)
class ProbeContext:
    """A loaded model, all that it is checked against, and one run of a suite on it. All probes share it."""

    server: Server
    serving: ServingConfig
    interface: ModelInterface
    verification: Verification
    options: ProbeOptions
    samples: DecodedSamples
    recordings: Sequence[Recording]
    # Whether the model must be on a GPU. A string says why that cannot be checked here.
    gpu: bool | str
    precision: Precision
    traits: ModelTraits
    # The models that a Python model calls. An ensemble's members are found from its config.
    callees: Sequence[str]
    blame: Blame
    load_unbatched: LoadUnbatched | None
    read_memory: ReadMemory | None
    # Whether the server may have clients, whom a crash would hurt.
    shared: bool
    # None for a first revision, and for the serving one itself.
    serving_revision: ServingRevision | None = None
    evaluation_file: EvaluationFile | None = None
    # The samples come from the model's files, which a reader of the resource may not see.
    uses_own_samples: bool = False

    def __post_init__(self) -> None:
        has_text = any(tensor.dtype is DType.BYTES for tensor in self.interface.tensors)
        # Any answer may hold a sample's text, since a faulty model gives one request what was another's.
        is_stored = self.verification.has_stored_samples or self.uses_own_samples
        is_private = is_stored and not self.options.quotes_samples
        self._hides_text = has_text and is_private
        # Errors may quote a request, so they are redacted once a hidden sample has been sent.
        self._redacts_errors = False
        self._guessing = False
        self.comparator = Comparator(
            self.verification.tolerance, quotes_text=not self._hides_text, precision=self.precision
        )
        self.state = ComparisonState()
        self.baseline: Baseline | None = None
        # Whether any inference was checked. Without one, nothing may pass.
        self.has_answered = False
        # The first request that was answered, with its answer. A model may give that answer only once.
        self.first_exchange: tuple[Arrays, Arrays] | None = None
        self.last_round_trip = 0.0
        # The seconds that a request may spend behind the probes' other requests.
        self._time_in_queue = 0.0
        # What the current attempt of the current probe has found, and what earlier probes have confirmed.
        self.violations: list[Violation] = []
        self.confirmed: list[Violation] = []
        # The first failure whose words tell of a poisoned process, until that has been looked into.
        self.poison: Violation | None = None
        # What the Quality probe measured: for the report, and for plots.
        self.metric_values: list[MetricValue] = []
        self.metric_figures: list[MetricFigures] = []
        self.row_counts = RowCounts(self.interface, self.blame.for_fixed_batch)
        self._sequence_ids = itertools.count(secrets.randbits(30) + 1)
        self._salts = itertools.count()

    @property
    def base(self) -> Baseline:
        """The baseline request. Skips the probe if there is none."""
        if self.baseline is None:
            raise SkippedError("no ordinary request was answered")
        return self.baseline

    @property
    def answer_shapes(self) -> dict[str, list[int]]:
        """The shape of each output in the first answer."""
        answer = self.baseline.answer if self.baseline else {}
        return {name: list(answer[name].shape) for name in self.interface.output_names if name in answer}

    @cached_property
    def encoding(self) -> Encoding:
        """The default encoding: binary where there is a choice, since that carries every dtype."""
        usable = [encoding for encoding in Encoding if encoding in self.server.encodings]
        if self.serving.decoupled and not (usable := [encoding for encoding in usable if encoding.is_grpc]):
            raise SkippedError("a decoupled model answers only over gRPC")
        declared = [encoding for encoding in usable if encoding in self.interface.encodings] or usable
        return max(declared, key=lambda encoding: encoding.is_binary)

    def synthesizer(self, seed: str) -> Synthesizer:
        """Make a source of inputs. They are the same each time, unless the response cache would answer."""
        if not self.verification.synthetic:
            raise SkippedError("spec.verification.synthetic is false")
        if self.baseline and not self.baseline.synthetic:
            raise SkippedError("the model takes the samples, but no synthetic input")
        salt = f"{self.serving.earlier_requests}/{next(self._salts)}" if self.serving.cached else ""
        return Synthesizer(self.interface, seed + salt)

    @property
    def merges(self) -> bool:
        """Whether different clients' requests run as one batch: by the served config, or else by the spec."""
        if self.serving.config is None:
            return bool(self.interface.max_batch > 1 and self.interface.dynamic)
        return bool(self.serving.all_mergers or self.serving.merges_sequences)

    @property
    def errors(self) -> list[Violation]:
        """The confirmed violations that no waiver excuses."""
        return list(filter(self.is_error, self.confirmed))

    def is_error(self, violation: Violation) -> bool:
        """Whether it is an Error that no waiver excuses."""
        return apply_waivers(violation, self.verification.waive).severity is Severity.ERROR

    def is_noisy(self, name: str) -> bool:
        """Whether one request may get different answers in this output."""
        return not self.verification.deterministic or name in self.state.noisy

    def fix_for(self, code: codes.Code, diff: Difference) -> str:
        """Return the fix for two of the model's own answers that differ, as they may a little on a GPU."""
        may_be_rounding = diff.is_small and self.precision is not Precision.FP32
        return diff.rounding_fix(code.fix) if may_be_rounding else code.fix

    def comparable(self, *answers: Arrays) -> list[str]:
        """List the outputs that all the answers hold, less those already refused as nondeterministic."""
        refused = codes.NONDETERMINISTIC.tensors_in(self.errors)
        names = (tensor.name for tensor in self.interface.outputs if tensor.name not in refused)
        return [name for name in names if all(name in answer for answer in answers)]

    def fits(self, sizes: Sizes, requests: int = 1) -> bool:
        """Whether so many requests and their answers, scaled from the baseline's, fit in the budget."""
        size = input_bytes(self.interface, sizes)
        if base := self.baseline:
            growth = size / max(input_bytes(self.interface, base.sizes), 1)
            for tensor in (tensor for tensor in self.interface.outputs if tensor.name in base.answer):
                named = [axis for axis in tensor.shape if isinstance(axis, str)]
                factor = math.prod(sizes[axis] / base.sizes[axis] for axis in named if base.sizes.get(axis))
                unknown = -1 in tensor.shape or any(axis not in sizes for axis in named)
                size += int(base.answer[tensor.name].nbytes * (max(factor, growth) if unknown else factor))
        return size * requests <= self.options.budget

    def new_sequence(self) -> dict[str, Any]:
        """Return the request parameter that names a sequence which has not been used."""
        number = next(self._sequence_ids)
        return {"sequence_id": str(number) if self.serving.text_sequence_ids else number}

    def request(
        self, inputs: Arrays, encoding: Encoding | None = None, parameters: Parameters | None = None
    ) -> InferRequest:
        """Build a request. To a sequence model it is a whole sequence, unless `parameters` name one."""
        parameters = parameters or {}
        if self.serving.sequential and "sequence_id" not in parameters:
            parameters = {**parameters, **self.new_sequence(), "sequence_start": True, "sequence_end": True}
        timeout = seconds(self.verification.timeout) + self.interface.queue_delay + self._time_in_queue
        encoding = encoding or self.encoding
        sent = images_as_base64(self.interface, inputs) if encoding is Encoding.HTTP_JSON else inputs
        # A hidden sample is known by its identity, which its copy in base64 lacks.
        self._redacts_errors |= self._hides_text and sent is not inputs
        return InferRequest(sent, encoding, timeout, parameters, self.serving.decoupled)

    async def send(
        self,
        inputs: Arrays,
        what: str,
        encoding: Encoding | None = None,
        parameters: Parameters | None = None,
    ) -> Arrays:
        """Send a request that the contract allows, and check the answer. `what` names it in messages.

        Raises ViolationError if the request fails. Faults in an answer are added to `violations`.
        """
        return await self.send_request(self.request(inputs, encoding, parameters), what)

    async def send_request(self, request: InferRequest, what: str) -> Arrays:
        """Send a request exactly as it is, and check the answer as `send` does."""
        inputs, started = request.inputs, time.perf_counter()
        if self._hides_text:
            self._redacts_errors |= any(inputs is sample.inputs for sample in self.samples.usable)
        try:
            responses = await self._infer(request)
        except server.REQUEST_ERRORS as error:
            violation = await self.blame.for_failure(
                self._diagnose(error, what),
                str(error),
                request,
                may_repeat=not (self._guessing or self.serving.sequential),
                may_quote=not self._redacts_errors,
            )
            if self.poison is None and (lost := suspected_poison(str(error))):
                self.poison = violation.replace(observed=lost)
            if self._guessing and not QUEUE_REJECTION.search(violation.message):
                raise GuessFailedError(violation) from None
            raise ViolationError(violation) from None
        self.last_round_trip = time.perf_counter() - started
        self.has_answered |= bool(responses)
        unchecked = _unchecked_outputs(self.interface, request, responses)
        checked = [{name: got[name] for name in got if name not in unchecked} for got in responses]
        found = await asyncio.to_thread(check_responses, self.interface, inputs, checked, request.streamed)
        found = [
            self.blame.for_answer(violation.with_message(f"for {what}, {violation.message}"))
            for violation in found
            if violation.tensor not in unchecked
        ]
        if not self._guessing:
            self.violations += found
            for outputs in checked:
                self.row_counts.add(inputs, outputs)
        elif fault := next(filter(self.is_error, found), None):
            raise GuessFailedError(fault)
        answer = join_responses(responses)
        self.first_exchange = self.first_exchange or (inputs, answer)
        return answer

    @contextmanager
    def queueing(self, requests: int) -> Iterator[None]:
        """Extend the timeout of requests that are sent at once, since the model may take them in turn."""
        alone = self.last_round_trip
        self._time_in_queue = 2 * requests * alone
        try:
            yield
        finally:
            self._time_in_queue, self.last_round_trip = 0.0, alone

    @contextmanager
    def guessing(self, active: bool = True) -> Iterator[None]:
        """Make `send` raise GuessFailedError for an error or a faulty answer, and record no violation."""
        before, self._guessing = self._guessing, self._guessing or active
        try:
            yield
        finally:
            self._guessing = before

    def quote(self, error: Exception) -> str:
        """Return as much of a server's error as a message may repeat."""
        if not self._redacts_errors:
            return summarize_error(str(error))
        rejection = QUEUE_REJECTION.search(str(error))
        return rejection[0] if rejection else redact_error(str(error))

    async def _infer(self, request: InferRequest) -> list[Arrays]:
        """Call the server. A gateway's error may quote the request too, so it is redacted likewise."""
        try:
            return list(map(self.serving.as_configured, await self.server.infer(request)))
        except (server.UnreachableError, ViolationError) as error:
            if not self._redacts_errors:
                raise
            if isinstance(error, server.UnreachableError):
                message = f"a request did not reach the model: {self.quote(error)}"
                raise server.UnreachableError(message) from None
            code = codes.CODES[error.violation.code]
            raise code.error(f"the server rejected a request: {self.quote(error)}") from None

    def _diagnose(self, error: Exception, what: str) -> Violation:
        if isinstance(error, server.RequestTimeoutError):
            limit = self.verification.timeout
            fix = _UNENDED_FIX if self.serving.decoupled else None
            return codes.INFERENCE_TIMEOUT.at(f"{what} got no answer in {limit}", expected=limit, fix=fix)
        reason = self.quote(error)
        if isinstance(error, server.MalformedReplyError):
            why = f"the answer cannot be read: {reason}" if self._redacts_errors else error
            return codes.MALFORMED_RESPONSE.at(f"for {what}, {why}", tensor=self._safe_name(error.tensor))
        if known := diagnose_inference(str(error)):
            if self._redacts_errors:
                code, tensor = codes.CODES[known.code], self._safe_name(known.tensor)
                known = code.at(f"{what} failed: {reason}", tensor=tensor)
            return known.replace(stage=min(known.stage, Stage.BATCHING, key=list(Stage).index))
        return codes.INFERENCE_FAILED.at(f"{what} failed: {reason}", observed=reason)

    def _safe_name(self, name: str | None) -> str | None:
        """Return a tensor's name that a server gave, unless it may be a piece of a sample."""
        names = [tensor.name for tensor in self.interface.tensors]
        return name if not self._redacts_errors or name in names else None


def _unchecked_outputs(interface: ModelInterface, request: InferRequest, responses: list[Arrays]) -> set[str]:
    """Find the outputs that a request did not ask for, or got as the text of their top classes."""
    if not request.outputs:
        return set()
    classified = [name for name, parameters in request.outputs.items() if parameters.get("classification")]
    as_text = {name for name in classified for got in responses if name in got and got[name].dtype == object}
    return as_text | (set(interface.output_names) - request.outputs.keys())


def join_responses(responses: list[Arrays]) -> Arrays:
    """Make one answer of a stream's responses: end to end where their shapes allow, or else the last."""
    answer = {}
    for name in dict.fromkeys(name for response in responses for name in response):
        parts = [response[name] for response in responses if name in response]
        forms = {(part.dtype, part.ndim, part.shape[1:]) for part in parts}
        answer[name] = np.concatenate(parts) if parts[1:] and parts[0].ndim and len(forms) == 1 else parts[-1]
    return answer
