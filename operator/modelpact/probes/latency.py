"""The time to answer one ordinary request on an idle server."""

import math

from modelpact.api.scalars import seconds
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.probes.context import ProbeContext, Skip

REQUESTS = 40
ALLOWED_SLOW = REQUESTS - math.ceil(0.95 * REQUESTS)


async def latency(bench: ProbeContext) -> str:
    if not bench.verification.latency:
        raise Skip("no latency is promised")
    promised, base = bench.verification.latency.p95, bench.base
    fresh = bench.synthesizer("latency") if bench.serving.cached else None
    times: list[float] = []
    # Once too many are slow the outcome is settled, and a slow model need not be kept busy.
    while len(times) < REQUESTS and sum(each > seconds(promised) for each in times) <= ALLOWED_SLOW:
        inputs = fresh.request(base.sizes) if fresh else base.inputs
        await bench.ask(inputs, "a timed request")
        times.append(bench.last_round_trip)
    p95 = sorted(times)[-ALLOWED_SLOW - 1]
    if p95 > seconds(promised):
        raise ViolationError(
            codes.LATENCY_EXCEEDED.at(
                f"p95 latency is at least {p95 * 1000:.1f}ms, and {promised} is promised",
                field="spec.verification.latency.p95",
                expected=promised,
                observed=f"{p95 * 1000:.1f}ms",
            )
        )
    return f"p95 of {REQUESTS} requests is {p95 * 1000:.1f}ms, within {promised}"
