"""Choose rows to build batches from, search for ones whose answers differ, and send them.

A row is a request with a batch of one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from modelpact.api.contract import BATCH
from modelpact.contract import sizing
from modelpact.contract.arrays import Arrays, to_bytes
from modelpact.contract.attribution import NOISE_MARGIN
from modelpact.contract.sizing import Sizes
from modelpact.contract.synthesis import InputKind, Synthesizer, unbounded_inputs, widened_interfaces
from modelpact.contract.tolerance import Rounding, distance
from modelpact.contract.typical import with_values
from modelpact.probes.context import GuessFailedError, ProbeContext, SkippedError
from modelpact.probes.guesses import may_exceed
from modelpact.probes.state import RowSet

ROWS = 6
# Of each shape, no more of the samples' rows than this are looked at.
MAX_SAMPLE_ROWS = 256
ONE_ROW_ONLY = "a request to a sequence model holds one row"

# How many rows the search generates within the contract's ranges, and the kinds of those in each wider range.
MORE_ROWS = 24
_KINDS = (InputKind.LARGE, *[InputKind.ORDINARY] * 3)
MAX_SHAPES = 32
# A set takes this many rows, and more only for an output that they leave alike.
ENOUGH_ROWS = 4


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
    samples = (_rows_of(context, sample.inputs) for sample in context.samples.usable)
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


def typical_rows(context: ProbeContext) -> list[Arrays]:
    """Generate rows like those that the model was fitted on, where its files tell of any."""
    typical, interface = context.traits.typical_rows, context.interface
    synthesizer, sizes = context.synthesizer("typical"), row_sizes(context)
    rows = []
    for index in range(max(map(len, typical.values()), default=0)):
        row = dict(synthesizer.request(sizes))
        for tensor in interface.inputs:
            if known := typical.get(tensor.name):
                row[tensor.name] = with_values(tensor, row[tensor.name], known[index % len(known)])
        rows.append(row)
    return distinct(rows)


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


async def search_rows(context: ProbeContext) -> list[RowSet]:
    """Find rows that vary the unproven outputs. Raises GuessFailedError if the model hangs and stays busy."""
    wanted = context.state.unproven.intersection(context.comparable())
    found = []
    for candidates, guessed in _candidates(context):
        if not wanted:
            break
        try:
            picked, outputs = await _pick(context, candidates, wanted)
        except GuessFailedError:
            with context.guessing():
                await context.send(context.base.inputs, "an ordinary request after one that timed out")
            break
        if outputs:
            found.append(RowSet(picked, frozenset(outputs), guessed=guessed))
            wanted -= outputs
    return found


def _candidates(context: ProbeContext) -> Iterator[tuple[Sequence[Arrays], bool]]:
    """Yield lists of rows of one shape, likeliest and safest first, and whether their values are guessed."""
    synthetic, state = context.base.synthetic, context.state
    for given in islice(sample_rows(context), MAX_SHAPES):
        # Only rows of one shape are merged, so a lone sample gets synthetic neighbours of its own.
        sizes = sizes_of(context, given[0])
        neighbours = synthetic_rows(context, "neighbours", 3, sizes) if synthetic else []
        yield [*neighbours[-1:], *given], False
    if not synthetic:
        return
    sizes, synthesizer = row_sizes(context), context.synthesizer("search")
    ordinary = synthesizer.request(sizes)
    if context.fits(sizes, MORE_ROWS):
        kinds = [InputKind.GREATEST, InputKind.LEAST, *[InputKind.ORDINARY] * MORE_ROWS]
        yield distinct([ordinary, *(synthesizer.request(sizes, kind) for kind in kinds)]), False
    if typical := typical_rows(context):
        yield typical, True
    if not context.options.may_guess:
        state.search_limit = "no value is guessed, since Triton stopped during an earlier search"
        return
    risky = may_exceed(context)
    if not risky and unbounded_inputs(context.interface):
        state.search_limit = (
            "on a GPU, or on a server that may have clients, no integer is guessed and no number beyond 255"
        )
    for turn, interface in enumerate(widened_interfaces(context.interface, risky=risky)):
        synthesizer = Synthesizer(interface, f"guess {turn}")
        yield distinct([ordinary, *(synthesizer.request(sizes, kind) for kind in _KINDS)]), True


async def _pick(
    context: ProbeContext, candidates: Sequence[Arrays], wanted: set[str]
) -> tuple[list[Arrays], set[str]]:
    """Pick the first row that is answered, and rows whose answers differ from its. Also return where."""
    picked: list[Arrays] = []
    varied: set[str] = set()
    first: Arrays = {}
    for row in candidates if candidates[1:] else ():
        if (answer := await _try_row(context, row)) is None:
            continue
        if not picked:
            picked, first = [row], answer
            continue
        names = _differing(context, wanted, first, answer)
        if any(map(context.is_noisy, names)):  # Noise seldom makes such a difference twice.
            names = _differing(context, names, first, await _try_row(context, row) or {})
        if names - varied or (names and len(picked) < ENOUGH_ROWS):
            picked.append(row)
            varied |= names
        if varied == wanted and len(picked) >= ENOUGH_ROWS:
            break
    return picked, varied


async def _try_row(context: ProbeContext, row: Arrays) -> Arrays | None:
    try:
        with context.guessing():
            return (await send_rows(context, [row]))[0]
    except GuessFailedError as error:
        if error.timed_out:
            raise
        return None


def _differing(context: ProbeContext, names: set[str], one: Arrays, other: Arrays) -> set[str]:
    """Find the outputs that differ by more than rounding, and by far more than the first rows did."""
    return {
        name
        for name in names & one.keys() & other.keys()
        if context.comparator.strict.compare(name, one[name], other[name], Rounding.OTHER_SIZE)
        and distance(one[name], other[name]) > NOISE_MARGIN * context.state.widest.get(name, 0.0)
    }
