"""One request in every declared encoding."""

from functools import partial

from modelpact.api.contract import Encoding
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array, Arrays, is_text
from modelpact.contract.catalogue import ViolationError
from modelpact.probes.context import ProbeContext, Undecided
from modelpact.probes.known_answers import match
from modelpact.probes.witnesses import require_varying, witnesses

# As JSON, more than this passes Triton's limit on a request; as Python objects, it fills our memory.
MOST_LISTED_ELEMENTS = 3_000_000
_OWN_CAUSES = (codes.INFERENCE_TIMEOUT.name, codes.MALFORMED_RESPONSE.name)


async def encodings(bench: ProbeContext) -> str:
    found = await witnesses(bench)
    untried: dict[Encoding, str] = {}
    for inputs in found.requests:
        untried |= await _in_each_encoding(bench, inputs)
    tried = [encoding for encoding in _promised(bench) if encoding not in untried]
    outcome = f"the same answer as {', '.join(tried)}"
    if untried:
        reasons = ", ".join(f"{encoding} ({why})" for encoding, why in untried.items())
        raise Undecided(f"{f'{outcome}; ' if tried else ''}not tried: {reasons}")
    if tried != [bench.encoding]:
        require_varying(found, outcome)
    return outcome


async def _in_each_encoding(bench: ProbeContext, inputs: Arrays) -> dict[Encoding, str]:
    """Returns why each encoding that was not compared was not."""
    reference, untried = await _ask_as(bench, inputs, bench.encoding), {}
    for encoding in _promised(bench):
        if why := _obstacle(bench, encoding, [*inputs.values(), *reference.values()]):
            untried[encoding] = why
        elif encoding is not bench.encoding:
            ask = partial(_ask_as, bench, inputs, encoding)
            answer = await ask()
            expected = {name: reference[name] for name in bench.comparable(reference, answer)}
            outcome = await match(bench, bench.ruler, expected, answer, ask)
            for name, gap in outcome.gaps.items():
                got = f"as {encoding}, a request got {gap.description} in {name}, against {bench.encoding}"
                bench.noticed.append(codes.ENCODING_MISMATCH.at(got, tensor=name, observed=encoding))
            if outcome.unmeasured:
                untried[encoding] = "the response cache hides how noisy the answers are"
    return untried


async def _ask_as(bench: ProbeContext, inputs: Arrays, encoding: Encoding) -> Arrays:
    ask = partial(bench.ask, inputs, f"a request as {encoding}", encoding)
    try:
        return await ask()
    except ViolationError as refusal:
        if encoding is bench.encoding or refusal.violation.code in _OWN_CAUSES:
            raise
        first = refusal
    # If it works the second time, the model is flaky and the encoding is not to blame.
    try:
        await ask()
    except ViolationError:
        message = f"{first.violation.message}, although it works as {bench.encoding}"
        raise ViolationError(codes.ENCODING_MISMATCH.at(message, observed=encoding)) from first
    raise first


def _promised(bench: ProbeContext) -> list[Encoding]:
    """HTTP is not among a decoupled model's defaults, since Triton never serves one there."""
    by_default = bench.serving.decoupled and not bench.terms.contract.encodings
    return [each for each in bench.terms.encodings if each.is_grpc or not by_default]


def _obstacle(bench: ProbeContext, encoding: Encoding, arrays: list[Array]) -> str | None:
    if encoding not in bench.server.encodings:
        return "this address does not speak it"
    if not encoding.is_binary and sum(array.size for array in arrays) > MOST_LISTED_ELEMENTS:
        return "the tensors are too large to list"
    if encoding is Encoding.HTTP_JSON and not all(map(is_text, arrays)):
        return "the bytes are not UTF-8"
    return None
