"""Get the candidate's answers as fast as it gives them, and find the row that it fails on."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from modelpact.api.status import Violation
from modelpact.artifacts.evaluation_data import EvaluationBatch
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import error_kind, suspected_poison
from modelpact.contract.findings import QUEUE_REJECTION
from modelpact.contract.interface import format_shape
from modelpact.probes.busy import ERRORS, infer_when_free, is_about_rows, is_busy
from modelpact.probes.context import ProbeContext
from modelpact.probes.quality.requests import IN_FLIGHT, name_request
from modelpact.protocols import server
from modelpact.protocols.server import InferRequest

MAX_IN_FLIGHT = 32

_ROW_FIX = (
    "send that row to the model to see its error, which is left out here since it may quote the row; then "
    "fix the model, or correct the row"
)


class CandidateClient:
    """A row that the candidate fails on ends the evaluation."""

    def __init__(self, context: ProbeContext, outputs: Collection[str]) -> None:
        self._context = context
        wanted = min(IN_FLIGHT * max(context.serving.instances, 1), MAX_IN_FLIGHT)
        self.in_flight = 1 if context.shared else min(wanted, context.options.concurrency or wanted)
        self._slots, self._alone = asyncio.Semaphore(self.in_flight), asyncio.Lock()
        # After a failure, which the load itself may have caused, requests go one at a time.
        self._has_failed = False
        request = context.request({})
        # The model may take the requests in turn.
        timeout = request.timeout * self.in_flight
        self._request = replace(request, timeout=timeout, outputs={name: {} for name in outputs})
        # The first failure that did not happen again.
        self.passing_failure = ""

    async def answer(self, batch: EvaluationBatch) -> Arrays:
        """Return the outputs, with the rows on their first axis. Raises ViolationError."""
        async with self._slots:
            failures: list[Exception] = []
            if not self._has_failed:
                try:
                    return await self._send(batch)
                except server.RequestTimeoutError as error:
                    raise ViolationError(self._failure(batch, error)) from None
                except ERRORS as error:
                    self._has_failed = True
                    failures.append(error)
            async with self._alone:
                return await self._answer_alone(batch, failures)

    async def _answer_alone(self, batch: EvaluationBatch, failures: list[Exception]) -> Arrays:
        """Send a request while no other is sent. It counts as failed only if it fails twice so."""
        for _ in range(2):
            found = await self._try(batch)
            if not isinstance(found, Exception):
                if any(map(is_about_rows, failures)) and not self.passing_failure:
                    self.passing_failure = f"{name_request(batch)} failed, and not on repeating"
                return found
            if not is_about_rows(found):
                raise ViolationError(self._failure(batch, found))
            failures.append(found)
        if self._context.interface.batching or len(batch) == 1:
            raise ViolationError(self._failure(*await self._narrow(batch, failures[-1])))
        return await self._answer_each_row(batch)

    async def _answer_each_row(self, batch: EvaluationBatch) -> Arrays:
        """Send the rows one by one, since a model with no batching never promised to take so many."""
        answers = [await self._answer_alone(_part(batch, row, row + 1), []) for row in range(len(batch))]
        for name in self._request.outputs:
            if len({answer[name].shape for answer in answers}) > 1:
                message = f"the rows of {name_request(batch)} each get a {name} of another shape"
                raise codes.SHAPE_MISMATCH.error(message, tensor=name, fix="score an output of one shape")
        return {name: np.concatenate([answer[name] for answer in answers]) for name in self._request.outputs}

    async def _narrow(self, batch: EvaluationBatch, error: Exception) -> tuple[EvaluationBatch, Exception]:
        """Halve a request that fails, down to one row or to rows that fail only together."""
        middle = len(batch) // 2
        for half in (_part(batch, 0, middle), _part(batch, middle, len(batch))) if middle else ():
            if isinstance(found := await self._try(half), Exception):
                return await self._narrow(half, found)
        return batch, error

    async def _try(self, batch: EvaluationBatch) -> Arrays | Exception:
        try:
            return self._by_row(batch, await infer_when_free(self._context.server, self._request_for(batch)))
        except ERRORS as error:
            return error

    async def _send(self, batch: EvaluationBatch) -> Arrays:
        return self._by_row(batch, (await self._context.server.infer(self._request_for(batch)))[0])

    def _request_for(self, batch: EvaluationBatch) -> InferRequest:
        return replace(self._request, inputs=batch.inputs)

    def _by_row(self, batch: EvaluationBatch, answer: Arrays) -> Arrays:
        self._context.has_answered = True
        outputs, answer = {}, self._context.serving.as_configured(answer)
        for name in self._request.outputs:
            if name not in answer:
                message = f"the answer to {name_request(batch)} has no {name}"
                raise codes.OUTPUT_MISSING.error(message, tensor=name, fix="make the model return it")
            outputs[name] = batch.by_row(answer[name])
            if len(outputs[name]) != len(batch):
                raise codes.SHAPE_MISMATCH.error(
                    f"for {name_request(batch)}, {name} is {format_shape(answer[name].shape)}",
                    tensor=name,
                    fix="make the model give one answer for each row, along the first axis",
                )
        return outputs

    def _failure(self, batch: EvaluationBatch, error: Exception) -> Violation:
        what = name_request(batch)
        if isinstance(error, server.RequestTimeoutError):
            limit = self._context.verification.timeout
            return codes.INFERENCE_TIMEOUT.at(f"{what} got no answer in {limit}", expected=limit)
        if isinstance(error, server.ReplyTooLargeError):
            fix = "score a smaller output, or lower maxBatchSize"
            return codes.INFERENCE_FAILED.at(f"the answer to {what} is too large to read", fix=fix)
        message, fix = f"{what} failed with {error_kind(str(error))}", _ROW_FIX
        if rejection := QUEUE_REJECTION.search(str(error)):
            message, fix = f"{what} was turned away each time: {rejection[0]}", "give the queue more room"
        elif len(batch) > 1 and not is_busy(error):
            message += ", though each half of it is answered"
            fix = "make the model take that many rows, or lower maxBatchSize"
        violation = codes.INFERENCE_FAILED.at(message, fix=fix)
        if lost := suspected_poison(str(error)):
            self._context.poison = violation.replace(observed=lost)
        return violation


def _part(batch: EvaluationBatch, start: int, end: int) -> EvaluationBatch:
    inputs = {name: array[start:end] for name, array in batch.inputs.items()}
    return EvaluationBatch(inputs, {}, batch.places[start:end], batch.unit)
