"""Compare an answer with the one that is expected, allowing for noise where an output has some."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from modelpact.contract.arrays import Arrays
from modelpact.contract.attribution import difference_beyond_noise, noise_width
from modelpact.contract.tolerance import Comparator, Difference
from modelpact.probes.comparison import REPEATS
from modelpact.probes.context import ProbeContext

# A noisy output is blamed only after this many answers, since the expected one may be a rare draw.
MAX_REPEATS = 3 * REPEATS


@dataclass(frozen=True)
class Match:
    """How an answer compares with the expected one, by output."""

    diffs: dict[str, Difference]
    # For the outputs that matched only thanks to their noise: how wide it is.
    noise: dict[str, float] = field(default_factory=dict)
    # The noisy outputs that differ, and whose noise a response cache hides.
    unmeasured: list[str] = field(default_factory=list)


async def match_answer(
    context: ProbeContext,
    comparator: Comparator,
    expected: Arrays,
    answer: Arrays,
    send_again: Callable[[], Awaitable[Arrays]],
) -> Match:
    """Compare the outputs that both hold. The request is repeated only while a noisy output differs."""
    draws = {name: [answer[name]] for name in expected if name in answer}

    def diffs() -> dict[str, Difference]:
        found = {
            name: difference_beyond_noise(comparator, name, expected[name], draws[name]) for name in draws
        }
        return {name: diff for name, diff in found.items() if diff}

    differing = diffs()
    noisy = list(filter(context.is_noisy, differing))
    if context.serving.cached:
        return Match({name: diff for name, diff in differing.items() if name not in noisy}, unmeasured=noisy)
    for _ in range(MAX_REPEATS // REPEATS):
        if not differing.keys() & noisy:
            break
        for _ in range(REPEATS):
            again = await send_again()
            for name in again.keys() & noisy:
                draws[name].append(again[name])
        differing = diffs()
    return Match(differing, {name: noise_width(draws[name]) for name in noisy if name not in differing})
