"""The probes at the edges of the contract: sizes, values, absent inputs and text that is not ASCII."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from modelpact.api.contract import BATCH, DType
from modelpact.api.status import Severity
from modelpact.contract import catalogue as codes
from modelpact.contract import sizing, trial_sizes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.noise import state_violation
from modelpact.contract.synthesis import InputKind, stated_ends
from modelpact.contract.values import choices_of, is_free_text, is_image, text_lengths
from modelpact.probes.choices import send_listed_values
from modelpact.probes.context import InconclusiveError, ProbeContext, SkippedError
from modelpact.probes.noise import rounding_between_runs
from modelpact.protocols.server import ReplyTooLargeError

# Past this many inputs, they are varied only all together.
MAX_VARIED_ALONE = 8


async def dimensions(context: ProbeContext) -> str:
    """Check that the model answers at the bounds of each free axis."""
    await _count_rows_again(context)
    cases = sizing.extreme_sizes(context.interface, context.base.sizes)
    if not cases:
        raise SkippedError("the contract bounds no axis of an input")
    synthesizer = context.synthesizer("dimensions")
    tried, too_large = [], []
    for sizes in cases:
        sizes = sizes | {BATCH: 1} if context.serving.sequential and context.interface.batching else sizes
        try:
            if not context.fits(sizes):
                raise ReplyTooLargeError
            await context.send(synthesizer.request(sizes), f"a request with {sizing.describe(sizes)}")
            tried.append(sizes)
        except ReplyTooLargeError:
            too_large.append(sizes)
    if not too_large:
        return f"answered at {_describe_all(tried)}"
    untried = f"{_describe_all(too_large)} would not fit in memory here"
    if tried:
        raise InconclusiveError(f"answered at {_describe_all(tried)}, but {untried}")
    raise SkippedError(untried)


async def _count_rows_again(context: ProbeContext) -> None:
    """After a wrong shape, double a batch that has no bound, to see whether the answer's rows follow it."""
    interface, base = context.interface, context.base.sizes
    if codes.SHAPE_MISMATCH.tensors_in(context.errors) and BATCH in trial_sizes.open_axes(interface):
        sizes = trial_sizes.resized(interface, base, {BATCH: 2 * base[BATCH]})
        if sizes and context.fits(sizes):
            with suppress(ViolationError):
                await context.send(context.synthesizer("rows").request(sizes), f"a batch of {sizes[BATCH]}")


async def values(context: ProbeContext) -> str:
    """Check that the model answers for each value that an input lists, and at the ends of each range."""
    ends = {tensor.name: stated_ends(tensor) for tensor in context.interface.inputs if stated_ends(tensor)}
    if not any(map(choices_of, context.interface.inputs)):
        if not ends:
            raise SkippedError("the contract gives no input a range, and lists no values")
        return await _ends_of_ranges(context, ends)
    listed, is_complete = await send_listed_values(context)
    message = f"{listed}; {await _ends_of_ranges(context, ends)}" if ends else listed
    if not is_complete:
        raise InconclusiveError(message)
    return message


async def _ends_of_ranges(context: ProbeContext, ends: Mapping[str, list[InputKind]]) -> str:
    sizes, synthesizer = context.base.sizes, context.synthesizer("values")
    for kinds in _corners(ends):
        await context.send(synthesizer.request(sizes, kinds), f"a request with {_describe_ends(kinds)}")
    # A sum may overflow only when it is long and its terms are large. A size that failed would fail again.
    largest = sizing.largest_row(context.interface, sizes)
    failed = any(violation.severity is Severity.ERROR for violation in context.confirmed)
    if largest != sizes and context.fits(largest) and not failed:
        kinds = {name: ends[name][-1] for name in ends}
        what = f"a request with {sizing.describe(largest)} and {_describe_ends(kinds)}"
        await context.send(synthesizer.request(largest, kinds), what)
    answered = f"answered at the ends of the range of {', '.join(ends)}"
    inputs = context.interface.inputs
    indices = [tensor.name for tensor in inputs if tensor.name in ends and tensor.dtype.is_integer]
    if indices and context.serving.ignores_bad_indices:
        raise InconclusiveError(
            f"{answered}, but on a GPU ONNX Runtime looks up zeros for an index that is out of range; to "
            f"check the range of {', '.join(indices)}, run `modelpact verify` on the CPU"
        )
    return answered


def _corners(ends: Mapping[str, list[InputKind]]) -> list[dict[str, InputKind]]:
    """List each input at an end alone, all at the same end, and each at its least against the rest."""
    least, greatest = (
        {name: kind for name in ends if kind in ends[name]} for kind in (InputKind.LEAST, InputKind.GREATEST)
    )
    corners: list[dict[str, InputKind]] = [
        {name: side[name] for name in names}
        for side in (least, greatest)
        for names in _alone_and_together([*side])
    ]
    corners += (greatest | {name: InputKind.LEAST} for name in least if len(least) <= MAX_VARIED_ALONE)
    return [corner for at, corner in enumerate(corners) if corner not in corners[:at]]


def _describe_ends(kinds: Mapping[str, InputKind]) -> str:
    return ", and ".join(
        f"{' and '.join(name for name in kinds if kinds[name] is end)} at the {end.name.lower()} allowed"
        for end in dict.fromkeys(kinds.values())
    )


async def optional_inputs(context: ProbeContext) -> str:
    """Check that the model answers without its optional inputs, and does not use an earlier request's."""
    optional = [tensor.name for tensor in context.interface.inputs if tensor.optional]
    if not optional:
        raise SkippedError("no input is optional")
    tried = set()
    for names in _alone_and_together(optional):
        if inputs := _without(context, names):
            await context.send(inputs, what := f"a request without {' and '.join(names)}")
            if context.base.synthetic:
                await _check_nothing_is_kept(context, inputs, what)
            tried.update(names)
    if not tried:
        raise SkippedError("without its one input, a request would be empty")
    return f"answered without {', '.join(sorted(tried))}"


async def _check_nothing_is_kept(context: ProbeContext, inputs: Arrays, what: str) -> None:
    """Send a request that lacks some inputs after each of two that have them, with different values."""
    synthesizer, answers = context.synthesizer("kept"), []
    for _ in range(2):
        await context.send(synthesizer.request(context.base.sizes), "an ordinary request")
        answers.append(await context.send(inputs, what))
    (first, second), rounding = answers, rounding_between_runs(context)
    for name in (name for name in context.comparable(first, second) if not context.is_noisy(name)):
        if diff := context.comparator.compare(name, first[name], second[name], rounding):
            context.violations.append(state_violation(name, diff, f"after another request, {what} got"))


def _without(context: ProbeContext, names: list[str]) -> Arrays:
    """Leave inputs out of the ordinary request. A sum loses a term that only they had, as with a cache."""
    base, interface = context.base, context.interface
    inputs = {name: array for name, array in base.inputs.items() if name not in names}
    sent = sizing.sizes_of(interface, inputs)
    terms = (term for terms in interface.request_sums.values() for term in terms if isinstance(term, str))
    if absent := {term: 0 for term in terms if term not in sent}:
        shorter = context.synthesizer("optional").request(base.sizes | absent)
        return {name: shorter[name] for name in inputs}
    return inputs


async def text(context: ProbeContext) -> str:
    """Check that a model with BYTES inputs answers text that is not ASCII."""
    texts = [tensor for tensor in context.interface.inputs if tensor.dtype is DType.BYTES]
    names = [tensor.name for tensor in texts if is_free_text(tensor) and text_lengths(tensor)[1] != 0]
    if texts and all(map(is_image, texts)):
        raise SkippedError("the BYTES inputs hold images")
    if not names:
        raise SkippedError("no input takes any text but what it lists" if texts else "no input is BYTES")
    kinds = dict.fromkeys(names, InputKind.NON_ASCII)
    inputs = context.synthesizer("text").request(context.base.sizes, kinds)
    await context.send(inputs, "a request with text that is not ASCII")
    return "answered text that is not ASCII"


def _alone_and_together(names: list[str]) -> list[list[str]]:
    alone = [[name] for name in names] if 1 < len(names) <= MAX_VARIED_ALONE else []
    return [*alone, names] if names else []


def _describe_all(cases: Iterable[sizing.Sizes]) -> str:
    return "; ".join(map(sizing.describe, cases))
