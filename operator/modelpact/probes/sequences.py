"""A sequence model, called with a start, a middle and an end."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import Refusal
from modelpact.contract.closeness import Leeway
from modelpact.probes.bench import Bench, Skip
from modelpact.protocols.server import Malformed, Rejected, TimedOut

STEPS = 3


async def sequences(bench: Bench) -> str:
    if not bench.serving.sequential:
        raise Skip("the model keeps no sequences")
    if bench.base.synthetic:
        synthesizer = bench.synthesizer("sequences")
        scripts = [[synthesizer.request(bench.base.sizes) for _ in range(STEPS)] for _ in range(2)]
    else:
        scripts = [[example.inputs] * STEPS for example in (bench.subject.examples.usable * 2)[:2]]
    alone = [await _play(bench, script) for script in scripts]
    together = await asyncio.gather(*(_play(bench, script) for script in scripts), return_exceptions=True)
    for answers, concurrent in zip(alone, together, strict=True):
        if isinstance(concurrent, BaseException):
            raise concurrent
        for one, other in zip(answers, concurrent, strict=True) if bench.verification.deterministic else ():
            _compare(bench, one, other)
    return f"two sequences of {STEPS} steps were answered, one after the other and at once"


async def _play(bench: Bench, script: Sequence[Arrays]) -> list[Arrays]:
    sequence, answers = bench.sequence(), []
    for step, inputs in enumerate(script, start=1):
        flags = {"sequence_start": step == 1, "sequence_end": step == len(script)}
        try:
            answers.append(await bench.ask(inputs, f"step {step} of a sequence", parameters=sequence | flags))
        except Refusal:
            with suppress(Rejected, TimedOut, Malformed):  # An open sequence would hold its slot.
                await bench.server.infer(bench.request(inputs, parameters=sequence | {"sequence_end": True}))
            raise
    return answers


def _compare(bench: Bench, alone: Arrays, concurrent: Arrays) -> None:
    for name in bench.comparable(alone, concurrent):
        if gap := bench.ruler.gap(name, alone[name], concurrent[name], Leeway.OTHER_SIZE):
            bench.noticed.append(
                codes.BATCH_CROSSTALK.at(
                    f"a sequence gets a different {name} beside another than alone: {gap.description}",
                    tensor=name,
                    observed=gap.description,
                    fix="keep the model's state by correlation id, and clear it on the start flag",
                )
            )
