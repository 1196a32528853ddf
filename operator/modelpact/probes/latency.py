"""The Latency probe: the time to answer one ordinary request on an idle server."""

import math

from modelpact.api.scalars import seconds
from modelpact.contract import catalogue as codes
from modelpact.probes.context import ProbeContext, SkippedError

REQUESTS = 40
ALLOWED_SLOW = REQUESTS - math.ceil(0.95 * REQUESTS)


async def latency(context: ProbeContext) -> str:
    """Check the 95th percentile of requests, sent one at a time, against spec.verification.latency."""
    if not context.verification.latency:
        raise SkippedError("no latency is promised")
    promised, base = context.verification.latency.p95, context.base
    fresh = context.synthesizer("latency") if context.serving.cached else None
    times: list[float] = []
    # Once too many are slow the outcome is settled, and a slow model need not be kept busy.
    while len(times) < REQUESTS and sum(taken > seconds(promised) for taken in times) <= ALLOWED_SLOW:
        inputs = fresh.request(base.sizes) if fresh else base.inputs
        await context.send(inputs, "a timed request")
        times.append(context.last_round_trip)
    p95 = sorted(times)[-ALLOWED_SLOW - 1]
    if p95 > seconds(promised):
        raise codes.LATENCY_EXCEEDED.error(
            f"p95 latency is at least {p95 * 1000:.1f}ms, and {promised} is promised",
            field="spec.verification.latency.p95",
            expected=promised,
            observed=f"{p95 * 1000:.1f}ms",
        )
    return f"p95 of {REQUESTS} requests is {p95 * 1000:.1f}ms, within {promised}"
