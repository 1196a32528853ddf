"""The edges of what the contract promises: sizes, values, absent inputs and foreign text."""

from collections.abc import Iterable, Mapping

from modelpact.api.contract import BATCH
from modelpact.api.dtypes import DType
from modelpact.api.status import Severity
from modelpact.contract import sizing
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.synthesis import Kind, stated_ends
from modelpact.probes.context import ProbeContext, Skip, Undecided
from modelpact.protocols.server import ReplyTooLargeError

# Past this many inputs, they are varied only all together.
MOST_VARIED_ALONE = 8


async def dimensions(bench: ProbeContext) -> str:
    cases = sizing.extreme_sizes(bench.terms, bench.base.sizes)
    if not cases and not _has_open_batch(bench):
        raise Skip("the contract bounds no axis of an input")
    synthesizer = bench.synthesizer("dimensions")
    tried, too_large = [], []
    for sizes in cases:
        sizes = sizes | {"batch": 1} if bench.serving.sequential and bench.terms.batching else sizes
        try:
            if not bench.fits(sizes):
                raise ReplyTooLargeError
            await bench.ask(synthesizer.request(sizes), f"a request with {sizing.describe(sizes)}")
            tried.append(sizes)
        except ReplyTooLargeError:
            too_large.append(sizes)
    if not too_large:
        more = [await _more_rows(bench)] if _has_open_batch(bench) else []
        return f"answered at {_listed(tried + more)}"
    untried = f"{_listed(too_large)} would not fit in memory here"
    raise Undecided(f"answered at {_listed(tried)}, but {untried}") if tried else Skip(untried)


def _has_open_batch(bench: ProbeContext) -> bool:
    return BATCH in bench.base.sizes and bench.terms.extremes(BATCH)[1] is None


async def _more_rows(bench: ProbeContext) -> sizing.Sizes:
    """With no bound, no size is promised and the model may refuse one. An answer must still conform."""
    sizes = bench.base.sizes | {BATCH: 2 * bench.base.sizes[BATCH]}
    if not bench.fits(sizes) or sizing.within_cap(bench.terms, sizes) != sizes:
        raise Undecided(f"batch has no upper bound, and {sizing.describe(sizes)} is too large to try")
    try:
        await bench.ask(bench.synthesizer("rows").request(sizes), f"a request with {sizing.describe(sizes)}")
    except ViolationError as refusal:
        raise Undecided(f"batch has no upper bound, and {refusal.violation.message}") from refusal
    return sizes


async def values(bench: ProbeContext) -> str:
    ends = {tensor.name: stated_ends(tensor) for tensor in bench.terms.inputs if stated_ends(tensor)}
    if not ends:
        raise Skip("the contract gives no input a range")
    sizes, synthesizer = bench.base.sizes, bench.synthesizer("values")
    for kinds in _corners(ends):
        await bench.ask(synthesizer.request(sizes, kinds), f"a request with {_at_ends(kinds)}")
    # A sum may overflow only when it is long and its terms are large. A size that failed would fail again.
    largest = sizing.largest_row(bench.terms, sizes)
    failed = any(each.severity is Severity.ERROR for each in bench.confirmed)
    if largest != sizes and bench.fits(largest) and not failed:
        kinds = {name: ends[name][-1] for name in ends}
        what = f"a request with {sizing.describe(largest)} and {_at_ends(kinds)}"
        await bench.ask(synthesizer.request(largest, kinds), what)
    return f"answered at the ends of the range of {', '.join(ends)}"


def _corners(ends: Mapping[str, list[Kind]]) -> list[dict[str, Kind]]:
    """Each input at an end alone, all at the same end, and each at its least against the rest."""
    least, greatest = (
        {name: kind for name in ends if kind in ends[name]} for kind in (Kind.LEAST, Kind.GREATEST)
    )
    corners: list[dict[str, Kind]] = [
        {name: side[name] for name in names}
        for side in (least, greatest)
        for names in _alone_and_together([*side])
    ]
    corners += (greatest | {name: Kind.LEAST} for name in least if len(least) <= MOST_VARIED_ALONE)
    return [each for at, each in enumerate(corners) if each not in corners[:at]]


def _at_ends(kinds: Mapping[str, Kind]) -> str:
    return ", and ".join(
        f"{' and '.join(name for name in kinds if kinds[name] is end)} at the {end.name.lower()} allowed"
        for end in dict.fromkeys(kinds.values())
    )


async def optional_inputs(bench: ProbeContext) -> str:
    optional = [tensor.name for tensor in bench.terms.inputs if tensor.optional]
    if not optional:
        raise Skip("no input is optional")
    tried = set()
    for names in _alone_and_together(optional):
        if inputs := {name: array for name, array in bench.base.inputs.items() if name not in names}:
            await bench.ask(inputs, f"a request without {' and '.join(names)}")
            tried.update(names)
    if not tried:
        raise Skip("without its one input, a request would be empty")
    return f"answered without {', '.join(sorted(tried))}"


async def text(bench: ProbeContext) -> str:
    names = [tensor.name for tensor in bench.terms.inputs if tensor.dtype is DType.BYTES]
    if not names:
        raise Skip("no input is BYTES")
    inputs = bench.synthesizer("text").request(bench.base.sizes, dict.fromkeys(names, Kind.FOREIGN))
    await bench.ask(inputs, "a request with text that is not ASCII")
    return "answered text that is not ASCII"


def _alone_and_together(names: list[str]) -> list[list[str]]:
    alone = [[name] for name in names] if 1 < len(names) <= MOST_VARIED_ALONE else []
    return [*alone, names] if names else []


def _listed(cases: Iterable[sizing.Sizes]) -> str:
    return "; ".join(map(sizing.describe, cases))
