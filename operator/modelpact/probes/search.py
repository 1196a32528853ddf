"""The search for rows whose answers differ, where the first rows all got the same one."""

from collections.abc import Iterator, Sequence
from itertools import islice

from modelpact.contract.arrays import Arrays
from modelpact.contract.attribution import NOISE_MARGIN
from modelpact.contract.closeness import Leeway, separation
from modelpact.contract.guesses import open_inputs, widened_terms
from modelpact.contract.synthesis import Kind, Synthesizer
from modelpact.probes import rows
from modelpact.probes.context import GuessFailed, ProbeContext
from modelpact.probes.evidence import Pool

# How many rows are made up within the contract's ranges, and the kinds of those in each wider range.
MORE_ROWS = 24
_KINDS = (Kind.LOUD, Kind.ORDINARY, Kind.ORDINARY, Kind.ORDINARY)
MOST_SHAPES = 32
# A pool takes this many rows, and more only for an output that they leave alike.
ENOUGH = 4


async def search(bench: ProbeContext) -> list[Pool]:
    """Pools for the outputs that need one. Raises GuessFailed if the model hangs, since it may stay busy."""
    wanted = bench.evidence.wanted.intersection(bench.comparable())
    pools = []
    for candidates, guessed in _candidates(bench):
        if not wanted:
            break
        try:
            pool = await _pick(bench, candidates, wanted)
        except GuessFailed:
            with bench.guessing():
                await bench.ask(bench.base.inputs, "an ordinary request after one that timed out")
            break
        if pool.outputs:
            pool.guessed = guessed
            pools.append(pool)
            wanted -= pool.outputs
    return pools


def _candidates(bench: ProbeContext) -> Iterator[tuple[Sequence[Arrays], bool]]:
    """Lists of rows of one shape, the likeliest and safest first, and whether their values are guessed."""
    synthetic = bench.base.synthetic
    for given in islice(rows.sample_rows(bench), MOST_SHAPES):
        # Only rows of one shape are merged, so a lone sample gets made-up neighbours of its own.
        made = rows.made_up(bench, "neighbours", 3, rows.sizes_of(bench, given[0])) if synthetic else []
        yield [*made[-1:], *given], False
    if not synthetic:
        return
    sizes, synthesizer = rows.row_sizes(bench), bench.synthesizer("search")
    ordinary = synthesizer.request(sizes)
    if bench.fits(sizes, MORE_ROWS):
        kinds = [Kind.GREATEST, Kind.LEAST, *[Kind.ORDINARY] * MORE_ROWS]
        yield rows.distinct([ordinary, *(synthesizer.request(sizes, kind) for kind in kinds)]), False
    if not bench.subject.may_guess:
        bench.evidence.search_limit = "no value is guessed, since Triton stopped during an earlier search"
        return
    bold = not bench.subject.shared and bench.subject.gpu is False
    if not bold and open_inputs(bench.terms):
        bench.evidence.search_limit = (
            "on a GPU, or on a server that may have clients, no integer is guessed and no number beyond 255"
        )
    for turn, terms in enumerate(widened_terms(bench.terms, bold=bold)):
        synthesizer = Synthesizer(terms, f"guess {turn}")
        yield rows.distinct([ordinary, *(synthesizer.request(sizes, kind) for kind in _KINDS)]), True


async def _pick(bench: ProbeContext, candidates: Sequence[Arrays], wanted: set[str]) -> Pool:
    """The first row that is answered, and rows whose answers differ clearly from its."""
    picked: list[Arrays] = []
    told: set[str] = set()
    first: Arrays = {}
    for row in candidates if candidates[1:] else ():
        if (answer := await _try(bench, row)) is None:
            continue
        if not picked:
            picked, first = [row], answer
            continue
        names = _differing(bench, wanted, first, answer)
        if any(map(bench.is_noisy, names)):  # Noise seldom strikes twice.
            names = _differing(bench, names, first, await _try(bench, row) or {})
        if names - told or (names and len(picked) < ENOUGH):
            picked.append(row)
            told |= names
        if told == wanted and len(picked) >= ENOUGH:
            break
    return Pool(picked, frozenset(told))


async def _try(bench: ProbeContext, row: Arrays) -> Arrays | None:
    try:
        with bench.guessing():
            return (await rows.ask_rows(bench, [row]))[0]
    except GuessFailed as failure:
        if failure.timed_out:
            raise
        return None


def _differing(bench: ProbeContext, names: set[str], one: Arrays, other: Arrays) -> set[str]:
    """The outputs that differ by more than rounding, and by far more than the first rows did."""
    ruler, widest = bench.ruler.strict, bench.evidence.widest
    return {
        name
        for name in names & one.keys() & other.keys()
        if ruler.gap(name, one[name], other[name], Leeway.OTHER_SIZE)
        and separation(one[name], other[name]) > NOISE_MARGIN * widest.get(name, 0.0)
    }
