"""What the probes share: the model under test, a way to ask it, and what earlier probes learned."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from modelpact.api.contract import Encoding
from modelpact.api.dtypes import DType
from modelpact.api.scalars import seconds
from modelpact.api.status import Severity, Stage, Violation
from modelpact.api.verification import Verification
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.closeness import Ruler
from modelpact.contract.conformance import check_response, missing_output
from modelpact.contract.diagnosis import diagnose_inference, gist, withheld
from modelpact.contract.findings import waive
from modelpact.contract.recordings import Recording
from modelpact.contract.samples import Examples
from modelpact.contract.sizing import Sizes, input_bytes
from modelpact.contract.synthesis import Synthesizer
from modelpact.contract.terms import Terms
from modelpact.probes.evidence import Evidence
from modelpact.probes.fixed_batch import RowCounts
from modelpact.probes.serving import Serving
from modelpact.protocols.server import (
    SHED,
    MalformedReplyError,
    Request,
    RequestRejectedError,
    Server,
    TimedOut,
    UnreachableError,
)

DEFAULT_BUDGET = 128 * 2**20

Parameters = Mapping[str, bool | int | float | str]
Unbatched = Callable[[], AbstractAsyncContextManager[Server | None]]


class Skip(Exception):
    """The probe does not apply, or cannot be run. The argument says why."""


class Undecided(Exception):
    """The probe ran and proved nothing. The argument says why."""


class GuessFailed(Undecided):
    """A request that the contract does not promise got no sound answer. That is no fault of the model."""

    def __init__(self, violation: Violation) -> None:
        super().__init__(f"beyond what the contract promises, {violation.message}")
        self.timed_out = violation.code == codes.INFERENCE_TIMEOUT.name


# A probe returns its evidence. It fails by raising Refusal, or by adding to `ProbeContext.noticed`.
Probe = Callable[["ProbeContext"], Awaitable[str]]


@dataclass(frozen=True)
class ModelUnderTest:
    server: Server
    terms: Terms
    verification: Verification
    examples: Examples = field(default_factory=Examples)
    recordings: Sequence[Recording] = ()
    # Whether the model must be on a GPU. A string says why that cannot be told here.
    gpu: bool | str = False
    gpu_field: str = "spec.triton.gpu"
    # The models that a Python model calls. An ensemble's members are found from its config.
    others: Sequence[str] = ()
    # False keeps the search for telling rows within the values that the contract promises.
    may_guess: bool = True
    # Loads the same model without batching, where that can be done.
    unbatched: Unbatched | None = None
    # The most bytes in one request and its answer.
    budget: int = DEFAULT_BUDGET
    # The most requests in flight, where that must be few.
    concurrency: int | None = None
    # Whether the server may have clients, whom a crash would hurt.
    shared: bool = True
    # Whether messages may quote the text of stored samples.
    quotes_samples: bool = False


@dataclass(frozen=True)
class Exchange:
    sizes: Sizes
    inputs: Arrays
    answer: Arrays
    synthetic: bool


class ProbeContext:
    def __init__(self, subject: ModelUnderTest, serving: Serving) -> None:
        self.subject = subject
        self.server = subject.server
        self.terms = subject.terms
        self.verification = subject.verification
        self.serving = serving
        has_text = any(tensor.dtype is DType.BYTES for tensor in (*self.terms.inputs, *self.terms.outputs))
        # Any answer may hold a sample's text, since a faulty model gives one request what was another's.
        self._hides_text = has_text and self.verification.has_stored_samples and not subject.quotes_samples
        self._has_sent_samples = False
        self._guessing = False
        self.ruler = Ruler(subject.verification.tolerance, quotes_text=not self._hides_text)
        self.evidence = Evidence()
        self.first: Exchange | None = None
        self.answered = 0
        self.last_round_trip = 0.0
        self.noticed: list[Violation] = []
        self.confirmed: list[Violation] = []
        self.row_counts = RowCounts(subject.terms)
        self._sequences = itertools.count(secrets.randbits(30) + 1)
        self._draws = itertools.count()

    @property
    def base(self) -> Exchange:
        """A request that is known to work."""
        if self.first is None:
            raise Skip("no ordinary request was answered")
        return self.first

    @cached_property
    def encoding(self) -> Encoding:
        """Binary where there is a choice, since that carries everything."""
        usable = [each for each in Encoding if each in self.server.encodings]
        if self.serving.decoupled and not (usable := [each for each in usable if each.is_grpc]):
            raise Skip("a decoupled model answers only over gRPC")
        declared = [each for each in usable if each in self.terms.encodings] or usable
        return max(declared, key=lambda each: each.is_binary)

    def synthesizer(self, seed: str) -> Synthesizer:
        """The same values each time, unless a cache would answer for the model."""
        if not self.verification.synthetic:
            raise Skip("spec.verification.synthetic is false")
        if self.first and not self.first.synthetic:
            raise Skip("the model takes the samples, but no made-up input")
        salt = f"{self.serving.earlier_requests}/{next(self._draws)}" if self.serving.cached else ""
        return Synthesizer(self.terms, seed + salt)

    @property
    def merges(self) -> bool:
        """Whether different clients' requests run as one batch: by the served config, or else by promise."""
        if self.serving.config is None:
            return bool(self.terms.max_batch > 1 and self.terms.batching and self.terms.batching.dynamic)
        return bool(self.serving.all_mergers or self.serving.merges_sequences)

    @property
    def errors(self) -> list[Violation]:
        """The confirmed violations that no waiver excuses."""
        return list(filter(self._is_error, self.confirmed))

    def _is_error(self, violation: Violation) -> bool:
        return waive(violation, self.verification.waive).severity is Severity.ERROR

    def is_noisy(self, name: str) -> bool:
        """Whether one request may get different answers in this output."""
        return not self.verification.deterministic or name in self.evidence.unsteady

    def comparable(self, *answers: Arrays) -> list[str]:
        """The outputs that all the answers hold, less those already refused for differing between runs."""
        wandering = {each.tensor for each in self.errors if each.code == codes.NONDETERMINISTIC.name}
        names = (tensor.name for tensor in self.terms.outputs if tensor.name not in wandering)
        return [name for name in names if all(name in answer for answer in answers)]

    def fits(self, sizes: Sizes, requests: int = 1) -> bool:
        size = input_bytes(self.terms, sizes)
        if base := self.first:
            growth = size / max(input_bytes(self.terms, base.sizes), 1)
            for tensor in (each for each in self.terms.outputs if each.name in base.answer):
                named = (axis for axis in tensor.shape if isinstance(axis, str) and base.sizes.get(axis))
                factor = math.prod(sizes[axis] / base.sizes[axis] for axis in named)
                unknown = any(
                    axis == -1 or (isinstance(axis, str) and axis not in sizes) for axis in tensor.shape
                )
                size += int(base.answer[tensor.name].nbytes * (max(factor, growth) if unknown else factor))
        return size * requests <= self.subject.budget

    def sequence(self) -> dict[str, Any]:
        identity = next(self._sequences)
        return {"sequence_id": str(identity) if self.serving.text_sequence_ids else identity}

    def request(
        self, inputs: Arrays, encoding: Encoding | None = None, parameters: Parameters | None = None
    ) -> Request:
        if self.serving.sequential and "sequence_id" not in (parameters or {}):
            parameters = {
                **(parameters or {}),
                **self.sequence(),
                "sequence_start": True,
                "sequence_end": True,
            }
        timeout = seconds(self.verification.timeout) + self.terms.queue_delay
        return Request(inputs, encoding or self.encoding, timeout, parameters or {}, self.serving.decoupled)

    async def ask(
        self,
        inputs: Arrays,
        what: str,
        encoding: Encoding | None = None,
        parameters: Parameters | None = None,
    ) -> Arrays:
        """Sends a request that the contract allows, and checks the answer. `what` names it in messages."""
        request, started = self.request(inputs, encoding, parameters), time.perf_counter()
        self._has_sent_samples |= any(inputs is example.inputs for example in self.subject.examples.usable)
        try:
            responses = await self._infer(request)
        except (RequestRejectedError, TimedOut, MalformedReplyError) as error:
            violation = self._explain(error, what)
            if self._guessing and not SHED.search(violation.message):
                raise GuessFailed(violation) from None
            raise ViolationError(violation) from None
        self.last_round_trip = time.perf_counter() - started
        self.answered += bool(responses)
        found = await asyncio.to_thread(self._check, inputs, responses)
        found = [violation.reworded(f"for {what}, {violation.message}") for violation in found]
        if not self._guessing:
            self.noticed += found
            for outputs in responses:
                self.row_counts.note(inputs, outputs)
        elif fault := next(filter(self._is_error, found), None):
            raise GuessFailed(fault)
        return _joined(responses)

    @contextmanager
    def guessing(self, active: bool = True) -> Iterator[None]:
        """Within this, `ask` raises GuessFailed for an error or a faulty answer, and notices nothing."""
        before, self._guessing = self._guessing, self._guessing or active
        try:
            yield
        finally:
            self._guessing = before

    def quote(self, error: Exception) -> str:
        """What may be repeated of a server's error."""
        if not self._withholds_errors:
            return gist(str(error))
        shed = SHED.search(str(error))
        return shed[0] if shed else withheld(str(error))

    @property
    def _withholds_errors(self) -> bool:
        return self._hides_text and self._has_sent_samples

    async def _infer(self, request: Request) -> list[Arrays]:
        """A gateway's error may quote the request too."""
        try:
            return await self.server.infer(request)
        except UnreachableError as error:
            if not self._withholds_errors:
                raise
            raise UnreachableError(f"a request did not reach the model: {self.quote(error)}") from None
        except ViolationError as refusal:
            if not self._withholds_errors:
                raise
            code = codes.CODES[refusal.violation.code]
            raise ViolationError(
                code.at(f"the server turned a request away: {self.quote(refusal)}")
            ) from None

    def _check(self, inputs: Arrays, responses: list[Arrays]) -> list[Violation]:
        whole = not self.serving.decoupled
        found = [
            each for outputs in responses for each in check_response(self.terms, inputs, outputs, whole=whole)
        ]
        if responses and not whole:
            seen = {name: array for outputs in responses for name, array in outputs.items()}
            found += (
                v for each in self.terms.outputs if each.name not in seen for v in missing_output(each, seen)
            )
        return found

    def _explain(self, error: Exception, what: str) -> Violation:
        if isinstance(error, TimedOut):
            limit = self.verification.timeout
            return codes.INFERENCE_TIMEOUT.at(f"{what} got no answer in {limit}", expected=limit)
        if isinstance(error, MalformedReplyError):
            why = f"the answer cannot be read: {self.quote(error)}" if self._withholds_errors else error
            return codes.MALFORMED_RESPONSE.at(f"for {what}, {why}", tensor=self._declared(error.tensor))
        reason = self.quote(error)
        if known := diagnose_inference(str(error)):
            if self._withholds_errors:
                code, tensor = codes.CODES[known.code], self._declared(known.tensor)
                known = code.at(f"{what} failed: {reason}", tensor=tensor)
            return known.replace(stage=min(known.stage, Stage.BATCHING, key=list(Stage).index))
        return codes.INFERENCE_FAILED.at(f"{what} failed: {reason}", observed=reason)

    def _declared(self, name: str | None) -> str | None:
        """A tensor's name that a server gave, unless it may be a piece of a sample."""
        names = [tensor.name for tensor in (*self.terms.inputs, *self.terms.outputs)]
        return name if not self._withholds_errors or name in names else None


def _joined(responses: list[Arrays]) -> Arrays:
    """A stream's responses as one answer: end to end where their shapes allow, or else the last."""
    answer = {}
    for name in dict.fromkeys(name for response in responses for name in response):
        parts = [response[name] for response in responses if name in response]
        alike = (
            len(parts) > 1
            and parts[0].ndim
            and len({(part.dtype, part.ndim, part.shape[1:]) for part in parts}) == 1
        )
        answer[name] = np.concatenate(parts) if alike else parts[-1]
    return answer
