"""What the probes share: the model under test, a way to ask it, and what earlier probes learned."""

import asyncio
import itertools
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from modelpact.api.contract import Encoding
from modelpact.api.scalars import seconds
from modelpact.api.status import Stage, Violation
from modelpact.api.verification import Verification
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import Refusal
from modelpact.contract.closeness import Ruler
from modelpact.contract.conformance import check_response, missing_output
from modelpact.contract.diagnosis import diagnose_inference, gist
from modelpact.contract.recordings import Recording
from modelpact.contract.samples import Examples
from modelpact.contract.sizing import Sizes, input_bytes
from modelpact.contract.synthesis import Synthesizer
from modelpact.contract.terms import Terms
from modelpact.probes.fixed_batch import RowCounts
from modelpact.probes.serving import Serving
from modelpact.protocols.server import Malformed, Rejected, Request, Server, TimedOut

DEFAULT_BUDGET = 128 * 2**20

Parameters = Mapping[str, bool | int | float | str]
Unbatched = Callable[[], AbstractAsyncContextManager[Server | None]]


class Skip(Exception):
    """The probe does not apply, or cannot be run. The argument says why."""


class Undecided(Exception):
    """The probe ran and proved nothing. The argument says why."""


# A probe returns its evidence. It fails by raising Refusal, or by adding to `Bench.noticed`.
Probe = Callable[["Bench"], Awaitable[str]]


@dataclass(frozen=True)
class Subject:
    server: Server
    terms: Terms
    verification: Verification
    examples: Examples = field(default_factory=Examples)
    recordings: Sequence[Recording] = ()
    # Whether the model must be on a GPU. A string says why that cannot be told here.
    gpu: bool | str = False
    # The models that a Python model calls. An ensemble's members are found from its config.
    others: Sequence[str] = ()
    # Loads the same model without batching, where that can be done.
    unbatched: Unbatched | None = None
    # The most bytes in one request and its answer.
    budget: int = DEFAULT_BUDGET
    # The most requests in flight, where that must be few.
    concurrency: int | None = None


@dataclass(frozen=True)
class Exchange:
    sizes: Sizes
    inputs: Arrays
    answer: Arrays
    synthetic: bool


class Bench:
    def __init__(self, subject: Subject, serving: Serving) -> None:
        self.subject = subject
        self.server = subject.server
        self.terms = subject.terms
        self.verification = subject.verification
        self.serving = serving
        self.ruler = Ruler(subject.verification.tolerance)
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

    def require_comparable_answers(self) -> None:
        if not self.verification.deterministic:
            raise Skip("spec.verification.deterministic is false")

    def comparable(self, *answers: Arrays) -> list[str]:
        """The outputs that all the answers hold, less those already known to wander."""
        wandering = {each.tensor for each in self.confirmed if each.code == codes.NONDETERMINISTIC.name}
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
        try:
            responses = await self.server.infer(request)
        except (Rejected, TimedOut, Malformed) as error:
            raise Refusal(self._explain(error, what)) from error
        self.last_round_trip = time.perf_counter() - started
        self.answered += bool(responses)
        found = await asyncio.to_thread(self._check, inputs, responses)
        self.noticed += (each.reworded(f"for {what}, {each.message}") for each in found)
        for each in responses:
            self.row_counts.note(inputs, each)
        return _joined(responses)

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
        if isinstance(error, Malformed):
            return codes.MALFORMED_RESPONSE.at(f"for {what}, {error}", tensor=error.tensor)
        if known := diagnose_inference(str(error)):
            return known.replace(stage=min(known.stage, Stage.BATCHING, key=list(Stage).index))
        reason = gist(str(error))
        return codes.INFERENCE_FAILED.at(f"{what} failed: {reason}", observed=reason)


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
