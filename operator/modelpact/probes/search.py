"""The search for rows whose answers differ, and the violation for a merging model where none is found."""

from collections.abc import Iterator, Sequence
from itertools import islice

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.attribution import NOISE_MARGIN
from modelpact.contract.synthesis import InputKind, Synthesizer, unbounded_inputs, widened_interfaces
from modelpact.contract.tolerance import Rounding, distance
from modelpact.probes import rows
from modelpact.probes.context import GuessFailedError, ProbeContext
from modelpact.probes.state import RowSet

# How many rows are generated within the contract's ranges, and the kinds of those in each wider range.
MORE_ROWS = 24
_KINDS = (InputKind.LARGE, *[InputKind.ORDINARY] * 3)
MAX_SHAPES = 32
# A set takes this many rows, and more only for an output that they leave alike.
ENOUGH = 4


async def search_rows(context: ProbeContext) -> list[RowSet]:
    """Find rows that vary the unproven outputs. Raises GuessFailedError if the model hangs and stays busy."""
    wanted = context.state.unproven.intersection(context.comparable())
    found = []
    for candidates, guessed in _candidates(context):
        if not wanted:
            break
        try:
            picked, outputs = await _pick(context, candidates, wanted)
        except GuessFailedError:
            with context.guessing():
                await context.send(context.base.inputs, "an ordinary request after one that timed out")
            break
        if outputs:
            found.append(RowSet(picked, frozenset(outputs), guessed=guessed))
            wanted -= outputs
    return found


def _candidates(context: ProbeContext) -> Iterator[tuple[Sequence[Arrays], bool]]:
    """Yield lists of rows of one shape, likeliest and safest first, and whether their values are guessed."""
    synthetic, state = context.base.synthetic, context.state
    for given in islice(rows.sample_rows(context), MAX_SHAPES):
        # Only rows of one shape are merged, so a lone sample gets synthetic neighbours of its own.
        sizes = rows.sizes_of(context, given[0])
        neighbours = rows.synthetic_rows(context, "neighbours", 3, sizes) if synthetic else []
        yield [*neighbours[-1:], *given], False
    if not synthetic:
        return
    sizes, synthesizer = rows.row_sizes(context), context.synthesizer("search")
    ordinary = synthesizer.request(sizes)
    if context.fits(sizes, MORE_ROWS):
        kinds = [InputKind.GREATEST, InputKind.LEAST, *[InputKind.ORDINARY] * MORE_ROWS]
        yield rows.distinct([ordinary, *(synthesizer.request(sizes, kind) for kind in kinds)]), False
    if not context.model.options.may_guess:
        state.search_limit = "no value is guessed, since Triton stopped during an earlier search"
        return
    risky = not context.model.shared and context.model.gpu is False
    if not risky and unbounded_inputs(context.interface):
        state.search_limit = (
            "on a GPU, or on a server that may have clients, no integer is guessed and no number beyond 255"
        )
    for turn, interface in enumerate(widened_interfaces(context.interface, risky=risky)):
        synthesizer = Synthesizer(interface, f"guess {turn}")
        yield rows.distinct([ordinary, *(synthesizer.request(sizes, kind) for kind in _KINDS)]), True


async def _pick(
    context: ProbeContext, candidates: Sequence[Arrays], wanted: set[str]
) -> tuple[list[Arrays], set[str]]:
    """Pick the first row that is answered, and rows whose answers differ from its. Also return where."""
    picked: list[Arrays] = []
    varied: set[str] = set()
    first: Arrays = {}
    for row in candidates if candidates[1:] else ():
        if (answer := await _try_row(context, row)) is None:
            continue
        if not picked:
            picked, first = [row], answer
            continue
        names = _differing(context, wanted, first, answer)
        if any(map(context.is_noisy, names)):  # Noise seldom makes such a difference twice.
            names = _differing(context, names, first, await _try_row(context, row) or {})
        if names - varied or (names and len(picked) < ENOUGH):
            picked.append(row)
            varied |= names
        if varied == wanted and len(picked) >= ENOUGH:
            break
    return picked, varied


async def _try_row(context: ProbeContext, row: Arrays) -> Arrays | None:
    try:
        with context.guessing():
            return (await rows.send_rows(context, [row]))[0]
    except GuessFailedError as error:
        if error.timed_out:
            raise
        return None


def _differing(context: ProbeContext, names: set[str], one: Arrays, other: Arrays) -> set[str]:
    """Find the outputs that differ by more than rounding, and by far more than the first rows did."""
    return {
        name
        for name in names & one.keys() & other.keys()
        if context.comparator.strict.compare(name, one[name], other[name], Rounding.OTHER_SIZE)
        and distance(one[name], other[name]) > NOISE_MARGIN * context.state.widest.get(name, 0.0)
    }


def unproven_batching(context: ProbeContext, check_message: str) -> Iterator[Violation]:
    """Yield BatchingUnproven for each output in which no merged request was seen to get its own answer.

    `check_message` is that of the check of concurrent requests.
    """
    state = context.state
    for name in (name for name in context.interface.output_names if name not in state.recognised):
        severity = Severity.ERROR
        if name in state.unrecognised:
            why = f"merged answers in {name} are too far from those alone to tell whose they are"
        elif name in codes.BATCH_CROSSTALK.tensors_in(context.confirmed):
            continue  # Its answers depend on nothing but their neighbours, and that has been reported.
        elif name in state.unproven:
            beyond = " by more than its noise" if context.is_noisy(name) else ""
            limit = f" ({state.search_limit})" if state.search_limit else ""
            why = f"no two rows were found whose {name} differs{beyond}{limit}"
            # It may well be a constant, and another output shows that responses reach the right requests.
            severity = Severity.WARNING if state.recognised else Severity.ERROR
        else:
            why = f"{name} could not be compared ({check_message})"
        yield codes.BATCHING_UNPROVEN.at(
            f"requests are merged, and {why}, so a client that got another's {name} would go unnoticed",
            tensor=name,
            field="spec.batching.dynamic",
            fix="; or ".join(_ways_to_prove(context, name)),
            severity=severity,
        )


def _ways_to_prove(context: ProbeContext, name: str) -> Iterator[str]:
    if not context.base.synthetic:
        yield f"add samples of one shape that get different answers in {name}"
    else:
        yield f"add a sample whose {name} differs from that of synthetic input, such as one with a detection"
        if names := [tensor.name for tensor in unbounded_inputs(context.interface)]:
            yield f"declare the values that {', '.join(names)} may take"
    if context.serving.merges_sequences:
        yield "set the model's batch limit to 1"
    elif members := [member for member in context.serving.all_mergers if member]:
        yield f"remove dynamic_batching from the config of {', '.join(members)}"
    else:
        yield "remove spec.batching.dynamic, and dynamic_batching if the model has its own config"
    yield "waive BatchingUnproven"
