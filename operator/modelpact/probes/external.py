"""The suite, on a server that someone else runs. The operator and the CLI both come through here."""

from collections.abc import Callable
from dataclasses import replace

from modelpact.api.endpoint import Depth
from modelpact.api.report import Report
from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.consistency import check_terms
from modelpact.contract.diagnosis import diagnose
from modelpact.contract.terms import Terms
from modelpact.probes.context import Probe, ProbeContext, Skip
from modelpact.probes.suite import FULL, LIGHT, Suite
from modelpact.probes.verification import Conclusion, Loaded, VerificationInput, verify_model
from modelpact.protocols.external import ExternalServer, connect_external
from modelpact.protocols.server import Server
from modelpact.render.pbtxt import batching_of

_MESH = "ModelMesh passes on only ModelInfer and ModelMetadata, so {} cannot be seen"
# These cost the model no more than a request apiece.
_GENTLE = (*LIGHT, "ServedConfig", "Clients")


async def verify_external(
    case: VerificationInput,
    target: ExternalServer,
    depth: Depth,
    starting: Callable[[str], None] = lambda _: None,
    *,
    any_batching: bool = False,
) -> Conclusion:
    """With `any_batching`, a resource that states none takes the server's. Raises Unreachable."""
    contract = case.resource.spec.contract
    async with connect_external(
        target, {each.name: each for each in contract.outputs} if contract else {}
    ) as server:
        skipped = _out_of_sight(target) | _spared(depth)
        if target.behind_mesh:
            case = replace(case, gpu=_MESH.format("the device"))
        if any_batching and not case.resource.spec.batching:
            case = await _with_served_batching(case, server)
            skipped.setdefault("ServedConfig", "the resource promises no batching")

        async def present() -> Loaded:
            return Loaded(server)

        suite: Suite = {name: _skipping(skipped[name]) if name in skipped else FULL[name] for name in FULL}
        conclusion = await verify_model(case, present, starting, suite)
    return replace(conclusion, report=_with_likely_causes(conclusion.report))


def _out_of_sight(target: ExternalServer) -> dict[str, str]:
    unseen = {"ServedConfig": "the served config", "DynamicBatching": "whether requests are merged"}
    return {name: _MESH.format(what) for name, what in unseen.items() if target.behind_mesh}


def _spared(depth: Depth) -> dict[str, str]:
    why = "only the full suite runs this, and the server may carry live traffic"
    return {name: why for name in FULL if depth is Depth.LIGHT and name not in _GENTLE}


def _skipping(why: str) -> Probe:
    async def probe(_: ProbeContext) -> str:
        raise Skip(why)

    return probe


async def _with_served_batching(case: VerificationInput, server: Server) -> VerificationInput:
    """Batching that nobody promised is no fault, but it can still lose or mix rows, so it is probed."""
    spec, config = case.resource.spec, await server.config()
    batching = batching_of(config) if config else None
    faults = check_terms(Terms.of(spec.contract, batching)) if spec.contract else ()
    if any(each.severity is Severity.ERROR for each in faults):
        return case
    return replace(case, resource=case.resource.replace(spec=spec.replace(batching=batching)))


def _with_likely_causes(report: Report) -> Report:
    """With no file to inspect, an error's text is the only sign of a runtime that is too old."""

    def explained(violation: Violation) -> Violation:
        guess = diagnose(violation.observed or "") if violation.code == codes.INFERENCE_FAILED.name else None
        if guess and guess.code == violation.code and guess.fix != codes.INFERENCE_FAILED.fix:
            return violation.reworded(guess.message).replace(fix=guess.fix)
        return violation

    return report.replace(violations=list(map(explained, report.violations)))
