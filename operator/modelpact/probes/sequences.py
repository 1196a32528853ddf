"""A sequence model, called with a start, a middle and an end."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.probes import rows
from modelpact.probes.comparison import Comparison, notice_drift, repeats, require_proof
from modelpact.probes.context import GuessFailed, ProbeContext, Skip
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, TimedOut

STEPS = 3
# How often two sequences are played at once, while an answer looks like the other's.
MOST_ROUNDS = 8
MOST_SAMPLES = 8
_FIX = "keep the model's state by correlation id, and clear it on the start flag"
_WHEN = "beside another"

Script = Sequence[Arrays]


async def sequences(bench: ProbeContext) -> str:
    if not bench.serving.sequential:
        raise Skip("the model keeps no sequences")
    proven: set[str] = set()
    for scripts, guessed in _pairs(bench):
        with bench.guessing(guessed):
            proven |= await _apart_and_at_once(bench, scripts)
        bench.evidence.recognised |= proven
        if proven.issuperset(bench.comparable(bench.base.answer)):
            break
    require_proof(bench, proven, "a sequence that got another's")
    return f"two sequences of {STEPS} steps were answered, one after the other and at once"


def _pairs(bench: ProbeContext) -> Iterator[tuple[Sequence[Script], bool]]:
    """Pairs of sequences to play until their answers differ, and whether they hold guessed values."""
    given = [row for shaped in rows.sample_rows(bench) for row in shaped][:MOST_SAMPLES]
    first: Script
    if bench.base.synthetic:
        synthesizer = bench.synthesizer("sequences")
        first, second = ([synthesizer.request(bench.base.sizes) for _ in range(STEPS)] for _ in range(2))
        yield [first, second], False
    else:
        first, given = [given[0]] * STEPS, given[1:] or given
    for pool in bench.evidence.found:
        yield from (([[pool.rows[0]] * STEPS, [row] * STEPS], pool.guessed) for row in pool.rows[1:])
    yield from (([first, [row] * STEPS], False) for row in given)


async def _apart_and_at_once(bench: ProbeContext, scripts: Sequence[Script]) -> set[str]:
    """Returns the outputs in which each sequence was seen to get its own answers."""
    runs = [[await _play(bench, script) for script in scripts] for _ in range(repeats(bench))]
    comparison = await asyncio.to_thread(Comparison, bench, list(zip(*runs, strict=True)))
    fewest = MOST_ROUNDS // 2 if comparison.is_noisy else 1
    for turn in range(MOST_ROUNDS):
        if turn >= fewest and not comparison.needs_more:
            break
        places = [turn % 2, 1 - turn % 2]
        answers = await _play_at_once(bench, [scripts[place] for place in places])
        await comparison.observe(places, answers)
        for name, gap in comparison.drift(places, answers).items():
            notice_drift(bench, name, gap, f"a sequence gets a different {name} {_WHEN} than alone", _FIX)
    await comparison.measure_noise_again(lambda place: _play(bench, scripts[place]))
    recognised = comparison.conclude("sequence", _WHEN, _FIX)
    bench.evidence.unrecognised |= comparison.unrecognised
    return recognised


async def _play_at_once(bench: ProbeContext, scripts: Sequence[Script]) -> list[list[Arrays]]:
    outcomes = await asyncio.gather(*(_play(bench, script) for script in scripts), return_exceptions=True)
    answers = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        answers.append(outcome)
    return answers


async def _play(bench: ProbeContext, script: Script) -> list[Arrays]:
    sequence, answers = bench.sequence(), []
    for step, inputs in enumerate(script, start=1):
        flags = {"sequence_start": step == 1, "sequence_end": step == len(script)}
        try:
            answers.append(await bench.ask(inputs, f"step {step} of a sequence", parameters=sequence | flags))
        except (ViolationError, GuessFailed):
            with suppress(
                RequestRejectedError, TimedOut, MalformedReplyError
            ):  # An open sequence would hold its slot.
                await bench.server.infer(bench.request(inputs, parameters=sequence | {"sequence_end": True}))
            raise
    return answers
