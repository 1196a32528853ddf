"""Look for any input that changes the candidate's answers, before they are called constant.

Only the candidate gets these requests, so they may go beyond what a contract promises.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from modelpact.api.contract import DType
from modelpact.contract.arrays import Array, Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.divergence import made_up
from modelpact.contract.divergence.answers import differ, split_rows
from modelpact.contract.divergence.constancy import Reach, Search, is_discrete_default
from modelpact.contract.interface import is_free
from modelpact.contract.synthesis import unbounded_inputs
from modelpact.contract.values import choices_of
from modelpact.probes import rows
from modelpact.probes.context import GuessFailedError, InconclusiveError, ProbeContext
from modelpact.probes.divergence_requests import Request, count_rows, in_batches
from modelpact.probes.guesses import may_exceed
from modelpact.probes.poison import confirm_poison
from modelpact.protocols.server import UnreachableError

# The rows that are tried within the contract, and as many again beyond it, for up to so long each.
ROWS, MAX_SECONDS, LEAST_REQUESTS = 192, 5.0, 16
# Made-up rows of no more numbers than this come near to real ones.
_DENSE_ELEMENTS = 256


@dataclass
class VariationSearch:
    """Sends the candidate requests, and notes which outputs have changed since the first."""

    context: ProbeContext
    _first: dict[str, Array] = field(default_factory=dict)
    _varied: set[str] = field(default_factory=set)
    _rows: int = 0

    async def answer(self, request: Request, *, may_be_large: bool = False) -> Arrays | None:
        """Send a request. Returns None if it fails, which is for other checks to judge.

        With `may_be_large`, the rounding of a row's own numbers does not count as a change.
        """
        try:
            with self.context.guessing():
                answer = await self.context.send(request.inputs, "a request for a comparison")
        except GuessFailedError as error:
            if error.timed_out:
                raise
            return None
        except ViolationError:  # The config's queue policy turned it away.
            return None
        self._rows += request.rows
        for name in answer.keys() - self._varied:
            answers = split_rows(answer[name], request.rows)
            for place, row in enumerate(answers):
                inputs = _row_of(request.inputs, place) if answers[1:] else request.inputs
                slack = made_up.input_rounding(inputs) if may_be_large else 0.0
                if differ(self._first.setdefault(name, row), row, slack=slack):
                    self._varied.add(name)
                    break
        return answer

    async def finish(self, wanted: set[str]) -> Search:
        """Try further rows until each of these outputs has changed, and say what was found."""
        context, reach, may_be_radial = self.context, Reach.NONE, False
        await self._try(self._each(sample.inputs for sample in context.samples.usable), wanted)
        if context.base.synthetic and not self._is_settled(wanted):
            reach = await self._try_made_up(wanted)
            if await asyncio.to_thread(context.traits.has_radial_kernel):
                reach = Reach.NONE
            may_be_radial = await asyncio.to_thread(context.traits.may_have_radial_kernel)
        return Search(frozenset(self._varied), self._rows, reach, _is_dense(context), may_be_radial)

    async def _try_made_up(self, wanted: set[str]) -> Reach:
        context, interface = self.context, self.context.interface
        sizes, risky = rows.row_sizes(context), may_exceed(context)
        await self._try(self._batches(made_up.promised_requests(interface, sizes, seed=1)), wanted)
        await self._try(self._each(rows.typical_rows(context)), wanted)
        if not (unbounded := unbounded_inputs(interface)):
            return Reach.WIDE
        promised_rows = self._rows
        if context.options.may_guess:
            found = self._each(row for row_set in context.state.searched for row in row_set.rows)
            guessed = self._batches(made_up.guessed_requests(interface, sizes, risky=risky))
            await self._try_guesses(chain(found, guessed), wanted)
        all_are_guessed = risky or all(tensor.dtype.is_float for tensor in unbounded)
        return Reach.WIDE if all_are_guessed and self._rows > promised_rows else Reach.NARROW

    async def _try_guesses(self, guesses: Iterator[Request], wanted: set[str]) -> None:
        """Try input beyond the contract. If that stops the server, the model is not at fault."""
        state = self.context.state
        try:
            await self._try(guesses, wanted)
            state.poisoned_by_guess = await confirm_poison(self.context)
        except (UnreachableError, GuessFailedError):
            state.stopped_by_guess = True
        if state.stopped_by_guess or state.poisoned_by_guess:
            raise InconclusiveError("the server stopped on input that the contract does not promise")

    async def _try(self, requests: Iterator[Request], wanted: set[str]) -> None:
        sent, deadline = 0, time.monotonic() + MAX_SECONDS
        while not self._is_settled(wanted) and (request := next(requests, None)):
            await self.answer(request, may_be_large=True)
            sent += 1
            if self.context.poison or (sent >= LEAST_REQUESTS and time.monotonic() > deadline):
                break

    def _each(self, requests: Iterable[Arrays]) -> Iterator[Request]:
        return (Request(inputs, count_rows(self.context.interface, inputs)) for inputs in requests)

    def _batches(self, source: Iterator[Arrays]) -> Iterator[Request]:
        return in_batches(self.context, islice(source, ROWS), self.context.interface)

    def _is_settled(self, wanted: set[str]) -> bool:
        """Whether each output has changed, or is a label or the like beside one that has."""
        unchanged = [self._first[name] for name in wanted - self._varied if name in self._first]
        return not unchanged or bool(wanted & self._varied and all(map(is_discrete_default, unchanged)))


def _row_of(inputs: Arrays, place: int) -> Arrays:
    return {name: array[place : place + 1] for name, array in inputs.items()}


def _is_dense(context: ProbeContext) -> bool:
    """Whether a row is a few numbers of a fixed shape, as in a table, and not a text, a sound or an image."""
    inputs, interface = context.base.inputs, context.interface
    has_free_axes = any(is_free(axis) for tensor in interface.inputs for axis in tensor.shape[1:])
    has_text = any(tensor.dtype is DType.BYTES and not choices_of(tensor) for tensor in interface.inputs)
    elements = sum(array.size for array in inputs.values()) // count_rows(interface, inputs)
    return elements <= _DENSE_ELEMENTS and not (has_free_axes or has_text)
