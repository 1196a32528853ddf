"""Rows to build batches from, and the comparison of a row's answers."""

from collections.abc import Iterable, Sequence

import numpy as np

from modelpact.api.contract import BATCH
from modelpact.contract import sizing
from modelpact.contract.arrays import Array, Arrays, dtype_of, to_bytes
from modelpact.contract.closeness import Gap, Leeway, without_padding
from modelpact.contract.synthesis import Kind
from modelpact.probes.bench import Bench, Skip

ROWS = 6
# Rounding can tip a near tie, so whole numbers must differ widely, and in more than one row, to count.
_TIPPED_SHARE = 0.05


def require_batches(bench: Bench, rows: int = 2) -> None:
    if not bench.terms.batching:
        raise Skip("batching is off")
    if bench.serving.sequential:
        raise Skip("a request to a sequence model holds one row")
    if bench.terms.max_batch < rows:
        raise Skip("maxBatchSize is 1")


def pools(bench: Bench, seed: str, count: int = ROWS) -> list[list[Arrays]]:
    """Lists of distinct rows of one shape: made-up ones, a quiet and a loud one first, and the samples'."""
    found = [made_up(bench, seed, count)] if bench.base.synthetic else []
    by_shape: dict[object, list[Arrays]] = {}
    for example in bench.subject.examples.usable:
        for index in range(len(next(iter(example.inputs.values())))):
            row = {name: array[index : index + 1] for name, array in example.inputs.items()}
            by_shape.setdefault(frozenset((name, array.shape) for name, array in row.items()), []).append(row)
    if by_shape:
        found.append(max(map(_distinct, by_shape.values()), key=len)[:count])
    return found


def made_up(bench: Bench, seed: str, count: int) -> list[Arrays]:
    synthesizer, sizes = bench.synthesizer(seed), row_sizes(bench)
    kinds = [Kind.QUIET, Kind.LOUD] + [Kind.ORDINARY] * count
    rows = _distinct(synthesizer.request(sizes, kind) for kind in kinds[:count])
    if len(rows) < count:  # Few rows are possible, as with one integer in 0..1.
        rows = _distinct([*rows, *(synthesizer.request(sizes) for _ in range(4 * count))])
    return rows[:count]


def row_sizes(bench: Bench) -> sizing.Sizes:
    """Sizes for one row, small enough that maxElements allows a full batch of them, if any are."""
    full = bench.base.sizes | {BATCH: bench.terms.max_batch}
    bounded = all(None not in bench.terms.extremes(axis) for axis in sizing.free_axes(bench.terms).values())
    return ((sizing.within_cap(bench.terms, full, keep=BATCH) if bounded else None) or full) | {BATCH: 1}


def most_rows(bench: Bench, row: Arrays) -> int:
    """How many such rows one request may hold, by the contract and by our memory."""
    cap = bench.terms.contract.max_elements
    rows = bench.terms.max_batch
    if cap:
        rows = min(rows, cap // max(max(array.size for array in row.values()), 1))
    sizes = sizes_of(bench, row)
    while rows > 1 and not bench.fits(sizes | {BATCH: rows}):
        rows //= 2
    return rows


def sizes_of(bench: Bench, inputs: Arrays) -> sizing.Sizes:
    return bench.base.sizes | sizing.sizes_of(
        bench.terms, {name: each.shape for name, each in inputs.items()}
    )


def stack(rows: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


async def ask_rows(bench: Bench, rows: Sequence[Arrays], what: str | None = None) -> list[Arrays]:
    """One request of these rows, and each row's share of the answer."""
    answer = await bench.ask(
        stack(rows), what or (f"a batch of {len(rows)}" if rows[1:] else "one row alone")
    )
    whole = {name: array for name, array in answer.items() if array.shape[:1] == (len(rows),)}
    return [{name: array[index : index + 1] for name, array in whole.items()} for index in range(len(rows))]


def row_gap(bench: Bench, name: str, expected: Array, observed: Array, leeway: Leeway) -> Gap | None:
    return bench.ruler.gap(name, *without_padding(expected, observed), leeway)


def gap_between_sizes(bench: Bench, name: str, pairs: Sequence[tuple[Array, Array]]) -> Gap | None:
    """Each pair is one row's answer alone and in a batch."""
    gaps = [gap for pair in pairs if (gap := row_gap(bench, name, *pair, Leeway.OTHER_SIZE))]
    if gaps and not dtype_of(pairs[0][0]).is_float:
        share = sum(gap.share for gap in gaps) / len(pairs)
        return gaps[0] if len(gaps) > 1 and share > _TIPPED_SHARE else None
    return next(iter(gaps), None)


def _distinct(rows: Iterable[Arrays]) -> list[Arrays]:
    return list({tuple(to_bytes(row[name]) for name in sorted(row)): row for row in rows}.values())
