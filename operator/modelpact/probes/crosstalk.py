"""Each row stands alone: its answer does not depend on the rows beside it."""

from collections.abc import Sequence
from itertools import cycle, islice

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.closeness import Gap, Leeway
from modelpact.probes import rows
from modelpact.probes.bench import Bench, Skip, Undecided
from modelpact.probes.burst import burst_size, merged, send_burst

# Crosstalk that needs more rows than this to show is not worth every model's time.
LARGEST_BATCH = 1024


async def row_independence(bench: Bench) -> str:
    """Within one request."""
    pools = _pools(bench, "crosstalk")
    sizes = set()
    for pool in pools:
        await _beside_neighbours(bench, pool)
        sizes |= await _across_sizes(bench, pool)
    return f"rows keep their answers beside other rows, in batches of {', '.join(map(str, sorted(sizes)))}"


async def merged_rows(bench: Bench) -> str:
    """Across the requests of different clients."""
    rows.require_batches(bench)
    if not (bench.serving.mergers or (bench.terms.batching and bench.terms.batching.dynamic)):
        raise Skip("requests are not merged")
    pool = _pools(bench, "merged")[0]
    count = burst_size(bench, pool[0])
    if bench.serving.cached and bench.base.synthetic:
        pool = rows.made_up(bench, "merged", 2 * count)
    # A model that splits its own batch can go wrong only where requests differ in size.
    widths = cycle((1, 1, 2) if rows.most_rows(bench, pool[0]) > 2 else (1,))
    places = cycle(range(len(pool)))
    requests = [list(islice(places, width)) for width in islice(widths, count)]
    burst = await send_burst(bench, [[pool[at] for at in request] for request in requests])
    # The cache would only repeat what the burst got, so there a row is sent beside itself.
    copies = 2 if bench.serving.cached else 1
    used = sorted({at for request in requests for at in request})
    alone = {at: (await rows.ask_rows(bench, [pool[at]] * copies))[0] for at in used}
    pairs = [
        (alone[at], answer)
        for request, answers in zip(requests, burst.answers, strict=True)
        for at, answer in zip(request, answers, strict=False)
    ]
    for request, answers in zip(requests, burst.answers, strict=True):
        if len(answers) == 1:
            _misdealt(bench, alone[request[0]], answers[0])
    _compare(bench, pairs, "merged with other requests than alone")
    if not any(map(merged, burst.statistics.values())):
        why = "none was merged" if burst.statistics else "the server does not tell whether any was merged"
        raise Undecided(f"{count} concurrent requests got their own answers, but {why}")
    return f"{count} concurrent requests were merged, and each got its own answer"


def _misdealt(bench: Bench, alone: Arrays, in_burst: Arrays) -> None:
    """A wrong number of rows that shows only among other requests is theirs, and no fault of shape."""
    for name in sorted(alone.keys() - in_burst.keys()):
        effect = codes.SHAPE_MISMATCH.name, name
        kept = [each for each in bench.noticed if (each.code, each.tensor) != effect]
        if kept != bench.noticed:
            bench.noticed = kept
            _notice(bench, name, Gap("another request's number of rows"), "merged with others than alone")


def _pools(bench: Bench, seed: str) -> list[list[Arrays]]:
    rows.require_batches(bench)
    bench.require_comparable_answers()
    if bench.serving.decoupled:
        raise Skip("a decoupled model's responses are not dealt out by row")
    pools = [pool for pool in rows.pools(bench, seed) if pool[1:] and rows.most_rows(bench, pool[0]) > 1]
    if not pools:
        raise Undecided("there are no two distinct rows of one shape to batch; add samples that have them")
    if not _names(bench, bench.base.answer):
        raise Skip("no output is left to compare, after the violations already found")
    return pools


async def _beside_neighbours(bench: Bench, pool: Sequence[Arrays]) -> None:
    """The sharp test: the batch size and the row's place stay the same, so rounding does too."""
    for place, row in ((0, pool[0]), (1, pool[0]), (0, pool[-1])):
        answers = [
            (await rows.ask_rows(bench, [row, other] if place == 0 else [other, row]))[place]
            for other in (row, *(each for each in pool[:4] if each is not row))
        ]
        for name in _names(bench, *answers):
            gaps = (
                rows.row_gap(bench, name, answers[0][name], each[name], Leeway.SAME_SHAPE) for each in answers
            )
            _notice(
                bench, name, next(filter(None, gaps), None), "beside another neighbour, at one batch size"
            )


async def _across_sizes(bench: Bench, pool: Sequence[Arrays]) -> set[int]:
    """Up and then down, which shows what a larger batch leaves behind in a buffer."""
    alone = [(await rows.ask_rows(bench, [row]))[0] for row in pool]
    largest = min(rows.most_rows(bench, pool[0]), LARGEST_BATCH)
    sizes = [2, largest, min(3, largest), 1]
    for shift, size in enumerate(sizes):
        places = [(shift + index) % len(pool) for index in range(size)]
        answers = await rows.ask_rows(bench, [pool[at] for at in places])
        when = f"in a batch of {size} than alone" if size > 1 else "alone after larger batches than before"
        _compare(bench, [(alone[at], answer) for at, answer in zip(places, answers, strict=True)], when)
    return set(sizes)


def _compare(bench: Bench, pairs: Sequence[tuple[Arrays, Arrays]], when: str) -> None:
    for name in _names(bench, *(answer for pair in pairs for answer in pair)):
        gap = rows.gap_between_sizes(bench, name, [(one[name], other[name]) for one, other in pairs])
        _notice(bench, name, gap, when)


def _names(bench: Bench, *answers: Arrays) -> list[str]:
    """An output whose rows are lost differs too, but for that cause."""
    lost = {each.tensor for each in bench.confirmed if each.code == codes.BATCH_ROWS_LOST.name}
    return [name for name in bench.comparable(*answers) if name not in lost]


def _notice(bench: Bench, name: str, gap: Gap | None, when: str) -> None:
    if gap:
        message = f"a row gets a different {name} {when}: {gap.description}"
        bench.noticed.append(
            codes.BATCH_CROSSTALK.at(message, tensor=name, field="spec.batching", observed=gap.description)
        )
