"""A full batch is taken, and one row more is not."""

from itertools import cycle, islice

from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.probes import rows
from modelpact.probes.context import ProbeContext, Skip
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, TimedOut


async def batch_limit(bench: ProbeContext) -> str:
    rows.require_batches(bench, 1)
    pool, limit = rows.first_rows(bench, "limit"), bench.terms.max_batch
    if rows.most_rows(bench, pool[0]) < limit:
        raise Skip(f"a batch of {limit} would pass maxElements, or not fit in memory here")
    full = list(islice(cycle(pool), limit))
    await bench.ask(rows.stack(full), f"a full batch of {limit}")
    try:
        await bench.server.infer(bench.request(rows.stack([*full, pool[0]])))
    except RequestRejectedError:
        return f"a batch of {limit} was answered, and one of {limit + 1} refused"
    except (TimedOut, MalformedReplyError):
        pass  # It was let in, whatever became of it.
    raise ViolationError(
        codes.BATCH_LIMIT_MISMATCH.at(
            f"maxBatchSize is {limit}, but the server took a batch of {limit + 1}",
            field="spec.batching.maxBatchSize",
            expected=limit,
            observed=f"at least {limit + 1}",
        )
    )
