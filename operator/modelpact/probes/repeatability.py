"""The same request, the same answer."""

from dataclasses import replace

from modelpact.contract import catalogue as codes
from modelpact.contract.closeness import Leeway, distance
from modelpact.probes.bench import Bench, Skip, Undecided

REPEATS = 3


async def repeatability(bench: Bench) -> str:
    bench.require_comparable_answers()
    if bench.serving.cached:
        raise Skip("the response cache would answer in the model's place")
    base = bench.base
    answers = [await bench.ask(base.inputs, "a repeated request") for _ in range(REPEATS)]
    names = bench.comparable(base.answer, *answers)
    if not names:
        raise Undecided("the answers have no output in common")
    noise = {}
    for name in names:
        gaps = (bench.ruler.gap(name, base.answer[name], each[name], Leeway.OTHER_RUN) for each in answers)
        if gap := next(filter(None, gaps), None):
            message = f"the same request, sent again, got {gap.description} in {name}"
            bench.noticed.append(codes.NONDETERMINISTIC.at(message, tensor=name, observed=gap.description))
        else:
            noise[name] = max(distance(base.answer[name], each[name]) for each in answers)
    if not bench.noticed:
        bench.ruler = replace(bench.ruler, noise=noise)
    return f"{REPEATS + 1} answers to one request agree"
