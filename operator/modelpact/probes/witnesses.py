"""Requests on which a difference between two runs, or between two encodings, would show."""

from collections.abc import Iterator
from itertools import islice

from modelpact.contract.arrays import Array, Arrays
from modelpact.contract.attribution import NOISE_MARGIN, spread
from modelpact.contract.closeness import Leeway, separation
from modelpact.contract.synthesis import Kind
from modelpact.probes.comparison import repeats
from modelpact.probes.context import GuessFailed, ProbeContext, Undecided
from modelpact.probes.evidence import Witnesses

MOST_SAMPLES = 32


async def witnesses(bench: ProbeContext) -> Witnesses:
    """The ordinary request, and others where its answer may be a blank, as a detector's is on noise."""
    if bench.evidence.witnesses is None:
        bench.evidence.witnesses = await _find(bench)
    return bench.evidence.witnesses


async def _find(bench: ProbeContext) -> Witnesses:
    base = bench.base.inputs
    answers = [await bench.ask(base, "an ordinary request") for _ in range(repeats(bench))]
    constant = {name: [answer[name] for answer in answers] for name in bench.comparable(*answers)}
    requests, tried = [base], 0
    for inputs in _others(bench):
        if not constant:
            break
        try:
            with bench.guessing():  # The probes that try such values report what is wrong with them.
                answer = await bench.ask(inputs, "another request")
        except GuessFailed as failure:
            if failure.timed_out:
                break
            continue
        told = [name for name in constant if name in answer and _differs(bench, name, constant[name], answer)]
        # If the first other request differs already, the ordinary one's answer is no blank.
        if told and (tried or not bench.base.synthetic):
            requests.append(inputs)
        constant = {name: known for name, known in constant.items() if name not in told}
        tried += 1
    # With one sample and nothing else to send, only a blank answer is suspect.
    return Witnesses(requests, [name for name, known in constant.items() if tried or _is_blank(known[0])])


def _others(bench: ProbeContext) -> Iterator[Arrays]:
    if bench.base.synthetic:
        synthesizer = bench.synthesizer("witnesses")
        yield from (
            synthesizer.request(bench.base.sizes, kind) for kind in (Kind.ORDINARY, Kind.LOUD, Kind.QUIET)
        )
    samples = (example.inputs for example in bench.subject.examples.usable)
    yield from islice((inputs for inputs in samples if inputs is not bench.base.inputs), MOST_SAMPLES)
    yield from (row for pool in bench.evidence.found for row in pool.rows)


def _differs(bench: ProbeContext, name: str, known: list[Array], answer: Arrays) -> bool:
    gap = bench.ruler.strict.gap(name, known[0], answer[name], Leeway.OTHER_RUN)
    return bool(gap) and separation(known[0], answer[name]) >= NOISE_MARGIN * spread(known)


def _is_blank(array: Array) -> bool:
    return not any(array.flat)


def require_varying(found: Witnesses, outcome: str) -> None:
    if found.constant:
        raise Undecided(
            f"{outcome}, but no input was found that changes {', '.join(found.constant)}, so that proves "
            "little; add a sample that does"
        )
