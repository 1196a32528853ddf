"""Verify a model on a server that someone else runs, for the operator and for the CLI."""

from collections.abc import Callable
from dataclasses import replace

from modelpact.api.endpoint import Depth
from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.consistency import check_interface
from modelpact.contract.diagnosis import diagnose
from modelpact.contract.interface import ModelInterface
from modelpact.probes.suite import FULL, Probe
from modelpact.probes.verification import LoadedModel, VerificationInput, VerificationOutcome, verify_model
from modelpact.protocols.external import ExternalServer, connect_external
from modelpact.protocols.server import Server
from modelpact.render.pbtxt import batching_of

_HIDDEN_BY_MESH = "ModelMesh passes on only ModelInfer and ModelMetadata, so {} cannot be seen"


async def verify_external(
    params: VerificationInput,
    external: ExternalServer,
    depth: Depth,
    starting: Callable[[str], None] = lambda _: None,
    *,
    any_batching: bool = False,
) -> VerificationOutcome:
    """Run the checks that the server and `depth` allow. Raises UnreachableError.

    With `any_batching`, a resource that states no batching takes the server's.
    """
    contract = params.resource.spec.contract
    outputs = {tensor.name: tensor for tensor in contract.outputs} if contract else {}
    suite = {name: _skip_if_unsuitable(probe, external, depth) for name, probe in FULL.items()}
    async with connect_external(external, outputs) as server:
        if external.behind_mesh:
            params = replace(params, gpu=_HIDDEN_BY_MESH.format("the device"))
        if any_batching and not params.resource.spec.batching:
            params, probe = await _with_served_batching(params, server), suite["ServedConfig"]
            suite["ServedConfig"] = replace(probe, skip=probe.skip or "the resource promises no batching")

        async def load() -> LoadedModel:
            return LoadedModel(server)

        outcome = await verify_model(params, load, starting, suite)
    violations = list(map(_with_likely_cause, outcome.report.violations))
    return replace(outcome, report=outcome.report.replace(violations=violations))


def _skip_if_unsuitable(probe: Probe, external: ExternalServer, depth: Depth) -> Probe:
    if depth is Depth.LIGHT and not probe.light:
        return replace(probe, skip="only the full suite runs this, and the server may carry live traffic")
    if external.behind_mesh and probe.triton_only:
        return replace(probe, skip=_HIDDEN_BY_MESH.format(probe.triton_only))
    return probe


async def _with_served_batching(params: VerificationInput, server: Server) -> VerificationInput:
    """Put the server's batching into the resource. It is no fault, but it can still lose or mix rows."""
    spec, config = params.resource.spec, await server.config()
    batching = batching_of(config) if config else None
    faults = check_interface(ModelInterface.of(spec.contract, batching)) if spec.contract else ()
    if any(fault.severity is Severity.ERROR for fault in faults):
        return params
    return replace(params, resource=params.resource.replace(spec=spec.replace(batching=batching)))


def _with_likely_cause(violation: Violation) -> Violation:
    """Explain an InferenceFailed from its text, which with no file is the only sign of an old runtime."""
    guess = diagnose(violation.observed or "") if violation.code == codes.INFERENCE_FAILED.name else None
    if guess and guess.code == violation.code and guess.fix != codes.INFERENCE_FAILED.fix:
        return violation.with_message(guess.message).replace(fix=guess.fix)
    return violation
