"""The RowsKept probe. Triton drops rows when an output's first axis is not the batch, with a valid shape."""

from collections.abc import Sequence
from contextlib import nullcontext

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.attribution import NOISE_MARGIN, noise_width
from modelpact.contract.tolerance import Rounding, distance
from modelpact.probes import rows
from modelpact.probes.comparison import answers_alone, require_proof
from modelpact.probes.context import InconclusiveError, ProbeContext, SkippedError
from modelpact.probes.state import RowSet
from modelpact.protocols.server import REQUEST_ERRORS

_FAULT = "a lost row"


async def rows_kept(context: ProbeContext) -> str:
    """Check that each row of a request gets its own row of each output."""
    rows.require_batches(context, 1, split=True)
    row_sets = rows.row_sets(context)
    if rows.max_rows(context, row_sets[0].rows[0]) < 2:
        return await _against_unbatched(context, row_sets)
    proven: set[str] = set()
    for row_set in row_sets:
        if row_set.rows[1:] and rows.max_rows(context, row_set.rows[0]) > 1:
            with context.guessing(row_set.guessed):
                proven |= await _in_pairs(context, row_set)
    require_proof(context, proven, _FAULT)
    return "row 2 of each output follows row 2 of the request"


async def _in_pairs(context: ProbeContext, row_set: RowSet) -> set[str]:
    """Hold row 1 still and vary row 2. Return the outputs on which that proves something."""
    repeated = await answers_alone(context, row_set)
    names = context.comparable(*(answer for answers in repeated for answer in answers))
    margin = {
        name: NOISE_MARGIN * max(noise_width([answer[name] for answer in answers]) for answers in repeated)
        for name in names
        if row_set.outputs is None or name in row_set.outputs
    }
    alone = [answers[0] for answers in repeated]
    # Alone they must differ by far more than counts as the same in a batch, or noise could decide.
    varying = {name for name in margin if _vary(context, name, alone, Rounding.OTHER_SIZE, 2 * margin[name])}
    # A detector may find exactly one thing in the first row, which would hide the fault.
    for anchor in row_set.rows[:2] if varying else ():
        pairs = [await rows.send_rows(context, [anchor, row]) for row in row_set.rows]
        sides = list(zip(*pairs, strict=True))  # The answers to row 1, and those to row 2.
        varying &= set(context.comparable(*sides[1]))
        for name in sorted(varying):
            if not any(_vary(context, name, side, Rounding.SAME_SHAPE, margin[name]) for side in sides):
                why = f"row 2 of {name} stays the same whatever row 2 of the request is, so rows are lost"
                _report_lost(context, name, why)
    return varying


async def _against_unbatched(context: ProbeContext, row_sets: Sequence[RowSet]) -> str:
    """Count the rows that an unbatched copy gives, where no batch of two is allowed."""
    proven: set[str] = set()
    async with (context.model.load_unbatched or nullcontext)() as unbatched:
        if unbatched is None:
            raise SkippedError("no batch of two is allowed, and no unbatched copy could be loaded to compare")
        answers: list[Arrays] = []
        for row in (row for row_set in row_sets for row in row_set.rows):
            try:
                answers += await unbatched.infer(context.request(row))
            except REQUEST_ERRORS as error:
                why = f"loaded unbatched to compare, the model gave no answer: {context.quote(error)}"
                raise InconclusiveError(why) from None
            for name, array in answers[-1].items():
                if array.ndim and len(array) > 1:
                    why = f"for one row the model gives {len(array)} rows of {name}, and Triton keeps one"
                    _report_lost(context, name, why)
            names = context.comparable(*answers)
            proven.update(name for name in names if _vary(context, name, answers, Rounding.OTHER_RUN))
            del answers[1:]
    require_proof(context, proven, _FAULT)
    return "loaded unbatched, the model gives one row of each output for one row of input"


def _vary(
    context: ProbeContext, name: str, answers: Sequence[Arrays], rounding: Rounding, least: float = 0.0
) -> bool:
    """Whether an answer differs from the first by more than rounding, and by more than `least` as a whole."""
    first, *others = (answer[name] for answer in answers)
    differs = context.comparator.strict.compare_rows
    return any(differs(name, first, other, rounding) and distance(first, other) >= least for other in others)


def _report_lost(context: ProbeContext, name: str, why: str) -> None:
    # Where requests are merged, the rows that one request loses go to the others.
    expected = codes.OWN_ANSWER if context.merges else None
    violation = codes.BATCH_ROWS_LOST.at(why, tensor=name, field="spec.batching", expected=expected)
    context.violations.append(violation)
