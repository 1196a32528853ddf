"""Choose rows to build batches from, and send them. A row is a request with a batch of one."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from modelpact.api.contract import BATCH
from modelpact.contract import sizing
from modelpact.contract.arrays import Arrays, to_bytes
from modelpact.contract.sizing import Sizes
from modelpact.contract.synthesis import InputKind
from modelpact.probes.context import ProbeContext, SkippedError
from modelpact.probes.state import RowSet

ROWS = 6
# Of each shape, no more of the samples' rows than this are looked at.
MAX_SAMPLE_ROWS = 256
ONE_ROW_ONLY = "a request to a sequence model holds one row"


def require_batches(context: ProbeContext, rows: int = 2, *, split: bool = False) -> None:
    """Skip the probe unless a request may hold so many rows and, with `split`, is answered by row."""
    if not context.interface.batching:
        raise SkippedError("batching is off")
    if context.serving.sequential:
        raise SkippedError(ONE_ROW_ONLY)
    if context.interface.max_batch < rows:
        raise SkippedError("maxBatchSize is 1")
    if split and context.serving.decoupled:
        raise SkippedError("a decoupled model's responses are not split by row")


def row_sets(context: ProbeContext) -> list[RowSet]:
    """List the rows to compare: synthetic ones, the samples', and those that the row search found."""
    if context.state.row_sets is None or context.serving.cached:
        made = [synthetic_rows(context, "crosstalk", ROWS)] if context.base.synthetic else []
        given = sorted(sample_rows(context), key=len, reverse=True)[:1]
        context.state.row_sets = [RowSet(rows, synthetic=True) for rows in made]
        context.state.row_sets += (RowSet(rows[:ROWS]) for rows in given)
    return [*context.state.row_sets, *context.state.searched]


def first_rows(context: ProbeContext, seed: str, count: int = ROWS) -> list[Arrays]:
    """Choose rows for a probe that compares no answers."""
    if context.base.synthetic:
        return synthetic_rows(context, seed, count)
    return max(sample_rows(context), key=len)[:count]


def sample_rows(context: ProbeContext) -> list[list[Arrays]]:
    """Group the samples' distinct rows by shape. All first rows come before any sample's second."""
    samples = (_rows_of(context, sample.inputs) for sample in context.model.samples.usable)
    by_shape: dict[object, list[Arrays]] = {}
    for row in (row for turn in zip_longest(*samples) for row in turn if row is not None):
        by_shape.setdefault(frozenset((name, array.shape) for name, array in row.items()), []).append(row)
    return [distinct(rows[:MAX_SAMPLE_ROWS]) for rows in by_shape.values()]


def _rows_of(context: ProbeContext, inputs: Arrays) -> Iterator[Arrays]:
    if not context.interface.batching:
        yield inputs
        return
    for index in range(min(len(next(iter(inputs.values()))), MAX_SAMPLE_ROWS)):
        yield {name: array[index : index + 1] for name, array in inputs.items()}


def synthetic_rows(context: ProbeContext, seed: str, count: int, sizes: Sizes | None = None) -> list[Arrays]:
    """Generate up to `count` distinct rows, the first with small values and the second with large ones."""
    synthesizer, sizes = context.synthesizer(seed), sizes or row_sizes(context)
    kinds = [InputKind.SMALL, InputKind.LARGE] + [InputKind.ORDINARY] * count
    rows = distinct(synthesizer.request(sizes, kind) for kind in kinds[:count])
    if len(rows) < count:  # Few rows are possible, as with one integer in 0..1.
        rows = distinct([*rows, *(synthesizer.request(sizes) for _ in range(4 * count))])
    return rows[:count]


def row_sizes(context: ProbeContext) -> Sizes:
    """Choose sizes for one row, small enough that maxElements allows a full batch of them, if any are."""
    if not (interface := context.interface).batching:
        return context.base.sizes
    full = context.base.sizes | {BATCH: interface.max_batch}
    bounded = all(None not in interface.extremes(axis) for axis in sizing.free_axes(interface).values())
    return ((sizing.within_cap(interface, full, keep=BATCH) if bounded else None) or full) | {BATCH: 1}


def max_rows(context: ProbeContext, row: Arrays) -> int:
    """Count how many such rows one request may hold, by the contract and by the memory budget."""
    rows = context.interface.max_batch
    if cap := context.interface.contract.max_elements:
        rows = min(rows, cap // max(max(array.size for array in row.values()), 1))
    sizes = sizes_of(context, row)
    while rows > 1 and not context.fits(sizes | {BATCH: rows}):
        rows //= 2
    return rows


def max_rows_to_compare(context: ProbeContext, row: Arrays) -> int:
    """Count how many such rows may go in one request whose answer is then split by row."""
    return max(max_rows(context, row), 1) if _has_rows(context) else 1


def _has_rows(context: ProbeContext) -> bool:
    return bool(context.interface.batching) and not (context.serving.decoupled or context.serving.sequential)


def sizes_of(context: ProbeContext, inputs: Arrays) -> Sizes:
    """Return the sizes of a request's free axes, with the baseline's for the inputs that it leaves out."""
    return context.base.sizes | sizing.sizes_of(context.interface, inputs)


def stack(rows: Sequence[Arrays]) -> Arrays:
    """Join rows into one request."""
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]} if rows[1:] else rows[0]


async def send_rows(context: ProbeContext, rows: Sequence[Arrays], what: str | None = None) -> list[Arrays]:
    """Send one request of these rows, and return each row's share of the answer."""
    what = what or (f"a batch of {len(rows)}" if rows[1:] else "one row alone")
    answer = await context.send(stack(rows), what)
    if not _has_rows(context):
        return [answer]
    whole = {name: array for name, array in answer.items() if array.shape[:1] == (len(rows),)}
    return [{name: array[index : index + 1] for name, array in whole.items()} for index in range(len(rows))]


def distinct(rows: Iterable[Arrays]) -> list[Arrays]:
    """Drop repeated rows, keeping the order."""
    return list({tuple(to_bytes(row[name]) for name in sorted(row)): row for row in rows}.values())
