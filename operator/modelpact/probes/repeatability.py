"""The same request, the same answer."""

from dataclasses import replace

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.closeness import Leeway, Ruler, distance
from modelpact.probes.context import ProbeContext, Skip, Undecided
from modelpact.probes.witnesses import require_varying, witnesses

REPEATS = 4


async def repeatability(bench: ProbeContext) -> str:
    if not bench.verification.deterministic:
        raise Skip("spec.verification.deterministic is false")
    if bench.serving.cached:
        raise Skip("the response cache would answer in the model's place")
    bench.evidence.unsteady = set()
    noise = await _repeat(bench, bench.base.inputs)
    found = await witnesses(bench)
    for inputs in found.requests[1:]:
        more = await _repeat(bench, inputs)
        noise |= {name: max(reach, noise.get(name, 0.0)) for name, reach in more.items()}
    if not bench.noticed:
        bench.ruler = replace(bench.ruler, noise=noise)
    require_varying(found, outcome := f"{REPEATS} answers to one request agree")
    return outcome


async def _repeat(bench: ProbeContext, inputs: Arrays) -> dict[str, float]:
    """Returns, for each output whose answers agree, how far they moved all the same."""
    base, answers = bench.base, []
    others = bench.synthesizer("repeatability") if base.synthetic else None
    for _ in range(REPEATS):
        answers.append(await bench.ask(inputs, "a repeated request"))
        if others:  # A model may carry something over from the request before.
            await bench.ask(others.request(base.sizes), "an ordinary request")
    names = bench.comparable(*answers)
    if not names:
        raise Undecided("the answers have no output in common")
    noise = {}
    for name in names:
        if _first_gap(bench.ruler.strict, name, answers):
            bench.evidence.unsteady.add(name)
        if gap := _first_gap(bench.ruler, name, answers):
            message = f"the same request, sent again, got {gap} in {name}"
            bench.noticed.append(codes.NONDETERMINISTIC.at(message, tensor=name, observed=gap))
        else:
            noise[name] = max(distance(answers[0][name], answer[name]) for answer in answers)
    return noise


def _first_gap(ruler: Ruler, name: str, answers: list[Arrays]) -> str | None:
    gaps = (ruler.gap(name, answers[0][name], answer[name], Leeway.OTHER_RUN) for answer in answers[1:])
    return next((gap.description for gap in gaps if gap), None)
