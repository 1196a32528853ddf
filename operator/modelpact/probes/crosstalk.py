"""Each row of a request stands alone: its answer does not depend on the rows beside it."""

from collections.abc import Sequence
from itertools import islice

from modelpact.contract.arrays import Arrays
from modelpact.contract.closeness import Leeway
from modelpact.probes import rows
from modelpact.probes.comparison import Comparison, compared_outputs, notice_drift, require_proof
from modelpact.probes.context import ProbeContext, Skip
from modelpact.probes.evidence import Pool

# Crosstalk that needs more rows than this to show is not worth every model's time.
LARGEST_BATCH = 1024
# How many more times each batch size is sent, while an answer looks like another row's.
FOLLOW_UPS = 12


async def row_independence(bench: ProbeContext) -> str:
    rows.require_batches(bench)
    if bench.serving.decoupled:
        raise Skip("a decoupled model's responses are not dealt out by row")
    if not compared_outputs(bench, bench.base.answer):
        raise Skip("no output is left to compare, after the violations already found")
    sizes: set[int] = set()
    proven: set[str] = set()
    for pool in rows.pools(bench):
        if pool.rows[1:] and (largest := min(rows.most_rows(bench, pool.rows[0]), LARGEST_BATCH)) > 1:
            with bench.guessing(pool.guessed):
                proven |= await _Batches(bench, pool, await Comparison.of(bench, pool)).run(largest)
            sizes |= {1, 2, min(3, largest), largest}
    require_proof(bench, proven, "a row that got another's")
    return f"rows keep their answers beside other rows, in batches of {', '.join(map(str, sorted(sizes)))}"


class _Batches:
    """Batches of one pool's rows."""

    def __init__(self, bench: ProbeContext, pool: Pool, comparison: Comparison) -> None:
        self._bench, self._rows, self._comparison = bench, pool.rows, comparison

    async def run(self, largest: int) -> set[str]:
        """Returns the outputs in which each row was seen to get its own answer."""
        await self._beside_neighbours()
        await self._across_sizes(largest)
        places = self._comparison.places()
        for _ in range(FOLLOW_UPS):
            if not self._comparison.needs_more:
                break
            for size in sorted({2, largest}):
                await self._ask(list(islice(places, size)))
        await self._comparison.measure_noise_again(lambda row: rows.ask_rows(self._bench, [self._rows[row]]))
        return self._comparison.conclude("row", "in a batch")

    async def _ask(self, places: Sequence[int]) -> list[Arrays]:
        answers = await rows.ask_rows(self._bench, [self._rows[row] for row in places])
        await self._comparison.observe(places, [[answer] for answer in answers])
        return answers

    async def _beside_neighbours(self) -> None:
        """The sharp test: the batch size and the row's place stay the same, so rounding does too."""
        bench, count = self._bench, len(self._rows)
        for place, row in ((0, 0), (1, 0), (0, count - 1)):
            others = [row, *(other for other in range(min(count, 4)) if other != row)]
            answers = [
                (await self._ask([row, other] if place == 0 else [other, row]))[place] for other in others
            ]
            for name in filter(self._comparison.names.__contains__, bench.comparable(*answers)):
                gaps = (
                    bench.ruler.row_gap(name, answers[0][name], answer[name], Leeway.SAME_SHAPE)
                    for answer in answers
                )
                if not bench.is_noisy(name) and (gap := next(filter(None, gaps), None)):
                    message = f"a row gets a different {name} beside another neighbour, at one batch size"
                    notice_drift(bench, name, gap, message)
        # Rows 0 and 1 have been side by side both ways round. An output may tell only other rows apart.
        outputs = [output for output in self._comparison.attributions if output.tells]
        for pair in sorted({output.farthest_pair for output in outputs if not output.are_apart(0, 1)}):
            await self._compare(pair)
            await self._compare(pair[::-1])

    async def _across_sizes(self, largest: int) -> None:
        """Up and then down, which shows what a larger batch leaves behind in a buffer."""
        for shift, size in enumerate([2, largest, min(3, largest), 1]):
            await self._compare([(shift + index) % len(self._rows) for index in range(size)])

    async def _compare(self, places: Sequence[int]) -> None:
        answers, size = await self._ask(places), len(places)
        when = f"in a batch of {size} than alone" if size > 1 else "alone after larger batches than before"
        for name, gap in self._comparison.drift(places, [[answer] for answer in answers]).items():
            notice_drift(self._bench, name, gap, f"a row gets a different {name} {when}")
