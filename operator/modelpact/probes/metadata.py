"""The tensors that the server says the model has."""

from dataclasses import replace

from modelpact.api.status import Stage
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.signature import compare
from modelpact.probes.context import ProbeContext, Skip
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError


async def metadata(bench: ProbeContext) -> str:
    try:
        signature = await bench.server.metadata()
    except RequestRejectedError as error:
        raise Skip(f"the server gives no metadata: {error}") from error
    except MalformedReplyError as error:
        raise ViolationError(codes.MALFORMED_RESPONSE.at(str(error), stage=Stage.METADATA)) from error
    if not (signature.inputs or signature.outputs):
        raise Skip("the server's metadata lists no tensors")
    if config := bench.serving.config:
        optional = {each.name: each.optional for each in config.input}
        inputs = tuple(replace(each, optional=optional.get(each.name)) for each in signature.inputs)
        signature = replace(signature, inputs=inputs)
    bench.noticed += compare(bench.terms, signature, Stage.METADATA)
    return "the server lists the contract's inputs and outputs"
