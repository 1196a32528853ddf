"""Work out the EndpointContract that `modelpact init --endpoint` prints, by asking and probing its server."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pydantic import ValidationError

from modelpact.api.endpoint import Depth, EndpointContract, Protocol
from modelpact.api.generation import Feature
from modelpact.api.schema import Json
from modelpact.api.status import Report, Result
from modelpact.artifacts.initial_contract import contract_of
from modelpact.artifacts.initial_spec import spec_of, without_server_defaults
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import summarize_error
from modelpact.contract.validation import violations_in
from modelpact.library import initial_fields
from modelpact.library.endpoint_options import EndpointOptions
from modelpact.library.errors import CannotCheckError, ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.manifests import manifest_of
from modelpact.library.progress import ProgressListener
from modelpact.library.verify import verify_manifest
from modelpact.probes.generation.suite import INFERENCE
from modelpact.protocols import discovery, server
from modelpact.protocols.endpoints import BadAddressError, ExternalServer, connect_external
from modelpact.protocols.openai.context_length import find_context
from modelpact.render.manifest_text import resource_name

_MOST_NAMES_SHOWN = 20


@dataclass(frozen=True)
class InitialEndpoint:
    """An EndpointContract to start from, with the comments to print above its fields."""

    name: str
    spec: Json
    notes: dict[str, str]


def initial_endpoint(
    options: EndpointOptions, name: str | None, tensors: Json, progress: ProgressListener
) -> InitialEndpoint:
    """Work out the resource. `tensors` has the inputs and outputs that were given. Raises ModelpactError."""
    external = options.undeclared_server()
    with _explaining_errors(external):
        external = replace(external, protocol=options.protocol or _protocol_of(external))
        external = replace(external, model=external.model or _only_model(external))
        name = name or resource_name(initial_fields.short_name(external.model))
        endpoint, notes = initial_fields.endpoint_fields(external, name)
        if external.protocol is not Protocol.OPENAI:
            fields = _tensor_fields(external, tensors)
        elif any(tensors.values()):
            raise ModelpactError("the protocol OpenAI has no tensors: leave out --input and --output")
        else:
            everything = {"endpoint": endpoint, "generation": {"features": list(map(str, Feature))}}
            report = _probe(_resource(name, everything), options, progress)
            fields, findings = initial_fields.generation_fields(run_blocking(find_context(external)), report)
            notes |= findings
            for failure in initial_fields.other_failures(report):
                progress.message(f"warning: {failure}")
    spec = {"endpoint": endpoint, **fields}
    _resource(name, spec)
    return InitialEndpoint(name, spec, notes)


def _protocol_of(external: ExternalServer) -> Protocol:
    if protocol := run_blocking(discovery.detect_protocol(external)):
        return protocol
    raise ModelpactError(
        "the server answers neither /v1/models nor /v2, so its protocol is not known. Check the address and "
        f"its path, or give --model-name and --protocol ({', '.join(Protocol)})"
    )


def _only_model(external: ExternalServer) -> str:
    names = run_blocking(discovery.list_models(external))
    if names is None:
        raise ModelpactError("the server does not list its models: say which with --model-name")
    names = sorted(set(names))
    if not names:
        raise CannotCheckError("the server has no model that is ready: load one, and try again")
    if len(names) > 1:
        shown = "".join(f"\n  {external.access.redact(name)[:256]}" for name in names[:_MOST_NAMES_SHOWN])
        more = f"\n  and {len(names) - _MOST_NAMES_SHOWN} more" if len(names) > _MOST_NAMES_SHOWN else ""
        raise ModelpactError(f"the server has {len(names)} models: say which with --model-name{shown}{more}")
    return names[0]


def _tensor_fields(external: ExternalServer, given: Json) -> Json:
    """Return the contract and the batching that the server states, with the tensors that were given."""
    fields = run_blocking(_stated_fields(external)) if external.protocol.has_metadata else {}
    stated = fields.get("contract", {})
    sides = {side: tensors or stated.get(side) for side, tensors in given.items()}
    if not all(sides.values()):
        raise ModelpactError(
            f"the server states no usable tensors for {external.model}. Give each, in order. For example:\n"
            "  --input image:FP32:batch,3,224,224 --output scores:FP32:batch,1000"
        )
    return {"contract": sides} | ({"batching": fields["batching"]} if "batching" in fields else {})


async def _stated_fields(external: ExternalServer) -> Json:
    async with connect_external(external, {}) as client:
        signature, config = await client.metadata(), await client.config()
    # Only a config says whether the first axis is the batch's, and which inputs are optional.
    fields = spec_of(without_server_defaults(config)) if config else {}
    if "contract" not in fields:
        # The user may still give the tensors.
        with suppress(ViolationError, ValidationError):
            fields["contract"] = contract_of(signature).dump_non_default()
    return fields


def _probe(resource: EndpointContract, options: EndpointOptions, progress: ProgressListener) -> Report:
    """Run the light suite, which tries every feature. Raises ModelpactError unless chats are answered."""
    report = verify_manifest(
        manifest_of(resource), None, replace(options, suite=Depth.LIGHT), progress
    ).report
    if any(check.name == INFERENCE and check.result is Result.PASSED for check in report.checks):
        return report
    if report.errors:
        raise ModelpactError.of(report.errors[0])
    why = next(check.message for check in report.checks if check.result is Result.INCONCLUSIVE)
    raise CannotCheckError(why)


def _resource(name: str, spec: Json) -> EndpointContract:
    """Return the resource, or raise ModelpactError if the cluster would refuse it."""
    try:
        resource = EndpointContract.model_validate({"metadata": {"name": name}, "spec": spec})
    except ValidationError as error:
        faults = list(violations_in(error, EndpointContract))
    else:
        if not (faults := list(manifest_of(resource).faults)):
            return resource
    raise ModelpactError(f"no valid resource can be made for this server: {faults[0].message}", faults)


@contextmanager
def _explaining_errors(external: ExternalServer) -> Iterator[None]:
    try:
        yield
    except BadAddressError as error:
        raise ModelpactError(str(error)) from None
    except ViolationError as error:
        raise ModelpactError.of(error.violation) from None
    except (server.UnreachableError, server.RequestRejectedError, server.MalformedReplyError) as error:
        why = summarize_error(external.access.redact(str(error)))
        if isinstance(error, server.GatewayError) and not external.access.headers:
            why += ". If it needs a key, give --header 'Authorization: Bearer KEY'"
        raise CannotCheckError(f"cannot ask the server: {why}") from None
