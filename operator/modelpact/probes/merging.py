"""Proof that concurrent requests run as one batch."""

from itertools import cycle, islice

from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.probes import rows
from modelpact.probes.burst import burst_size, merged, send_burst
from modelpact.probes.context import ProbeContext, Skip, Undecided
from modelpact.protocols.server import Statistics

BURSTS = 3


async def dynamic_batching(bench: ProbeContext) -> str:
    promised = bench.terms.batching and bench.terms.batching.dynamic
    if not (promised or bench.serving.mergers):
        raise Skip("dynamic batching is off")
    if not bench.serving.mergers:
        rows.require_batches(bench)
    proven: dict[str | None, Statistics] = {}
    for _ in range(BURSTS):
        added = await _burst(bench)
        if not added:
            raise Skip("the server does not tell its statistics")
        proven = {name: each for name, each in added.items() if merged(each)} | proven
        if proven.keys() >= added.keys():
            return _evidence(proven)
    unmerged = {name: each for name, each in added.items() if name not in proven}
    if bench.serving.config and not bench.serving.mergers:
        cause = "the served config has no dynamic_batching block"
    elif not bench.serving.config and _queued(unmerged[None], bench.terms.queue_delay):
        cause = "they waited in the queue together"
    else:
        why = "with so short a queue delay, an idle model rightly runs each request as it comes"
        raise Undecided(f"{_evidence(proven | unmerged)}; {why}")
    message = f"{_evidence(unmerged)}: {cause}"
    raise ViolationError(codes.BATCHING_INACTIVE.at(message, field="spec.batching.dynamic"))


async def _burst(bench: ProbeContext) -> dict[str | None, Statistics]:
    # An ensemble that takes no batch of its own may still have members that merge.
    pool = rows.first_rows(bench, "merging", 1) if bench.terms.batching else [bench.base.inputs]
    count = burst_size(bench, pool[0])
    if bench.serving.cached and bench.base.synthetic:
        synthesizer = bench.synthesizer("merging")
        pool = [synthesizer.request(rows.sizes_of(bench, pool[0])) for _ in range(count)]
    requests = [[row] for row in islice(cycle(pool), count)]
    return (await send_burst(bench, requests, bench.serving.mergers)).statistics


def _queued(added: Statistics, delay: float) -> bool:
    """Whether requests waited so long that others must have been waiting too."""
    return added.executed > 1 and added.queue_ns > 2 * (
        added.compute_ns + added.executed * (delay + 1e-3) * 1e9
    )


def _evidence(added: dict[str | None, Statistics]) -> str:
    return "; ".join(
        f"{f'in {name}, ' if name else ''}{each.executed} requests ran as "
        f"{each.executions} {'batch' if each.executions == 1 else 'batches'}"
        for name, each in added.items()
    )
