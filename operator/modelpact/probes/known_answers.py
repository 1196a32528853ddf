"""Holding a request to an answer that it must get, allowing for noise where an output has some."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from modelpact.contract.arrays import Arrays
from modelpact.contract.attribution import gap_beyond_noise, spread
from modelpact.contract.closeness import Gap, Ruler
from modelpact.probes.comparison import REPEATS
from modelpact.probes.context import ProbeContext

# A noisy output is blamed only after this many answers, since the expected one may be a rare draw.
MOST_REPEATS = 3 * REPEATS


@dataclass(frozen=True)
class Match:
    gaps: dict[str, Gap] = field(default_factory=dict)
    # For the outputs that matched only thanks to their noise: how wide it is.
    noise: dict[str, float] = field(default_factory=dict)
    # The noisy outputs that differ, and whose noise a response cache hides.
    unmeasured: list[str] = field(default_factory=list)


async def match(
    bench: ProbeContext,
    ruler: Ruler,
    expected: Arrays,
    answer: Arrays,
    ask_again: Callable[[], Awaitable[Arrays]],
) -> Match:
    """Compares the outputs that both hold. The request is repeated only while a noisy output differs."""
    draws = {name: [answer[name]] for name in expected if name in answer}

    def gaps() -> dict[str, Gap]:
        found = {name: gap_beyond_noise(ruler, name, expected[name], got) for name, got in draws.items()}
        return {name: gap for name, gap in found.items() if gap}

    differing = gaps()
    noisy = list(filter(bench.is_noisy, differing))
    if bench.serving.cached:
        return Match({name: gap for name, gap in differing.items() if name not in noisy}, unmeasured=noisy)
    for _ in range(MOST_REPEATS // REPEATS):
        if not differing.keys() & noisy:
            break
        for _ in range(REPEATS):
            again = await ask_again()
            for name in again.keys() & noisy:
                draws[name].append(again[name])
        differing = gaps()
    return Match(differing, {name: spread(draws[name]) for name in noisy if name not in differing})
