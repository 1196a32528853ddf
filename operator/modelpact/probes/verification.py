"""Verify one model, from its files to a report.

This module is the only caller of `run_suite`. `verify_model` is a whole verification, and `recheck` runs some
of the probes on a model that has had one.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from modelpact.api.deployment import ModelDeployment
from modelpact.api.report import Report
from modelpact.api.status import Stage, Violation
from modelpact.api.verification import Verification
from modelpact.artifacts.inspection import Inspection
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, LOAD, Finding, admits, judge
from modelpact.contract.inference import contract_required, infer_terms
from modelpact.contract.recordings import read_recordings
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.contract.terms import Terms
from modelpact.probes.context import LoadUnbatched, ModelUnderTest, ProbeOptions
from modelpact.probes.suite import FULL, Suite, run_suite
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, Server
from modelpact.render.pbtxt import batching_of, signature_of
from modelpact.render.review import SPEC, declared_terms, review_spec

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
class Loaded:
    """A model that is ready to be probed, and its inspection as it was loaded, if modelpact loaded it."""

    server: Server
    inspection: Inspection | None = None
    load_unbatched: LoadUnbatched | None = None


@dataclass(frozen=True)
class Conclusion:
    """A verification's report, and what it learned of the served model."""

    report: Report
    # What is being served. None if nothing is.
    terms: Terms | None = None
    # The shape of each output in the first answer.
    answer_shapes: dict[str, list[int]] = field(default_factory=dict)


async def verify_model(
    params: VerificationInput,
    load: Callable[[], Awaitable[Loaded]],
    starting: Callable[[str], None] = lambda _: None,
    suite: Suite = FULL,
) -> Conclusion:
    """Run the static checks, load the model unless they refuse it, and run the suite.

    `starting` is called with each check's name. Raises UnreachableError if the server goes away.
    """
    verification = params.resource.spec.verification
    findings = static_checks(params, params.inspection)
    if not admits(judge(findings, verification.waive), verification):
        return Conclusion(cut_short(findings, verification))
    try:
        starting(LOAD)
        loaded = await load()
        model = await _model_under_test(params, loaded)
    except ViolationError as error:
        report = cut_short([*findings, Finding.failed(LOAD, error.violation)], verification)
        return Conclusion(naming_passed_over(report, params.inspection))
    findings = static_checks(params, loaded.inspection, model.interface)
    if loaded.inspection:
        findings.append(Finding.of(LOAD, (), "Triton loaded the model"))
    result = await run_suite(model, suite, starting)
    report = judge([*findings, *result.findings], verification.waive, conclusive=result.conclusive)
    return Conclusion(naming_passed_over(report, params.inspection), model.interface, result.answer_shapes)


async def recheck(params: VerificationInput, loaded: Loaded, suite: Suite) -> Report:
    """Run some probes on a model that has been verified, with no static checks and no load."""
    result = await run_suite(await _model_under_test(params, loaded), suite)
    return judge(result.findings, params.resource.spec.verification.waive, conclusive=result.conclusive)


def static_checks(
    params: VerificationInput, inspection: Inspection | None, served: Terms | None = None
) -> list[Finding]:
    """Check the spec, the samples and the files. `served` is used where none of them states the tensors."""
    spec = params.resource.spec
    interface = (inspection and inspection.terms) or declared_terms(spec) or served
    review = review_spec(spec, interface)
    faults = read_samples(interface, spec.verification, params.files).violations if interface else ()
    review = Finding.of(SPEC, [*review.violations, *faults], review.check.message)
    return [review, *(inspection.findings if inspection else ())]


def naming_passed_over(report: Report, inspection: Inspection | None) -> Report:
    """Add to a report's first error which files were served, and which were not."""
    if inspection is None:
        return report
    return report.replace(violations=inspection.selection.annotate_first_error(report.violations))


def refused(resource: ModelDeployment, violation: Violation) -> Report:
    """Build the report of a verification that this violation ended."""
    findings = [review_spec(resource.spec)]
    name = {Stage.SPEC: SPEC, Stage.ARTIFACT: ARTIFACT, Stage.LOAD: LOAD}.get(violation.stage, "Inference")
    if name == SPEC:
        findings = [Finding.of(SPEC, [*findings[0].violations, violation], "")]
    else:
        findings.append(Finding.failed(name, violation))
    return cut_short(findings, resource.spec.verification)


def cut_short(findings: Sequence[Finding], verification: Verification) -> Report:
    """Build a report that lists every check, with those that have no finding as skipped."""
    reached = {finding.check.name: finding for finding in findings}
    every = [reached.get(name) or Finding.skipped(name, "not reached") for name in CHECKS]
    return judge(every, verification.waive, conclusive=False)


async def _model_under_test(params: VerificationInput, loaded: Loaded) -> ModelUnderTest:
    spec = params.resource.spec
    known = loaded.inspection.served if loaded.inspection else declared_terms(spec)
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


async def _interface_from_server(server: Server, resource: ModelDeployment) -> Terms:
    """Infer the contract of a model whose tensors only its server knows."""
    if (config := await server.config()) and config.input and config.output:
        return infer_terms(signature_of(config), resource.spec.batching or batching_of(config))
    try:
        return infer_terms(await server.metadata(), resource.spec.batching)
    except (RequestRejectedError, MalformedReplyError) as error:
        message = f"spec.contract is left out, and the server does not state the model's tensors: {error}"
        raise contract_required(message) from error
