"""The Encodings probe: one request gets the same answer in every declared encoding."""

from functools import partial

from modelpact.api.contract import Encoding
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array, Arrays, is_text
from modelpact.contract.catalogue import ViolationError
from modelpact.probes.context import InconclusiveError, ProbeContext
from modelpact.probes.known_answers import match_answer
from modelpact.probes.repeatability import require_variation, varied_requests

# As JSON, more than this passes Triton's limit on a request; as Python objects, it fills our memory.
MAX_LISTED_ELEMENTS = 3_000_000
# These failures keep their own code, whichever encoding met them.
_OWN_CAUSES = (codes.INFERENCE_TIMEOUT.name, codes.MALFORMED_RESPONSE.name)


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
    for encoding in _promised_encodings(context):
        if why := _why_unusable(context, encoding, [*inputs.values(), *reference.values()]):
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
