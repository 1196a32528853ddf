"""Rows that Triton drops when an output's first axis is not the batch. The shape stays valid."""

from collections.abc import Sequence

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.attribution import NOISE_MARGIN, spread
from modelpact.contract.closeness import Leeway, separation
from modelpact.probes import rows
from modelpact.probes.comparison import answers_alone, require_proof
from modelpact.probes.context import ProbeContext, Skip, Undecided
from modelpact.probes.evidence import Pool
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, TimedOut

_FAULT = "a lost row"


async def rows_kept(bench: ProbeContext) -> str:
    rows.require_batches(bench, 1)
    if bench.serving.decoupled:
        raise Skip("a decoupled model's responses are not dealt out by row")
    pools = rows.pools(bench)
    if rows.most_rows(bench, pools[0].rows[0]) < 2:
        return await _against_unbatched(bench, pools)
    proven: set[str] = set()
    for pool in pools:
        if pool.rows[1:] and rows.most_rows(bench, pool.rows[0]) > 1:
            with bench.guessing(pool.guessed):
                proven |= await _in_pairs(bench, pool)
    require_proof(bench, proven, _FAULT)
    return "row 2 of each output follows row 2 of the request"


async def _in_pairs(bench: ProbeContext, pool: Pool) -> set[str]:
    """Holds row 1 still and varies row 2. Returns the outputs on which that proves something."""
    repeated = await answers_alone(bench, pool)
    names = bench.comparable(*(answer for answers in repeated for answer in answers))
    noise = {
        name: max(spread([answer[name] for answer in answers]) for answers in repeated)
        for name in names
        if pool.outputs is None or name in pool.outputs
    }
    alone = [answers[0] for answers in repeated]
    # Alone they must differ by far more than counts as the same in a batch, or noise could decide.
    telling = {
        name for name in noise if _vary(bench, name, alone, Leeway.OTHER_SIZE, 2 * NOISE_MARGIN * noise[name])
    }
    # A detector may find exactly one thing in the first row, which would hide the fault.
    for anchor in pool.rows[:2] if telling else ():
        pairs = [await rows.ask_rows(bench, [anchor, row]) for row in pool.rows]
        firsts, seconds = zip(*pairs, strict=True)
        telling &= set(bench.comparable(*seconds))
        for name in sorted(telling):
            least = NOISE_MARGIN * noise[name]
            if not any(_vary(bench, name, side, Leeway.SAME_SHAPE, least) for side in (firsts, seconds)):
                why = (
                    f"row 2 of {name} stays the same whatever row 2 of the request is, so rows are being lost"
                )
                bench.noticed.append(_lost(bench, name, why))
    return telling


async def _against_unbatched(bench: ProbeContext, pools: Sequence[Pool]) -> str:
    if bench.subject.unbatched is None:
        raise Skip("no batch of two is allowed, and the model cannot be loaded unbatched here to compare")
    proven: set[str] = set()
    async with bench.subject.unbatched() as twin:
        if twin is None:
            raise Skip("no batch of two is allowed, and the model could not be loaded unbatched to compare")
        answers: list[Arrays] = []
        for row in (row for pool in pools for row in pool.rows):
            try:
                answers += await twin.infer(bench.request(row))
            except (RequestRejectedError, TimedOut, MalformedReplyError) as error:
                why = f"loaded unbatched to compare, the model gave no answer: {bench.quote(error)}"
                raise Undecided(why) from None
            bench.noticed += (
                _lost(
                    bench,
                    name,
                    f"for one row the model gives {len(array)} rows of {name}, and Triton keeps one",
                )
                for name, array in answers[-1].items()
                if array.ndim and len(array) > 1
            )
            names = bench.comparable(*answers)
            proven.update(name for name in names if _vary(bench, name, answers, Leeway.OTHER_RUN))
            del answers[1:]
    require_proof(bench, proven, _FAULT)
    return "loaded unbatched, the model gives one row of each output for one row of input"


def _vary(
    bench: ProbeContext, name: str, answers: Sequence[Arrays], leeway: Leeway, least: float = 0.0
) -> bool:
    """Whether an answer differs from the first by more than rounding, and by more than `least` as a whole."""
    first, ruler = answers[0][name], bench.ruler.strict
    return any(
        ruler.row_gap(name, first, answer[name], leeway) and separation(first, answer[name]) >= least
        for answer in answers[1:]
    )


def _lost(bench: ProbeContext, name: str, why: str) -> Violation:
    # Where requests are merged, the rows that one request loses are dealt out to the others.
    expected = codes.OWN_ANSWER if bench.merges else None
    return codes.BATCH_ROWS_LOST.at(why, tensor=name, field="spec.batching", expected=expected)
