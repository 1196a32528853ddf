"""The same request, the same answer."""

from dataclasses import replace

from modelpact.contract import catalogue as codes
from modelpact.contract.closeness import Leeway, distance
from modelpact.probes.bench import Bench, Skip, Undecided

REPEATS = 4


async def repeatability(bench: Bench) -> str:
    bench.require_comparable_answers()
    if bench.serving.cached:
        raise Skip("the response cache would answer in the model's place")
    base, answers = bench.base, []
    others = bench.synthesizer("repeatability") if base.synthetic else None
    for _ in range(REPEATS):
        answers.append(await bench.ask(base.inputs, "a repeated request"))
        if others:  # A model may carry something over from the request before.
            await bench.ask(others.request(base.sizes), "an ordinary request")
    names = bench.comparable(*answers)
    if not names:
        raise Undecided("the answers have no output in common")
    noise = {}
    for name in names:
        gaps = (bench.ruler.gap(name, answers[0][name], each[name], Leeway.OTHER_RUN) for each in answers)
        if gap := next(filter(None, gaps), None):
            message = f"the same request, sent again, got {gap.description} in {name}"
            bench.noticed.append(codes.NONDETERMINISTIC.at(message, tensor=name, observed=gap.description))
        else:
            noise[name] = max(distance(answers[0][name], each[name]) for each in answers)
    if not bench.noticed:
        bench.ruler = replace(bench.ruler, noise=noise)
    return f"{REPEATS} answers to one request agree"
