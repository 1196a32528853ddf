"""The Repeatability and Encodings probes: a request gets the same answer again, and in every encoding.

Both send requests on which a difference between two runs would show.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from modelpact.api.contract import Encoding
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array, Arrays, is_text
from modelpact.contract.attribution import NOISE_MARGIN, noise_width
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.images import images_as_base64
from modelpact.contract.noise import state_violation
from modelpact.contract.synthesis import InputKind
from modelpact.contract.tolerance import Comparator, Difference, Rounding, distance, max_difference
from modelpact.probes.comparison import match_answer, repeats
from modelpact.probes.context import GuessFailedError, InconclusiveError, ProbeContext, SkippedError
from modelpact.probes.noise import measure_noise, report_noise
from modelpact.probes.rows import distinct, typical_rows
from modelpact.probes.state import VariedRequests

RUNS = 4
MAX_SAMPLES = 32

# As JSON, more than this passes Triton's limit on a request; as Python objects, it fills our memory.
MAX_LISTED_ELEMENTS = 3_000_000
# These failures keep their own code, whichever encoding met them.
_OWN_CAUSES = (codes.INFERENCE_TIMEOUT.name, codes.MALFORMED_RESPONSE.name)


async def repeatability(context: ProbeContext) -> str:
    """Check that the same request gets the same answer, and measure its noise for the later probes."""
    require_repeatable(context)
    context.state.noisy &= context.state.late_noise
    noise = dict(context.comparator.noise)
    changes = await _repeat(context, context.base.inputs, noise)
    varied = await varied_requests(context)
    for inputs in varied.requests[1:]:
        changes = await _repeat(context, inputs, noise) | changes
    if changes:
        await _report(context, varied, changes)
    if not context.violations:
        context.comparator = replace(context.comparator, noise=noise)
    require_variation(varied, message := f"the first answer to a request and {RUNS} more agree")
    return message


def require_repeatable(context: ProbeContext) -> None:
    """Skip the probe unless a request that is sent again reaches the model, and must get the same answer."""
    if not context.verification.deterministic:
        raise SkippedError("spec.verification.deterministic is false")
    if context.serving.cached:
        raise SkippedError("the response cache would answer in the model's place")


async def _repeat(context: ProbeContext, inputs: Arrays, noise: dict[str, float]) -> dict[str, Violation]:
    """Send one request several times, and return a violation for each output that changes.

    Where the answers agree, widen `noise` to how far they still moved.
    """
    base, answers, changes = context.base, [], {}
    others = context.synthesizer("repeatability") if base.synthetic else None
    for _ in range(RUNS):
        answers.append(await context.send(inputs, "a repeated request"))
        if others:  # A model may carry something over from the request before.
            await context.send(others.request(base.sizes), "an ordinary request")
    if not (names := context.comparable(*answers)):
        raise InconclusiveError("the answers have no output in common")
    first = _first_answer(context) if inputs is base.inputs else {}
    for name in names:
        arrays = [answer[name] for answer in answers]
        if _first_difference(context.comparator.strict, name, arrays):
            context.state.noisy.add(name)
        if diff := _first_difference(context.comparator, name, arrays):
            changes[name] = state_violation(name, diff, "sent again between other requests, a request got")
            continue
        noise[name] = max(noise.get(name, 0.0), *(max_difference(arrays[0], array) for array in arrays))
        comparator = replace(context.comparator, noise=noise)
        if name in first and (diff := _first_difference(comparator, name, [first[name], arrays[0]])):
            changes[name] = state_violation(
                name, diff, "only the first answer differs: sent again, the request got"
            )
    return changes


def _first_answer(context: ProbeContext) -> Arrays:
    """Return the baseline's very first answer. If that had a fault, the baseline holds a later one."""
    inputs, answer = context.first_exchange or ({}, {})
    is_baseline = inputs and not distinct([inputs, context.base.inputs])[1:]
    return answer if is_baseline else context.base.answer


async def _report(context: ProbeContext, varied: VariedRequests, changes: dict[str, Violation]) -> None:
    """Tell noise, which shows with no other request between, from state that one request leaves the next."""
    noises = await measure_noise(context, varied.requests, thorough=True)
    noisy = report_noise(context, noises, changes)
    context.state.noisy |= noisy
    context.violations += (violation for name, violation in changes.items() if name not in noisy)


def _first_difference(comparator: Comparator, name: str, arrays: list[Array]) -> Difference | None:
    diffs = (comparator.compare(name, arrays[0], array, Rounding.OTHER_RUN) for array in arrays[1:])
    return next(filter(None, diffs), None)


async def varied_requests(context: ProbeContext) -> VariedRequests:
    """Choose the ordinary request, and others where its answer may be blank, as a detector's is on noise."""
    if context.state.varied is None:
        context.state.varied = await _find_varied_requests(context)
    return context.state.varied


async def _find_varied_requests(context: ProbeContext) -> VariedRequests:
    base = context.base.inputs
    answers = [await context.send(base, "an ordinary request") for _ in range(repeats(context))]
    constant = {name: [answer[name] for answer in answers] for name in context.comparable(*answers)}
    requests, tried = [base], 0
    for inputs in _other_requests(context):
        if not constant:
            break
        try:
            with context.guessing():  # The probes that try such values report what is wrong with them.
                got = await context.send(inputs, "another request")
        except GuessFailedError as error:
            if error.timed_out:
                break
            continue
        changed = [name for name in constant if name in got and _differs(context, name, constant[name], got)]
        # If the first other request differs already, the ordinary one's answer is not blank.
        if changed and (tried or not context.base.synthetic):
            requests.append(inputs)
        constant = {name: known for name, known in constant.items() if name not in changed}
        tried += 1
    # With one sample and nothing else to send, only a blank answer is suspect.
    return VariedRequests(requests, [name for name in constant if tried or not any(constant[name][0].flat)])


def _other_requests(context: ProbeContext) -> Iterator[Arrays]:
    if context.base.synthetic:
        synthesizer = context.synthesizer("witnesses")  # Another seed would change the requests sent.
        for kind in (InputKind.ORDINARY, InputKind.LARGE, InputKind.SMALL):
            yield synthesizer.request(context.base.sizes, kind)
    samples = (sample.inputs for sample in context.samples.usable)
    yield from islice((inputs for inputs in samples if inputs is not context.base.inputs), MAX_SAMPLES)
    yield from (row for row_set in context.state.searched for row in row_set.rows)
    if context.base.synthetic:
        yield from typical_rows(context)


def _differs(context: ProbeContext, name: str, known: list[Array], answer: Arrays) -> bool:
    diff = context.comparator.strict.compare(name, known[0], answer[name], Rounding.OTHER_RUN)
    return bool(diff) and distance(known[0], answer[name]) >= NOISE_MARGIN * noise_width(known)


def require_variation(varied: VariedRequests, message: str) -> None:
    """Raise InconclusiveError if an output never changed. `message` is what the probe would pass with."""
    if varied.constant:
        raise InconclusiveError(
            f"{message}, but no input was found that changes {', '.join(varied.constant)}, so that proves "
            "little; add a sample that does"
        )


async def encodings(context: ProbeContext) -> str:
    """Check each encoding against the default one, on requests whose answers vary."""
    varied = await varied_requests(context)
    untried: dict[Encoding, str] = {}
    for inputs in varied.requests:
        untried |= await _in_each_encoding(context, inputs)
    tried = [encoding for encoding in _promised_encodings(context) if encoding not in untried]
    outcome = f"the same answer as {', '.join(tried)}"
    if untried:
        reasons = ", ".join(f"{encoding} ({why})" for encoding, why in untried.items())
        raise InconclusiveError(f"{f'{outcome}; ' if tried else ''}not tried: {reasons}")
    if tried != [context.encoding]:
        require_variation(varied, outcome)
    return outcome


async def _in_each_encoding(context: ProbeContext, inputs: Arrays) -> dict[Encoding, str]:
    """Compare the answers to one request. Return, for each encoding that was left out, the reason."""
    reference, untried = await _send_as(context, inputs, context.encoding), {}
    arrays = [*images_as_base64(context.interface, inputs).values(), *reference.values()]
    for encoding in _promised_encodings(context):
        if why := _why_unusable(context, encoding, arrays):
            untried[encoding] = why
        elif encoding is not context.encoding:
            send = partial(_send_as, context, inputs, encoding)
            answer = await send()
            expected = {name: reference[name] for name in context.comparable(reference, answer)}
            outcome = await match_answer(context, context.comparator, expected, answer, send)
            for name, diff in outcome.diffs.items():
                got = f"as {encoding}, a request got {diff.description} in {name}, against {context.encoding}"
                context.violations.append(codes.ENCODING_MISMATCH.at(got, tensor=name, observed=encoding))
            if outcome.unmeasured:
                untried[encoding] = "the response cache hides how noisy the answers are"
    return untried


async def _send_as(context: ProbeContext, inputs: Arrays, encoding: Encoding) -> Arrays:
    """Send a request, and blame the encoding if it fails twice where the default one works."""
    send = partial(context.send, inputs, f"a request as {encoding}", encoding)
    try:
        return await send()
    except ViolationError as error:
        if encoding is context.encoding or error.violation.code in _OWN_CAUSES:
            raise
        first = error
    # If it works the second time, the model is flaky and the encoding is not to blame.
    try:
        await send()
    except ViolationError:
        message = f"{first.violation.message}, although it works as {context.encoding}"
        raise codes.ENCODING_MISMATCH.error(message, observed=encoding) from first
    raise first


def _promised_encodings(context: ProbeContext) -> list[Encoding]:
    """List the contract's encodings. Triton serves no decoupled model over HTTP, so that is no default."""
    by_default = context.serving.decoupled and not context.interface.contract.encodings
    return [encoding for encoding in context.interface.encodings if encoding.is_grpc or not by_default]


def _why_unusable(context: ProbeContext, encoding: Encoding, arrays: list[Array]) -> str | None:
    if encoding not in context.server.encodings:
        return "this address does not speak it"
    if not encoding.is_binary and sum(array.size for array in arrays) > MAX_LISTED_ELEMENTS:
        return "the tensors are too large to list"
    if encoding is Encoding.HTTP_JSON and not all(map(is_text, arrays)):
        return "the bytes are not UTF-8"
    return None
