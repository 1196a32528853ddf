"""The tensors that the server says the model has."""

from dataclasses import replace

from modelpact.api.status import Stage
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import Refusal
from modelpact.contract.signature import compare
from modelpact.probes.bench import Bench, Skip
from modelpact.protocols.server import Malformed, Rejected


async def metadata(bench: Bench) -> str:
    try:
        signature = await bench.server.metadata()
    except Rejected as error:
        raise Skip(f"the server gives no metadata: {error}") from error
    except Malformed as error:
        raise Refusal(codes.MALFORMED_RESPONSE.at(str(error), stage=Stage.METADATA)) from error
    if not (signature.inputs or signature.outputs):
        raise Skip("the server's metadata lists no tensors")
    if config := bench.serving.config:
        optional = {each.name: each.optional for each in config.input}
        inputs = tuple(replace(each, optional=optional.get(each.name)) for each in signature.inputs)
        signature = replace(signature, inputs=inputs)
    bench.noticed += compare(bench.terms, signature, Stage.METADATA)
    return "the server lists the contract's inputs and outputs"
