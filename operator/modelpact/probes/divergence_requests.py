"""Choose the requests that the Divergence probe sends to both revisions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat

from modelpact.api.contract import BATCH
from modelpact.contract import sizing
from modelpact.contract.arrays import Arrays
from modelpact.contract.conformance import check_request, form_of, value_faults
from modelpact.contract.divergence.answers import MAX_ROWS
from modelpact.contract.divergence.made_up import promised_requests
from modelpact.contract.interface import ModelInterface
from modelpact.contract.samples import DecodedSample
from modelpact.probes import rows
from modelpact.probes.context import ProbeContext

# A batch of made-up rows holds no more bytes than this, with its answer.
MAX_BATCH_BYTES = 2**22


@dataclass(frozen=True)
class Request:
    """The inputs of one request."""

    inputs: Arrays
    rows: int
    # The known answers of a sample, which may be empty. None for made-up rows.
    known: Arrays | None = None


def sample_requests(
    context: ProbeContext, serving: ModelInterface, most: int = MAX_ROWS
) -> Iterator[Request]:
    """Yield the samples that the serving revision's contract allows too, up to about `most` rows."""
    count = 0
    for sample in context.samples.usable:
        for request in _split(context.interface, sample, min(serving.max_batch or MAX_ROWS, MAX_ROWS)):
            if count < most and is_allowed(serving, request.inputs):
                count += request.rows
                yield request


def made_up_requests(
    context: ProbeContext,
    serving: ModelInterface,
    count: int = MAX_ROWS,
    batch_sizes: Iterator[int] | None = None,
) -> Iterator[Request]:
    """Make up requests that both contracts allow, from that of the serving revision, which has clients."""
    if not context.base.synthetic or (sizes := _shared_sizes(context, serving)) is None:
        return
    source = promised_requests(serving, sizes, seed=0)
    wanted = math.ceil(count / count_rows(serving, next(source)))
    # Far from their data, trees give every row one answer.
    likeliest = chain(rows.typical_rows(context), source)
    allowed = (row for row in islice(likeliest, wanted) if is_allowed(context.interface, row))
    batches = in_batches(context, allowed, serving, batch_sizes)
    yield from (batch for batch in batches if is_allowed(serving, batch.inputs))


def in_batches(
    context: ProbeContext,
    source: Iterator[Arrays],
    limits: ModelInterface,
    sizes: Iterator[int] | None = None,
) -> Iterator[Request]:
    """Join rows of one shape into requests that the candidate and `limits` both take.

    Each is as large as it may be, or else no larger than the next of `sizes`.
    """
    for first, wanted in zip(source, sizes or repeat(limits.max_batch), strict=False):
        row_bytes = sum(array.nbytes for side in (first, context.base.answer) for array in side.values())
        most = min(rows.max_rows_to_compare(context, first), MAX_BATCH_BYTES // max(row_bytes, 1))
        inputs = rows.stack([first, *islice(source, max(min(wanted, most, limits.max_batch) - 1, 0))])
        yield Request(inputs, count_rows(context.interface, inputs))


def count_rows(interface: ModelInterface, inputs: Arrays) -> int:
    """Count a request's rows: the size of the first axis, if all inputs share one that may count rows."""
    sizes = {array.shape[:1] for array in inputs.values()}
    has_rows = interface.batching or any(array.ndim > 1 for array in inputs.values())
    return max(sizes.pop(), (1,))[0] if has_rows and len(sizes) == 1 else 1


def is_allowed(interface: ModelInterface, inputs: Arrays) -> bool:
    """Whether a contract promises to take this request."""
    forms = {name: form_of(array) for name, array in inputs.items()}
    return not any(check_request(interface, forms, "a request")) and not any(value_faults(interface, inputs))


def _shared_sizes(context: ProbeContext, serving: ModelInterface) -> sizing.Sizes | None:
    """Choose sizes for a row that both take. For an axis with no bounds, the candidate has shown which."""
    likeliest = sizing.likeliest_sizes(serving)
    shown = {key: size for key, size in rows.row_sizes(context).items() if key in likeliest}
    for sizes in (likeliest | shown, likeliest):
        one_row = sizes | {BATCH: 1} if serving.batching else sizes
        if sizing.input_bytes(serving, one_row) > context.options.budget:
            continue
        if is_allowed(serving, next(promised_requests(serving, one_row, seed=0))):
            return one_row
    return None


def _split(interface: ModelInterface, sample: DecodedSample, size: int) -> Iterator[Request]:
    """Split a batch that holds more rows than the serving revision takes at once."""
    count = count_rows(interface, sample.inputs)
    if not interface.batching or count <= size:
        yield Request(sample.inputs, count, sample.outputs)
        return
    for start in range(0, count, size):
        inputs, known = (
            {name: array[start : start + size] for name, array in side.items() if array.ndim}
            for side in (sample.inputs, sample.outputs)
        )
        yield Request(inputs, min(size, count - start), known)
