"""Concurrent requests that the server merges: each must get its own answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.probes import rows
from modelpact.probes.burst import Burst, burst_size, send_burst
from modelpact.probes.comparison import (
    Comparison,
    answers_alone,
    compared_outputs,
    mixup,
    notice_drift,
    require_proof,
)
from modelpact.probes.context import ProbeContext, Skip, Undecided
from modelpact.probes.evidence import Pool
from modelpact.protocols.server import UnreachableError

# Bursts go on until this many requests were sent, and this many of them joined another's batch.
FEWEST_REQUESTS, FEWEST_MERGES = 8, 3
# It takes more where answers are noisy, or the server does not tell of merges. There is a limit all the same.
MORE_REQUESTS, MOST_REQUESTS = 32, 96
# They also go on until a model that swapped two answers in every few requests would hardly have gone unseen.
REQUESTS_PER_SWAP, MISS_CHANCE = 3, 1e-5
_MERGED = "merged with other requests"


async def merged_rows(bench: ProbeContext) -> str:
    if bench.serving.sequential:
        raise Skip("a request to a sequence model holds one row")
    if bench.serving.config and not bench.merges:
        raise Skip("requests are not merged" if bench.terms.batching else "batching is off")
    if not compared_outputs(bench, bench.base.answer):
        raise Skip("no output is left to compare, after the violations already found")
    if bench.merges:
        return await _all_pools(bench)
    # A server that does not tell its config may merge all the same, but never promised to take a burst.
    try:
        with bench.guessing():
            return await _all_pools(bench)
    except UnreachableError as error:
        raise Undecided(f"the server did not take concurrent requests: {error}") from error


async def _all_pools(bench: ProbeContext) -> str:
    runs = [_Bursts(bench, pool) for pool in rows.pools(bench) if pool.rows[1:]]
    recognised: set[str] = set()
    merged: set[str] = set()
    for bursts in runs:
        with bench.guessing(bursts.pool.guessed):
            names = await bursts.run()
        recognised |= names
        merged |= names if bursts.merges else set()
        bench.evidence.recognised |= names
    require_proof(bench, recognised, "a request that got another's")
    count = sum(bursts.sent for bursts in runs)
    if merged != recognised:
        counted = any(bursts.is_counted for bursts in runs)
        why = "none was merged" if counted else "the server does not tell whether any was merged"
        raise Undecided(f"{count} concurrent requests got their own answers, but {why}")
    return f"{count} concurrent requests were merged, and each got its own answer"


class _Bursts:
    """Bursts of one pool's rows."""

    def __init__(self, bench: ProbeContext, pool: Pool) -> None:
        self._bench, self.pool = bench, pool
        self._count = burst_size(bench, pool.rows[0])
        self._most_rows = rows.most_rows_to_compare(bench, pool.rows[0])
        # By model: how many requests ran in a batch that another had begun.
        self._merges: Counter[str | None] = Counter()
        self.sent = 0

    @property
    def is_counted(self) -> bool:
        return bool(self._merges)

    @property
    def merges(self) -> int:
        """In the model that merged the fewest."""
        return min(self._merges.values(), default=0)

    async def run(self) -> set[str]:
        """Returns the outputs in which each request was seen to get its own answer."""
        bench = self._bench
        if bench.serving.cached and self.pool.made_up:
            comparison = await self._first_burst_of_new_rows()
        else:
            comparison = await Comparison.of(bench, self.pool)
        places = comparison.places()
        while self.sent < MOST_REQUESTS and (comparison.needs_more or not self._is_enough(comparison)):
            requests = self._requests(places)
            await self._compare(comparison, requests, await self._send(requests))
        await comparison.measure_noise_again(lambda row: rows.ask_rows(bench, [self.pool.rows[row]]))
        recognised = comparison.conclude("request", "merged with others")
        bench.evidence.unrecognised |= comparison.unrecognised
        return recognised

    def _is_enough(self, comparison: Comparison) -> bool:
        fewest = MORE_REQUESTS if comparison.is_noisy or not self.is_counted else FEWEST_REQUESTS
        # Where rows have few distinct answers, as with two classes, many swaps change nothing.
        alike = max((output.share_alike for output in comparison.attributions if output.tells), default=0.0)
        return (
            self.sent >= fewest
            and (self.merges >= FEWEST_MERGES or not self.is_counted)
            and alike ** (self.sent / REQUESTS_PER_SWAP) <= MISS_CHANCE
        )

    async def _first_burst_of_new_rows(self) -> Comparison:
        """The cache would answer for a row that was sent before, so these go alone only afterwards."""
        self.pool = Pool(rows.made_up(self._bench, "merged", self._count))
        requests = self._requests(cycle(range(len(self.pool.rows))), are_new=True)
        burst = await self._send(requests)
        comparison = await Comparison.of(self._bench, self.pool, sent_before=True)
        await self._compare(comparison, requests, burst)
        return comparison

    def _requests(self, places: Iterator[int], *, are_new: bool = False) -> list[list[int]]:
        # A model that splits its own batch can go wrong only where requests differ in size.
        widths: Iterator[int] = cycle((1, 1, 2) if self._most_rows > 2 else (1,))
        if self._bench.serving.cached and not are_new:  # It has the rows, but few of their combinations.
            widths = cycle((2, 2, 3) if self._most_rows > 4 else (min(2, self._most_rows),))
        elif self.is_counted and not self.merges:  # A full batch keeps the model busy while others queue.
            widths = chain([min(self._most_rows, self._count)], widths)
        return [list(islice(places, width)) for width in islice(widths, self._count)]

    async def _send(self, requests: Sequence[Sequence[int]]) -> Burst:
        inputs = [[self.pool.rows[row] for row in request] for request in requests]
        burst = await send_burst(self._bench, inputs, self._bench.serving.all_mergers)
        self.sent += len(requests)
        for model, added in burst.statistics.items():
            self._merges[model] += max(added.executed - added.executions, 0)
        return burst

    async def _compare(self, comparison: Comparison, requests: Sequence[Sequence[int]], burst: Burst) -> None:
        alone = await answers_alone(self._bench, self.pool)
        answered = [pair for pair in zip(requests, burst.answers, strict=True) if pair[1]]
        for request, answers in answered:
            if len(answers) == 1:
                _misdealt(self._bench, alone[request[0]][0], answers[0])
        places = [row for request, _ in answered for row in request]
        steps = [[answer] for _, answers in answered for answer in answers]
        await comparison.observe(places, steps)
        for name, gap in comparison.drift(places, steps).items():
            notice_drift(self._bench, name, gap, f"a row gets a different {name} {_MERGED} than alone")


def _misdealt(bench: ProbeContext, alone: Arrays, in_burst: Arrays) -> None:
    """A wrong number of rows that shows only among other requests is theirs, and no fault of shape."""
    for name in sorted(alone.keys() - in_burst.keys()):
        effect = codes.SHAPE_MISMATCH.name, name
        kept = [violation for violation in bench.noticed if (violation.code, violation.tensor) != effect]
        if kept != bench.noticed:
            message = f"{_MERGED}, a request gets another's number of rows of {name}"
            bench.noticed = [*kept, mixup(name, message)]
