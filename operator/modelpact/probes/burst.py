"""Concurrent requests, and what the server's statistics say became of them."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.probes import rows
from modelpact.probes.context import ProbeContext
from modelpact.protocols.server import SHED, Statistics

FEWEST, MOST = 8, 32


@dataclass(frozen=True)
class Burst:
    # For each request, each row's answer. Empty for a request that was shed.
    answers: list[list[Arrays]]
    # For each model that should merge, what the burst added to its totals.
    statistics: dict[str | None, Statistics]


def merged(statistics: Statistics) -> bool:
    """One request of 8 rows is a batch of 8 with no merging at all, so this counts requests."""
    return statistics.executions < statistics.executed


def burst_size(bench: ProbeContext, row: Arrays) -> int:
    count, sizes = min(max(2 * bench.terms.max_batch, FEWEST), MOST), rows.sizes_of(bench, row)
    count = min(count, bench.subject.concurrency or count)
    while count > 2 and not bench.fits(sizes, 2 * count):
        count //= 2
    return count


async def send_burst(
    bench: ProbeContext, requests: Sequence[Sequence[Arrays]], mergers: Sequence[str | None]
) -> Burst:
    before = await _totals(bench, mergers)
    what = f"one of {len(requests)} concurrent requests"
    outcomes = await asyncio.gather(
        *(rows.ask_rows(bench, each, what) for each in requests), return_exceptions=True
    )
    answers: list[list[Arrays]] = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not (
            isinstance(outcome, ViolationError) and SHED.search(str(outcome))
        ):
            raise outcome
        answers.append(outcome if isinstance(outcome, list) else [])
    return Burst(answers, await _settled(bench, before, sum(map(bool, answers))))


async def _settled(
    bench: ProbeContext, before: dict[str | None, Statistics], sent: int
) -> dict[str | None, Statistics]:
    """Triton counts a request after answering it, and the execution after that. Wait until both are in."""
    previous = None
    for _ in range(20):
        after = await _totals(bench, list(before))
        added = {name: after[name] - before[name] for name in before if name in after}
        if added == previous and all(each.requests >= sent for each in added.values()):
            break
        previous = added
        await asyncio.sleep(0.01)
    return added


async def _totals(bench: ProbeContext, mergers: Sequence[str | None]) -> dict[str | None, Statistics]:
    totals = {name: await bench.server.statistics(name) for name in mergers or [None]}
    return {name: each for name, each in totals.items() if each is not None}
