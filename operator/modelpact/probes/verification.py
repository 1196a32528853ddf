"""Verify one model, from its files to a report.

This module is the only caller of `run_suite`. `verify_model` is a whole verification, and `recheck` runs some
of the probes on a model that has had one.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Report, Stage, Violation
from modelpact.api.verification import Verification
from modelpact.artifacts.inspection import Inspection
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, LOAD, Finding, admits, build_report
from modelpact.contract.inference import contract_required, infer_interface
from modelpact.contract.interface import ModelInterface
from modelpact.contract.recordings import read_recordings
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.probes.context import LoadUnbatched, ModelUnderTest, ProbeOptions
from modelpact.probes.suite import FULL, Suite, run_suite
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, Server
from modelpact.render.pbtxt import batching_of, signature_of
from modelpact.render.spec_checks import SPEC, check_spec, declared_interface

CHECKS = (SPEC, ARTIFACT, "Signature", LOAD, *FULL)


@dataclass(frozen=True)
class VerificationInput(ProbeOptions):
    """The resource to verify, and what is known of it before it is loaded."""

    resource: ModelDeployment
    # None for a server that someone else has loaded.
    inspection: Inspection | None = None
    files: SampleFiles = field(default_factory=lambda: SampleFiles({}, {}))
    # Whether the model must be on a GPU. A string says why that cannot be checked here.
    gpu: bool | str = False


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready to be probed, and its inspection as it was loaded, if modelpact loaded it."""

    server: Server
    inspection: Inspection | None = None
    load_unbatched: LoadUnbatched | None = None


@dataclass(frozen=True)
class VerificationOutcome:
    """A verification's report, and what it learned of the served model."""

    report: Report
    # What is being served. None if nothing is.
    interface: ModelInterface | None = None
    # The shape of each output in the first answer.
    answer_shapes: dict[str, list[int]] = field(default_factory=dict)


async def verify_model(
    params: VerificationInput,
    load: Callable[[], Awaitable[LoadedModel]],
    starting: Callable[[str], None] = lambda _: None,
    suite: Suite = FULL,
) -> VerificationOutcome:
    """Run the static checks, load the model unless they refuse it, and run the suite.

    `starting` is called with each check's name. Raises UnreachableError if the server goes away.
    """
    verification = params.resource.spec.verification
    findings = static_checks(params, params.inspection)
    if not admits(build_report(findings, verification.waive), verification):
        return VerificationOutcome(partial_report(findings, verification))
    try:
        starting(LOAD)
        loaded = await load()
        model = await _model_under_test(params, loaded)
    except ViolationError as error:
        report = partial_report([*findings, Finding.failed(LOAD, error.violation)], verification)
        return VerificationOutcome(name_unserved_files(report, params.inspection))
    findings = static_checks(params, loaded.inspection, model.interface)
    if loaded.inspection:
        findings.append(Finding.of(LOAD, (), "Triton loaded the model"))
    result = await run_suite(model, suite, starting)
    report = build_report([*findings, *result.findings], verification.waive, conclusive=result.conclusive)
    return VerificationOutcome(
        name_unserved_files(report, params.inspection), model.interface, result.answer_shapes
    )


async def recheck(params: VerificationInput, loaded: LoadedModel, suite: Suite) -> Report:
    """Run some probes on a model that has been verified, with no static checks and no load."""
    result = await run_suite(await _model_under_test(params, loaded), suite)
    return build_report(
        result.findings, params.resource.spec.verification.waive, conclusive=result.conclusive
    )


def static_checks(
    params: VerificationInput, inspection: Inspection | None, served: ModelInterface | None = None
) -> list[Finding]:
    """Check the spec, the samples and the files. `served` is used where none of them states the tensors."""
    spec = params.resource.spec
    interface = (inspection and inspection.interface) or declared_interface(spec) or served
    review = check_spec(spec, interface)
    faults = read_samples(interface, spec.verification, params.files).violations if interface else ()
    review = Finding.of(SPEC, [*review.violations, *faults], review.check.message)
    return [review, *(inspection.findings if inspection else ())]


def name_unserved_files(report: Report, inspection: Inspection | None) -> Report:
    """Add to a report's first error which files were served, and which were not."""
    if inspection is None:
        return report
    return report.replace(violations=inspection.selection.annotate_first_error(report.violations))


def refusal_report(resource: ModelDeployment, violation: Violation) -> Report:
    """Build the report of a verification that this violation ended."""
    findings = [check_spec(resource.spec)]
    name = {Stage.SPEC: SPEC, Stage.ARTIFACT: ARTIFACT, Stage.LOAD: LOAD}.get(violation.stage, "Inference")
    if name == SPEC:
        findings = [Finding.of(SPEC, [*findings[0].violations, violation], "")]
    else:
        findings.append(Finding.failed(name, violation))
    return partial_report(findings, resource.spec.verification)


def partial_report(findings: Sequence[Finding], verification: Verification) -> Report:
    """Build a report that lists every check, with those that have no finding as skipped."""
    reached = {finding.check.name: finding for finding in findings}
    every = [reached.get(name) or Finding.skipped(name, "not reached") for name in CHECKS]
    return build_report(every, verification.waive, conclusive=False)


async def _model_under_test(params: VerificationInput, loaded: LoadedModel) -> ModelUnderTest:
    spec = params.resource.spec
    known = loaded.inspection.served if loaded.inspection else declared_interface(spec)
    interface = known or await _interface_from_server(loaded.server, params.resource)
    return ModelUnderTest(
        server=loaded.server,
        interface=interface,
        verification=spec.verification,
        options=params,
        samples=read_samples(interface, spec.verification, params.files),
        recordings=read_recordings(interface, spec.verification),
        gpu=params.gpu,
        callees=loaded.inspection.called if loaded.inspection else (),
        load_unbatched=loaded.load_unbatched,
        # An unbatched copy is offered only where the model has no clients. In a pool, the other members have.
        shared=loaded.load_unbatched is None or params.pooled or spec.pool is not None,
    )


async def _interface_from_server(server: Server, resource: ModelDeployment) -> ModelInterface:
    """Infer the contract of a model whose tensors only its server knows."""
    if (config := await server.config()) and config.input and config.output:
        return infer_interface(signature_of(config), resource.spec.batching or batching_of(config))
    try:
        return infer_interface(await server.metadata(), resource.spec.batching)
    except (RequestRejectedError, MalformedReplyError) as error:
        message = f"spec.contract is left out, and the server does not state the model's tensors: {error}"
        raise contract_required(message) from error
