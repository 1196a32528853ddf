"""Rows to build batches from, and requests of them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from modelpact.api.contract import BATCH
from modelpact.contract import sizing
from modelpact.contract.arrays import Arrays, to_bytes
from modelpact.contract.synthesis import Kind
from modelpact.probes.context import ProbeContext, Skip
from modelpact.probes.evidence import Pool

ROWS = 6
# Of each shape, no more of the samples' rows than this are looked at.
MOST_SAMPLE_ROWS = 256


def require_batches(bench: ProbeContext, rows: int = 2) -> None:
    if not bench.terms.batching:
        raise Skip("batching is off")
    if bench.serving.sequential:
        raise Skip("a request to a sequence model holds one row")
    if bench.terms.max_batch < rows:
        raise Skip("maxBatchSize is 1")


def pools(bench: ProbeContext) -> list[Pool]:
    """Made-up rows, a quiet and a loud one first; the samples' rows; and those that a search found."""
    if bench.evidence.pools is None or bench.serving.cached:
        made = [Pool(made_up(bench, "crosstalk", ROWS), made_up=True)] if bench.base.synthetic else []
        given = sorted(sample_rows(bench), key=len, reverse=True)[:1]
        bench.evidence.pools = made + [Pool(rows[:ROWS]) for rows in given]
    return [*bench.evidence.pools, *bench.evidence.found]


def first_rows(bench: ProbeContext, seed: str, count: int = ROWS) -> list[Arrays]:
    """Rows for a probe that compares no answers."""
    if bench.base.synthetic:
        return made_up(bench, seed, count)
    return max(sample_rows(bench), key=len)[:count]


def sample_rows(bench: ProbeContext) -> list[list[Arrays]]:
    """The samples' distinct rows, by shape. Every sample's first row comes before any sample's second."""
    examples = (_rows_of(bench, example.inputs) for example in bench.subject.examples.usable)
    by_shape: dict[object, list[Arrays]] = {}
    for row in (row for turn in zip_longest(*examples) for row in turn if row is not None):
        by_shape.setdefault(frozenset((name, array.shape) for name, array in row.items()), []).append(row)
    return [distinct(rows[:MOST_SAMPLE_ROWS]) for rows in by_shape.values()]


def _rows_of(bench: ProbeContext, inputs: Arrays) -> Iterator[Arrays]:
    if not bench.terms.batching:
        yield inputs
        return
    for index in range(min(len(next(iter(inputs.values()))), MOST_SAMPLE_ROWS)):
        yield {name: array[index : index + 1] for name, array in inputs.items()}


def made_up(bench: ProbeContext, seed: str, count: int, sizes: sizing.Sizes | None = None) -> list[Arrays]:
    synthesizer, sizes = bench.synthesizer(seed), sizes or row_sizes(bench)
    kinds = [Kind.QUIET, Kind.LOUD] + [Kind.ORDINARY] * count
    rows = distinct(synthesizer.request(sizes, kind) for kind in kinds[:count])
    if len(rows) < count:  # Few rows are possible, as with one integer in 0..1.
        rows = distinct([*rows, *(synthesizer.request(sizes) for _ in range(4 * count))])
    return rows[:count]


def row_sizes(bench: ProbeContext) -> sizing.Sizes:
    """Sizes for one row, small enough that maxElements allows a full batch of them, if any are."""
    if not bench.terms.batching:
        return bench.base.sizes
    full = bench.base.sizes | {BATCH: bench.terms.max_batch}
    bounded = all(None not in bench.terms.extremes(axis) for axis in sizing.free_axes(bench.terms).values())
    return ((sizing.within_cap(bench.terms, full, keep=BATCH) if bounded else None) or full) | {BATCH: 1}


def most_rows(bench: ProbeContext, row: Arrays) -> int:
    """How many such rows one request may hold, by the contract and by our memory."""
    cap = bench.terms.contract.max_elements
    rows = bench.terms.max_batch
    if cap:
        rows = min(rows, cap // max(max(array.size for array in row.values()), 1))
    sizes = sizes_of(bench, row)
    while rows > 1 and not bench.fits(sizes | {BATCH: rows}):
        rows //= 2
    return rows


def most_rows_to_compare(bench: ProbeContext, row: Arrays) -> int:
    """How many such rows may go in one request whose answer is then split by row."""
    return max(most_rows(bench, row), 1) if _has_rows(bench) else 1


def _has_rows(bench: ProbeContext) -> bool:
    return bool(bench.terms.batching) and not (bench.serving.decoupled or bench.serving.sequential)


def sizes_of(bench: ProbeContext, inputs: Arrays) -> sizing.Sizes:
    return bench.base.sizes | sizing.sizes_of(
        bench.terms, {name: each.shape for name, each in inputs.items()}
    )


def stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]} if rows[1:] else rows[0]


async def ask_rows(bench: ProbeContext, rows: Sequence[Arrays], what: str | None = None) -> list[Arrays]:
    """One request of these rows, and each row's share of the answer."""
    answer = await bench.ask(
        stack(rows), what or (f"a batch of {len(rows)}" if rows[1:] else "one row alone")
    )
    if not _has_rows(bench):
        return [answer]
    whole = {name: array for name, array in answer.items() if array.shape[:1] == (len(rows),)}
    return [{name: array[index : index + 1] for name, array in whole.items()} for index in range(len(rows))]


def distinct(rows: Iterable[Arrays]) -> list[Arrays]:
    return list({tuple(to_bytes(row[name]) for name in sorted(row)): row for row in rows}.values())
