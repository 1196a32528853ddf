"""The probes of concurrent requests: each must get the answer that it gets alone."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, cycle, islice

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.probes import rows
from modelpact.probes.batching import Burst, burst_size, concurrency_fix, send_burst
from modelpact.probes.comparison import RowComparison, mixup, require_outputs, require_proof
from modelpact.probes.context import InconclusiveError, ProbeContext, SkippedError
from modelpact.probes.shapes import rows_of_other_shapes, try_shape
from modelpact.probes.state import RowSet
from modelpact.protocols.server import UnreachableError

# Bursts go on until this many requests were sent, and this many joined another's batch.
MIN_REQUESTS, MIN_MERGES = 8, 3
# It takes more where answers are noisy, or the server does not report merges. There is a limit all the same.
MORE_REQUESTS, MAX_REQUESTS = 32, 96
# They also go on until a model that swapped two answers in every few requests would hardly have gone unseen.
REQUESTS_PER_SWAP, MISS_CHANCE = 3, 1e-5
# Bursts to instances or streams that run side by side go on for so long, within that limit.
OVERLAP_SECONDS = 0.25
# The other shapes in a burst, as multiples of the baseline's free axes.
_FACTORS = (0.5, 2, 0.75, 1.5, 0.25)
_MIXUP = "a request that got another's"


async def merged_rows(context: ProbeContext) -> str:
    """Check that requests which the server merges get the answers that they get alone."""
    if context.serving.sequential:
        raise SkippedError(rows.ONE_ROW_ONLY)
    if context.serving.config and not context.merges:
        raise SkippedError("requests are not merged" if context.interface.batching else "batching is off")
    require_outputs(context)
    runs = [_Bursts(context, row_set) for row_set in rows.row_sets(context) if row_set.rows[1:]]
    with _unpromised(context, not context.merges):
        for bursts in runs:
            await bursts.run()
    recognised = {name for bursts in runs for name in bursts.recognised}
    merged = {name for bursts in runs if bursts.fewest_merges for name in bursts.recognised}
    require_proof(context, recognised, _MIXUP)
    count = sum(bursts.sent for bursts in runs)
    if merged != recognised:
        counted = any(bursts.merges for bursts in runs)
        why = "none was merged" if counted else "the server does not report whether any was merged"
        raise InconclusiveError(f"{count} concurrent requests got their own answers, but {why}")
    return f"{count} concurrent requests were merged, and each got its own answer"


async def concurrency(context: ProbeContext, *, guessed: bool = False) -> str:
    """Check the concurrent requests that MergedRows does not: those that run apart, or differ in shape.

    With `guessed`, only shapes that no stated bound promises are added to the baseline's.
    """
    serving = context.serving
    if serving.sequential:
        raise SkippedError("Sequences sends a sequence model's concurrent requests")
    if serving.cached and not context.base.synthetic:
        raise SkippedError("the response cache would answer in the model's place")
    require_outputs(context)
    runs: list[_Bursts] = []
    if serving.config and (serving.parallel or not context.merges) and not guessed:
        runs += (_Apart(context, row_set) for row_set in rows.row_sets(context) if row_set.rows[1:])
    if mixed := await _mixed_shapes(context, guessed=guessed):
        runs.append(_Ragged(context, mixed) if serving.ragged else _Apart(context, mixed))
    if not runs and (guessed or context.merges or not serving.config):
        raise SkippedError("there are no requests to send at once but those of MergedRows")
    with _unpromised(context, not serving.config):
        for bursts in runs:
            if not context.violations:  # Another request's answer would also have the wrong shape.
                await bursts.run()
    recognised = {name for bursts in runs for name in bursts.recognised}
    # Requests that run one at a time are not worth a search, unless the model's files suggest rows.
    search = serving.parallel or serving.ragged or bool(context.traits.typical_rows)
    require_proof(context, recognised, _MIXUP, search=search)
    message = f"concurrent requests{' of several shapes' if mixed else ''} got their own answers"
    if mixed and serving.ragged and not runs[-1].fewest_merges:
        raise InconclusiveError(f"{message}, but none was merged")
    return message


@contextmanager
def _unpromised(context: ProbeContext, active: bool) -> Iterator[None]:
    """Let a server that does not report its config refuse a burst, which it never promised to take."""
    try:
        with context.guessing(active):
            yield
    except UnreachableError as error:
        if not active:
            raise
        raise InconclusiveError(f"the server did not take concurrent requests: {error}") from error


async def _mixed_shapes(context: ProbeContext, *, guessed: bool) -> RowSet | None:
    """Choose rows of several shapes that the model answers alone, if such requests can meet in it."""
    serving = context.serving
    if serving.cached or not (serving.parallel or serving.ragged or not serving.config):
        return None
    others = rows_of_other_shapes(context, _FACTORS, guessed=guessed)
    answered = [row for row in others if await try_shape(context, row, guessed=guessed)]
    first = context.base.inputs if context.base.synthetic else rows.sample_rows(context)[0][0]
    return RowSet([first, *answered]) if answered else None


class _Bursts:
    """Sends bursts of one set's rows, until the server has merged enough of them."""

    # How messages say that a request was in a burst.
    when = "merged with other requests"
    # Whether the answers count for or against BatchingUnproven.
    proves_merging = True

    def __init__(self, context: ProbeContext, row_set: RowSet) -> None:
        self._context, self.row_set = context, row_set
        self._count = min(burst_size(context, row) for row in row_set.rows)
        self._max_rows = 1 if row_set.is_mixed else rows.max_rows_to_compare(context, row_set.rows[0])
        self._fix: str | None = None
        # By model: how many requests ran in a batch that another had begun. Empty with no statistics.
        self.merges: Counter[str | None] = Counter()
        self.sent, self._seconds = 0, 0.0
        # The outputs in which each request was seen to get its own answer.
        self.recognised: set[str] = set()

    @property
    def fewest_merges(self) -> int:
        return min(self.merges.values(), default=0)

    async def run(self) -> None:
        with self._context.guessing(self.row_set.guessed):
            self.recognised = await self._send_and_conclude()

    async def _send_and_conclude(self) -> set[str]:
        if self._context.serving.cached and self.row_set.synthetic:
            comparison = await self._start_with_new_rows()
        else:
            comparison = await RowComparison.of(self._context, self.row_set, "request", fix=self._fix)
        shuffled = comparison.shuffled_rows()
        while self.sent < MAX_REQUESTS and (comparison.needs_more or not self._is_enough(comparison)):
            requests = self._plan(shuffled)
            await self._compare(comparison, requests, await self._send(requests))
        return await comparison.conclude(self.when, concurrent=self.proves_merging)

    def _is_enough(self, comparison: RowComparison) -> bool:
        fewest = MORE_REQUESTS if comparison.is_noisy or not self.merges else MIN_REQUESTS
        # Where rows have few distinct answers, as with two classes, many swaps change nothing.
        alike = max((out.share_alike for out in comparison.outputs if out.can_distinguish), default=0.0)
        would_show = alike ** (self.sent / REQUESTS_PER_SWAP) <= MISS_CHANCE
        return self.sent >= fewest and self._has_met() and would_show

    def _has_met(self) -> bool:
        """Whether enough requests were merged, as far as the server tells."""
        return self.fewest_merges >= MIN_MERGES or not self.merges

    async def _start_with_new_rows(self) -> RowComparison:
        """Send a burst first and its rows alone afterwards, since the cache would answer for known rows."""
        self.row_set = RowSet(rows.synthetic_rows(self._context, "merged", self._count))
        requests = self._plan(cycle(range(len(self.row_set.rows))), are_new=True)
        burst = await self._send(requests)
        comparison = await RowComparison.of(
            self._context, self.row_set, "request", resent=True, fix=self._fix
        )
        await self._compare(comparison, requests, burst)
        return comparison

    def _plan(self, order: Iterator[int], *, are_new: bool = False) -> list[list[int]]:
        """Choose the rows of each request in a burst."""
        # A model that splits its own batch can go wrong only where requests differ in size.
        widths: Iterator[int] = cycle((1, 1, 2) if self._max_rows > 2 else (1,))
        if self._context.serving.cached and not are_new:  # It has the rows, but few of their combinations.
            widths = cycle((2, 2, 3) if self._max_rows > 4 else (min(2, self._max_rows),))
        elif self._context.merges and self.merges and not self.fewest_merges:
            # A full batch keeps the model busy while others queue.
            widths = chain([min(self._max_rows, self._count)], widths)
        return [list(islice(order, width)) for width in islice(widths, self._count)]

    async def _send(self, requests: Sequence[Sequence[int]]) -> Burst:
        inputs = [[self.row_set.rows[row] for row in request] for request in requests]
        started = time.perf_counter()
        burst = await send_burst(self._context, inputs, self._context.serving.all_mergers, self._fix)
        self.sent += len(requests)
        self._seconds += time.perf_counter() - started
        self.merges.update({model: added.merged for model, added in burst.statistics.items()})
        return burst

    async def _compare(
        self, comparison: RowComparison, requests: Sequence[Sequence[int]], burst: Burst
    ) -> None:
        answered = [pair for pair in zip(requests, burst.answers, strict=True) if pair[1]]
        for request, answers in answered:
            if len(answers) == 1:
                alone = comparison.alone[request[0]][0][0]
                _report_swapped_row_count(self._context, alone, answers[0], self.when)
                _report_lost_responses(self._context, alone, answers[0], self.when)
        sent = [row for request, _ in answered for row in request]
        steps = [[answer] for _, answers in answered for answer in answers]
        await comparison.observe(sent, steps, f"{self.when} than alone")


class _Apart(_Bursts):
    """Sends bursts to instances or streams that run side by side, or to a model that takes them in turn."""

    when = "beside other requests"
    proves_merging = False

    def __init__(self, context: ProbeContext, row_set: RowSet) -> None:
        super().__init__(context, row_set)
        self._fix = concurrency_fix(context)

    def _has_met(self) -> bool:
        """Whether requests had enough chances to overlap. A race may be rare, so a cheap model gets many."""
        if not self._context.serving.parallel:
            return True
        return self.sent >= 2 * MIN_REQUESTS and self._seconds >= OVERLAP_SECONDS


class _Ragged(_Bursts):
    """Sends bursts of requests of several shapes, which the server merges."""

    when = "merged with requests of other shapes"
    proves_merging = False

    def __init__(self, context: ProbeContext, row_set: RowSet) -> None:
        super().__init__(context, row_set)
        self._fix = (
            "make the model pad the requests of a batch to one shape and leave the padding out of each "
            "answer, or remove allow_ragged_batch from its config"
        )


def _report_swapped_row_count(context: ProbeContext, alone: Arrays, in_burst: Arrays, when: str) -> None:
    """Turn a ShapeMismatch that shows only in a burst into a mix-up: the rows were another request's."""
    for name in sorted(alone.keys() - in_burst.keys()):
        effect = codes.SHAPE_MISMATCH.name, name
        kept = [violation for violation in context.violations if (violation.code, violation.tensor) != effect]
        if kept != context.violations:
            message = f"{when}, a request gets another's number of rows of {name}"
            context.violations = [*kept, mixup(name, message)]


def _report_lost_responses(context: ProbeContext, alone: Arrays, in_burst: Arrays, when: str) -> None:
    """Report a stream that ends without an output which the same request gets alone."""
    for name in context.comparable(alone) if context.serving.decoupled else ():
        if name not in in_burst and not context.is_noisy(name):
            message = f"{when}, a stream ends without the {name} that it has alone"
            context.violations.append(
                codes.BATCH_CROSSTALK.at(message, tensor=name, fix=concurrency_fix(context))
            )
