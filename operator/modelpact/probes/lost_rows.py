"""Rows that Triton drops when an output's first axis is not the batch. The shape stays valid."""

from collections.abc import Sequence

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.closeness import Leeway
from modelpact.probes import rows
from modelpact.probes.bench import Bench, Skip, Undecided
from modelpact.protocols.server import Malformed, Rejected, TimedOut


async def rows_kept(bench: Bench) -> str:
    rows.require_batches(bench, 1)
    if bench.serving.decoupled:
        raise Skip("a decoupled model's responses are not dealt out by row")
    pools = rows.pools(bench, "lost rows")
    if rows.most_rows(bench, pools[0][0]) < 2:
        return await _against_unbatched(bench, [row for pool in pools for row in pool])
    bench.require_comparable_answers()
    proven: set[str] = set()
    for pool in (each for each in pools if rows.most_rows(bench, each[0]) > 1):
        proven |= await _in_pairs(bench, pool)
    if unproven := [tensor.name for tensor in bench.terms.outputs if tensor.name not in proven]:
        raise Undecided(
            f"no two rows got distinct, steady answers in {', '.join(unproven)}, so a lost row would not "
            "show; add samples whose answers differ"
        )
    return "row 2 of each output follows row 2 of the request"


async def _in_pairs(bench: Bench, pool: Sequence[Arrays]) -> set[str]:
    """Holds row 1 still and varies row 2. Returns the outputs on which that proves something."""
    alone = [(await rows.ask_rows(bench, [row]))[0] for row in pool]
    telling = {name for name in bench.comparable(*alone) if _vary(bench, name, alone, Leeway.OTHER_SIZE)}
    # A detector may find exactly one thing in the first row, which would hide the fault.
    for anchor in pool[:2] if telling else ():
        firsts, seconds = zip(*[await rows.ask_rows(bench, [anchor, row]) for row in pool], strict=True)
        telling &= set(bench.comparable(*seconds))
        for name in sorted(telling):
            if not any(_vary(bench, name, side, Leeway.SAME_SHAPE) for side in (firsts, seconds)):
                why = (
                    f"row 2 of {name} stays the same whatever row 2 of the request is, so rows are being lost"
                )
                bench.noticed.append(_lost(name, why))
    return telling


async def _against_unbatched(bench: Bench, pool: Sequence[Arrays]) -> str:
    if bench.subject.unbatched is None:
        raise Skip("no batch of two is allowed, and the model cannot be loaded unbatched here to compare")
    async with bench.subject.unbatched() as twin:
        if twin is None:
            raise Skip("no batch of two is allowed, and the model could not be loaded unbatched to compare")
        for row in pool:
            try:
                (whole,) = await twin.infer(bench.request(row))
            except (Rejected, TimedOut, Malformed) as error:
                raise Undecided(f"loaded unbatched to compare, the model gave no answer: {error}") from error
            bench.noticed += (
                _lost(name, f"for one row the model gives {len(array)} rows of {name}, and Triton keeps one")
                for name, array in whole.items()
                if array.ndim and len(array) > 1
            )
    return "loaded unbatched, the model gives one row of each output for one row of input"


def _vary(bench: Bench, name: str, answers: Sequence[Arrays], leeway: Leeway) -> bool:
    return any(rows.row_gap(bench, name, answers[0][name], each[name], leeway) for each in answers[1:])


def _lost(name: str, why: str) -> Violation:
    return codes.BATCH_ROWS_LOST.at(why, tensor=name, field="spec.batching")
