"""The answers that rows get together, held against those that they get alone."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import cycle, islice

import numpy as np

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays, dtype_of
from modelpact.contract.attribution import Attribution
from modelpact.contract.closeness import Gap, Leeway
from modelpact.probes import rows
from modelpact.probes.context import ProbeContext, Undecided
from modelpact.probes.evidence import Pool

# How often a request is repeated to measure an output's noise, and how many more follow before a verdict.
REPEATS, CONTROLS = 8, 96
# Rounding can tip a near tie, so whole numbers must differ widely, and in more than one row, to count.
_TIPPED_SHARE = 0.05
_DEAL_FIX = (
    "make the model return answers in the order of the requests and of their rows, or turn batching off; "
    "no tolerance or waiver applies to this"
)

# What one row got: an answer, or for a sequence, one for each step.
Steps = Sequence[Arrays]


def repeats(bench: ProbeContext) -> int:
    return REPEATS if any(bench.is_noisy(tensor.name) for tensor in bench.terms.outputs) else 1


async def answers_alone(bench: ProbeContext, pool: Pool, *, sent_before: bool = False) -> list[list[Arrays]]:
    """Each row's answers: one, or several if an output is noisy. They are kept for the next probe."""
    if pool.alone is not None:
        return pool.alone
    wanted, most = repeats(bench), rows.most_rows_to_compare(bench, pool.rows[0])
    if wanted > 1 and not bench.fits(rows.sizes_of(bench, pool.rows[0]), wanted * len(pool.rows) // 2):
        raise Undecided("the answers that would show the model's noise would not fit in memory here")
    sizes = [1] * wanted
    if bench.serving.cached and (wanted > 1 or sent_before):
        # The cache would only repeat an earlier answer, so a row is sent beside copies of itself.
        sizes = [2, 3, 4] if wanted > 1 else [2]
        if most < max(sizes):
            raise Undecided("the response cache would answer in the model's place")
    alone: list[list[Arrays]] = [[] for _ in pool.rows]
    for size in sizes:  # In turns, so that an output that follows the clock does not seem to follow the row.
        for answers, row in zip(alone, pool.rows, strict=True):
            answers += await rows.ask_rows(bench, [row] * size)
    pool.alone = [answers[:wanted] for answers in alone]
    return pool.alone


class Comparison:
    """The evidence on one pool of rows, for each output."""

    def __init__(
        self, bench: ProbeContext, alone: Sequence[Sequence[Steps]], outputs: frozenset[str] | None = None
    ) -> None:
        self._bench, self._alone = bench, alone
        names = compared_outputs(bench, *(answer for runs in alone for steps in runs for answer in steps))
        self.names = [name for name in names if outputs is None or name in outputs]
        self._steps = [
            (step, self._attribution(name, step)) for name in self.names for step in range(len(alone[0][0]))
        ]
        self.attributions = [attribution for _, attribution in self._steps]
        self.observed = 0
        self._random = np.random.default_rng(len(alone))

    @classmethod
    async def of(cls, bench: ProbeContext, pool: Pool, *, sent_before: bool = False) -> "Comparison":
        alone = await answers_alone(bench, pool, sent_before=sent_before)
        steps = [[[answer] for answer in answers] for answers in alone]
        return await asyncio.to_thread(cls, bench, steps, pool.outputs)

    def _attribution(self, name: str, step: int) -> Attribution:
        count = None if self._bench.is_noisy(name) else 1
        answers = [[steps[step][name] for steps in runs[:count]] for runs in self._alone]
        return Attribution(name, self._bench.ruler, answers)

    def places(self) -> Iterator[int]:
        """Rows without end, in a seeded order in which each distinct answer is equally common."""
        groups: dict[int, list[int]] = {}
        for row in range(len(self._alone)):
            alike = (first for first in groups if not self._are_apart(first, row))
            groups.setdefault(next(alike, row), []).append(row)
        members = [cycle(self._random.permutation(group).tolist()) for group in groups.values()]
        while True:
            for group in self._random.permutation(len(members) * (2 if len(members) < 4 else 1)):
                yield next(members[group % len(members)])

    def _are_apart(self, one: int, other: int) -> bool:
        return any(attribution.are_apart(one, other) for attribution in self.attributions)

    async def observe(self, places: Sequence[int], answers: Sequence[Steps]) -> None:
        """Takes in what these rows got together."""

        def measure() -> None:
            for row, steps in zip(places, answers, strict=True):
                for step, attribution in self._steps:
                    if attribution.name in steps[step]:
                        attribution.observe(row, steps[step][attribution.name])

        await asyncio.to_thread(measure)
        self.observed += len(places)

    def drift(self, places: Sequence[int], answers: Sequence[Steps]) -> dict[str, Gap]:
        """By steady output: how these answers differ from those alone, beyond the tolerance."""
        found: dict[str, Gap] = {}
        for step, attribution in self._steps:
            name, ruler = attribution.name, self._bench.ruler
            pairs = [
                (self._alone[row][0][step][name], steps[step][name])
                for row, steps in zip(places, answers, strict=True)
                if name in steps[step] and not attribution.is_noisy
            ]
            gaps = [gap for pair in pairs if (gap := ruler.row_gap(name, *pair, Leeway.OTHER_SIZE))]
            if gaps and not dtype_of(pairs[0][0]).is_float and not self._bench.serving.sequential:
                share = sum(gap.share for gap in gaps) / len(pairs)
                gaps = gaps if len(gaps) > 1 and share > _TIPPED_SHARE else []
            if gaps:
                found.setdefault(name, gaps[0])
        return found

    @property
    def is_noisy(self) -> bool:
        return any(output.is_noisy for output in self.attributions)

    @property
    def needs_more(self) -> bool:
        """Whether an answer looks like another row's, and there is not yet enough evidence to say."""
        return any(output.is_doubtful and not output.is_mixed_up for output in self.attributions)

    async def measure_noise_again(self, ask: Callable[[int], Awaitable[Steps]]) -> None:
        """Before a noisy output is blamed, its rows go alone again: the noise may be rare, or have grown."""
        noisy = [(step, output) for step, output in self._steps if output.is_noisy]
        suspect = any(output.is_doubtful or output.noisy_gap for _, output in noisy)
        if suspect and not self._bench.serving.cached:
            for row in islice(cycle(range(len(self._alone))), CONTROLS):
                steps = await ask(row)
                for step, output in noisy:
                    if output.name in steps[step]:
                        output.control(row, steps[step][output.name])

    def conclude(self, who: str, when: str, fix: str | None = None) -> set[str]:
        """Notices mix-ups, and drift beyond the noise. Returns the outputs whose answers were recognised."""
        widest = self._bench.evidence.widest
        for output in self.attributions:
            name = output.name
            widest[name] = max(widest.get(name, 0.0), output.noise, float(output.between.max()))
            if output.is_mixed_up:
                self._bench.noticed.append(mixup(name, f"{when}, a {who} gets another {who}'s {name}", fix))
            elif gap := output.noisy_gap:
                message = f"a {who} gets a different {name} {when} than alone, beyond its noise"
                notice_drift(self._bench, name, gap, message, fix)
        return {output.name for output in self.attributions if output.is_recognised}

    @property
    def unrecognised(self) -> set[str]:
        """The outputs whose answers differ alone, but together were not plainly their rows' own."""
        return {output.name for output in self.attributions if output.tells and not output.is_recognised}


def compared_outputs(bench: ProbeContext, *answers: Arrays) -> list[str]:
    """An output that is refused for losing rows differs too, but for that cause."""
    lost = {error.tensor for error in bench.errors if error.code == codes.BATCH_ROWS_LOST.name}
    return [name for name in bench.comparable(*answers) if name not in lost]


def mixup(name: str, message: str, fix: str | None = None) -> Violation:
    return codes.BATCH_CROSSTALK.at(
        message,
        tensor=name,
        field="spec.batching",
        expected=codes.OWN_ANSWER,
        observed="another request's answer",
        fix=fix or _DEAL_FIX,
    )


def notice_drift(bench: ProbeContext, name: str, gap: Gap, message: str, fix: str | None = None) -> None:
    if any((known.code, known.tensor) == (codes.BATCH_ROWS_LOST.name, name) for known in bench.confirmed):
        return  # It is the effect of that fault.
    bench.noticed.append(
        codes.BATCH_CROSSTALK.at(
            f"{message}: {gap.description}",
            tensor=name,
            field="spec.batching",
            observed=gap.description,
            fix=fix,
        )
    )


def require_proof(bench: ProbeContext, proven: set[str], fault: str) -> None:
    """Raises Undecided unless the fault would have shown in every output, and asks for a search for rows."""
    if unproven := [tensor.name for tensor in bench.terms.outputs if tensor.name not in proven]:
        bench.evidence.wanted.update(unproven)
        raise Undecided(
            f"no two rows were found whose answers differ clearly in {', '.join(unproven)}, so {fault} "
            "would not show; add samples whose answers differ"
        )
