"""The probes of the batch limit and of dynamic batching, and the bursts of requests that show merging."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TypeVar

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.probes import rows
from modelpact.probes.context import InconclusiveError, ProbeContext, SkippedError
from modelpact.protocols.server import QUEUE_REJECTION, REQUEST_ERRORS, RequestRejectedError, Statistics

BURSTS = 3
MIN_BURST, MAX_BURST = 8, 32

T = TypeVar("T")
# By the name of a member or a callee. None is the model itself.
StatisticsByModel = dict[str | None, Statistics]


async def batch_limit(context: ProbeContext) -> str:
    """Check that a full batch is answered, and that one row more is refused."""
    rows.require_batches(context, 1)
    some, limit = rows.first_rows(context, "limit"), context.interface.max_batch
    if rows.max_rows(context, some[0]) < limit:
        raise SkippedError(f"a batch of {limit} would pass maxElements, or not fit in memory here")
    full = list(islice(cycle(some), limit))
    await context.send(rows.stack(full), f"a full batch of {limit}")
    try:
        await context.server.infer(context.request(rows.stack([*full, some[0]])))
    except REQUEST_ERRORS as error:  # After a timeout or a malformed reply, it was accepted all the same.
        if isinstance(error, RequestRejectedError):
            return f"a batch of {limit} was answered, and one of {limit + 1} refused"
    raise codes.BATCH_LIMIT_MISMATCH.error(
        f"maxBatchSize is {limit}, but the server took a batch of {limit + 1}",
        field="spec.batching.maxBatchSize",
        expected=limit,
        observed=f"at least {limit + 1}",
    )


async def dynamic_batching(context: ProbeContext) -> str:
    """Check, from the server's statistics, that concurrent requests run as one batch."""
    serving = context.serving
    if not serving.mergers:
        if not context.interface.dynamic:
            raise SkippedError("dynamic batching is off")
        rows.require_batches(context)
    proven: StatisticsByModel = {}
    for _ in range(BURSTS):
        added = (await send_burst(context, _single_row_requests(context), serving.mergers)).statistics
        if not added:
            raise SkippedError("the server does not report its statistics")
        proven = {name: counts for name, counts in added.items() if counts.merged} | proven
        if proven.keys() >= added.keys():
            return _describe(proven)
    unmerged = {name: counts for name, counts in added.items() if name not in proven}
    if serving.config and not serving.mergers:
        why = "the served config has no dynamic_batching block"
    elif not serving.config and _queued_together(unmerged[None], context.interface.queue_delay):
        why = "they waited in the queue together"
    else:
        why = "with so short a queue delay, an idle model is right to run each request as it comes"
        raise InconclusiveError(f"{_describe(proven | unmerged)}; {why}")
    raise codes.BATCHING_INACTIVE.error(f"{_describe(unmerged)}: {why}", field="spec.batching.dynamic")


def _single_row_requests(context: ProbeContext) -> list[list[Arrays]]:
    # An ensemble that takes no batch of its own may still have members that merge.
    row = rows.first_rows(context, "merging", 1)[0] if context.interface.batching else context.base.inputs
    count = burst_size(context, row)
    if context.serving.cached and context.base.synthetic:
        synthesizer = context.synthesizer("merging")
        return [[synthesizer.request(rows.sizes_of(context, row))] for _ in range(count)]
    return [[row]] * count


def _queued_together(added: Statistics, delay: float) -> bool:
    """Whether requests waited so long that others must have been waiting too."""
    explained_ns = added.compute_ns + added.executed * (delay + 1e-3) * 1e9
    return added.executed > 1 and added.queue_ns > 2 * explained_ns


def _describe(added: StatisticsByModel) -> str:
    return "; ".join(
        f"{f'in {name}, ' if name else ''}{counts.executed} requests ran as "
        f"{counts.executions} {'batch' if counts.executions == 1 else 'batches'}"
        for name, counts in added.items()
    )


@dataclass(frozen=True)
class Burst:
    """The outcome of concurrent requests."""

    # For each request, each row's answer. Empty for a request that the queue policy rejected.
    answers: list[list[Arrays]]
    # For each model that should merge, what the burst added to its totals.
    statistics: StatisticsByModel


def burst_size(context: ProbeContext, row: Arrays) -> int:
    """Choose how many requests of such rows to send at once: two full batches, if the limits allow."""
    count, sizes = (
        min(max(2 * context.interface.max_batch, MIN_BURST), MAX_BURST),
        rows.sizes_of(context, row),
    )
    count = min(count, context.model.options.concurrency or count)
    while count > 2 and not context.fits(sizes, 2 * count):
        count //= 2
    return count


async def send_burst(
    context: ProbeContext, requests: Sequence[Sequence[Arrays]], mergers: Sequence[str | None]
) -> Burst:
    """Send requests at once, each a list of rows, and read what they added to the statistics of `mergers`."""

    async def send(request: Sequence[Arrays]) -> list[Arrays]:
        try:
            return await rows.send_rows(context, request, f"one of {len(requests)} concurrent requests")
        except ViolationError as error:
            if QUEUE_REJECTION.search(str(error)):
                return []
            raise

    before, previous = await _read_totals(context, mergers), None
    answers = await gather_all(map(send, requests))
    answered = sum(map(bool, answers))
    # Triton counts a request after answering it, and the execution after that. Wait until both are in.
    for _ in range(20):
        after = await _read_totals(context, list(before))
        added = {name: after[name] - before[name] for name in before if name in after}
        if added == previous and all(counts.requests >= answered for counts in added.values()):
            break
        previous = added
        await asyncio.sleep(0.01)
    return Burst(answers, added)


async def gather_all(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Run calls at once, and raise the first one's error only when all have ended."""
    results = []
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def _read_totals(context: ProbeContext, mergers: Sequence[str | None]) -> StatisticsByModel:
    return {name: totals for name in mergers or [None] if (totals := await context.server.statistics(name))}
