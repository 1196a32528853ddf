"""One request in every declared encoding."""

from functools import partial

from modelpact.api.contract import Encoding
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays, is_text
from modelpact.contract.catalogue import Refusal
from modelpact.contract.closeness import Leeway
from modelpact.probes.bench import Bench, Undecided

# As JSON, more than this passes Triton's limit on a request; as Python objects, it fills our memory.
MOST_LISTED_ELEMENTS = 3_000_000
_OWN_CAUSES = (codes.INFERENCE_TIMEOUT.name, codes.MALFORMED_RESPONSE.name)


async def encodings(bench: Bench) -> str:
    reference = await _ask_as(bench, bench.encoding)
    tried, untried = [], []
    for encoding in _promised(bench):
        if why := _obstacle(bench, encoding):
            untried.append(f"{encoding} ({why})")
            continue
        tried.append(encoding)
        answer = reference if encoding is bench.encoding else await _ask_as(bench, encoding)
        if bench.verification.deterministic:
            _compare(bench, encoding, reference, answer)
    outcome = f"{'the same answer' if bench.verification.deterministic else 'answered'} as {', '.join(tried)}"
    if untried:
        raise Undecided(f"{f'{outcome}; ' if tried else ''}not tried: {', '.join(untried)}")
    return outcome


async def _ask_as(bench: Bench, encoding: Encoding) -> Arrays:
    ask = partial(bench.ask, bench.base.inputs, f"a request as {encoding}", encoding)
    try:
        return await ask()
    except Refusal as refusal:
        if encoding is bench.encoding or refusal.violation.code in _OWN_CAUSES:
            raise
        first = refusal
    # If it works the second time, the model is flaky and the encoding is not to blame.
    try:
        await ask()
    except Refusal:
        message = f"{first.violation.message}, although it works as {bench.encoding}"
        raise Refusal(codes.ENCODING_MISMATCH.at(message, observed=encoding)) from first
    raise first


def _promised(bench: Bench) -> list[Encoding]:
    """HTTP is not among a decoupled model's defaults, since Triton never serves one there."""
    by_default = bench.serving.decoupled and not bench.terms.contract.encodings
    return [each for each in bench.terms.encodings if each.is_grpc or not by_default]


def _obstacle(bench: Bench, encoding: Encoding) -> str | None:
    arrays = [*bench.base.inputs.values(), *bench.base.answer.values()]
    if encoding not in bench.server.encodings:
        return "this address does not speak it"
    if not encoding.is_binary and sum(array.size for array in arrays) > MOST_LISTED_ELEMENTS:
        return "the tensors are too large to list"
    if encoding is Encoding.HTTP_JSON and not all(map(is_text, arrays)):
        return "the bytes are not UTF-8"
    return None


def _compare(bench: Bench, encoding: Encoding, reference: Arrays, answer: Arrays) -> None:
    for name in bench.comparable(reference, answer):
        if gap := bench.ruler.gap(name, reference[name], answer[name], Leeway.OTHER_RUN):
            message = f"as {encoding}, a request got {gap.description} in {name}, against {bench.encoding}"
            bench.noticed.append(codes.ENCODING_MISMATCH.at(message, tensor=name, observed=encoding))
