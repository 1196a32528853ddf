"""Real inputs, and the answers that they must get."""

import asyncio
from collections import defaultdict
from functools import partial

import numpy as np

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array, Arrays, dtype_of
from modelpact.contract.attribution import NOISE_MARGIN, Attribution
from modelpact.contract.closeness import Leeway, Ruler, separation
from modelpact.contract.samples import Example
from modelpact.probes.context import ProbeContext, Skip, Undecided
from modelpact.probes.known_answers import match

# Of each output, so many known rows are checked for having got each other's answers.
MOST_ATTRIBUTED = 16

# By output and shape: rows' known answers, each with what the row got.
KnownRows = dict[tuple[str, tuple[int, ...]], list[tuple[Array, Array]]]


async def samples(bench: ProbeContext) -> str:
    examples = bench.subject.examples
    absent = f"the files of {', '.join(examples.out_of_reach)} are not at hand"
    if not examples.usable:
        raise Skip(absent if examples.out_of_reach else "there are no samples")
    # A known answer is judged by its own size, whatever made-up inputs gave.
    ruler = Ruler(bench.verification.tolerance, quotes_text=bench.ruler.quotes_text)
    known_rows: KnownRows = defaultdict(list)
    doubts = [
        doubt for example in examples.usable for doubt in await _check(bench, ruler, example, known_rows)
    ]
    for (name, _), pairs in known_rows.items():
        doubts += await asyncio.to_thread(_check_ownership, bench, ruler, name, pairs)
    if examples.out_of_reach:
        raise Undecided(absent)
    if doubts:
        raise Undecided(doubts[0])
    known = sum(bool(example.outputs) for example in examples.usable)
    return f"{len(examples.usable)} answered, {known} against a known answer"


async def _check(bench: ProbeContext, ruler: Ruler, example: Example, known_rows: KnownRows) -> list[str]:
    """Notices mismatches. Returns why a match proves nothing, where it does not."""
    who = f"the sample {example.name}"
    ask = partial(bench.ask, example.inputs, who)
    answer = await ask()
    expected = {name: _like(array, answer.get(name, array)) for name, array in example.outputs.items()}
    outcome, doubts = await match(bench, ruler, expected, answer, ask), []
    for name, array in expected.items():
        if name in outcome.gaps or name not in answer:
            got = outcome.gaps[name].description if name in answer else "nothing"
            bench.noticed.append(
                codes.SAMPLE_MISMATCH.at(f"{who} got {got} in {name}", tensor=name, observed=got)
            )
        elif name in outcome.unmeasured:
            doubts.append(f"{who} got another {name}, and the response cache hides how noisy that is")
        elif _would_pass_blank(ruler, name, array, outcome.noise.get(name, 0.0)):
            doubts.append(f"for {who}, the tolerance or the noise of {name} is as large as the known answer")
        if name not in outcome.noise and name not in outcome.unmeasured:
            _keep_rows(bench, known_rows, name, array, answer)
    return doubts


def _would_pass_blank(ruler: Ruler, name: str, expected: Array, noise: float) -> bool:
    """Whether an answer of zeros, or of no text, would have matched as well."""
    blank = np.full_like(expected, b"" if expected.dtype == object else 0)
    if not ruler.strict.gap(name, expected, blank, Leeway.OTHER_RUN):
        return False
    is_tolerated = not ruler.gap(name, expected, blank, Leeway.OTHER_RUN)
    return is_tolerated or separation(expected, blank) <= NOISE_MARGIN * noise


def _keep_rows(
    bench: ProbeContext, known_rows: KnownRows, name: str, expected: Array, answer: Arrays
) -> None:
    if name not in answer or (answer[name].shape, dtype_of(answer[name])) != (
        expected.shape,
        dtype_of(expected),
    ):
        return
    has_rows = bench.terms.batching and expected.ndim > 1
    for known, got in zip(expected, answer[name], strict=True) if has_rows else [(expected, answer[name])]:
        if len(pairs := known_rows[name, known.shape]) < MOST_ATTRIBUTED:
            pairs.append((known, got))


def _check_ownership(
    bench: ProbeContext, ruler: Ruler, name: str, pairs: list[tuple[Array, Array]]
) -> list[str]:
    """Notices rows that got each other's known answers, which a wide tolerance lets through one by one."""
    attribution = Attribution(name, ruler, [[known] for known, _ in pairs])
    for row, (_, got) in enumerate(pairs):
        attribution.observe(row, got)
    # Each row was answered only once, and a short answer can drift to another's by chance.
    if attribution.has_copies or (attribution.is_mixed_up and not attribution.is_short):
        message = f"rows of the samples get each other's known answers in {name}"
        bench.noticed.append(codes.SAMPLE_MISMATCH.at(message, tensor=name, expected=codes.OWN_ANSWER))
    elif attribution.tells and not attribution.is_recognised:
        return [f"in {name}, the samples' answers are no nearer to their own known answers than to others'"]
    return []


def _like(expected: Array, observed: Array) -> Array:
    """An answer may be written without its axes of size 1, as [0.1, 0.9] for [[0.1, 0.9]]."""
    return (
        expected.reshape(observed.shape) if expected.squeeze().shape == observed.squeeze().shape else expected
    )
