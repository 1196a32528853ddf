"""One model, from its files to a verdict. The agent and the CLI both come through here."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from modelpact.api.deployment import ModelDeployment
from modelpact.api.report import Report
from modelpact.api.status import Stage, Violation
from modelpact.api.verification import Verification
from modelpact.artifacts.inspection import Inspection
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, LOAD, Finding, admits, judge
from modelpact.contract.inference import infer_terms
from modelpact.contract.recordings import read_recordings
from modelpact.contract.runtimes import SettingsPath
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.contract.terms import Terms
from modelpact.probes.context import DEFAULT_BUDGET, ModelUnderTest, Unbatched
from modelpact.probes.suite import FULL, Suite, run_suite
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, Server
from modelpact.render.pbtxt import batching_of, signature_of
from modelpact.render.review import SPEC, declared_terms, review_spec

CHECKS = (SPEC, ARTIFACT, "Signature", LOAD, *FULL)


@dataclass(frozen=True)
class VerificationInput:
    resource: ModelDeployment
    # None for a server that someone else has loaded.
    inspection: Inspection | None = None
    files: SampleFiles = field(default_factory=lambda: SampleFiles({}, {}))
    gpu: bool | str = False
    budget: int = DEFAULT_BUDGET
    concurrency: int | None = None
    # Whether messages may quote the text of stored samples. Only for a report to the samples' own user.
    quotes_samples: bool = False
    may_guess: bool = True
    # Set by a pool's agent, whose resource has the pod's settings in place of spec.pool.
    pooled: bool = False


@dataclass(frozen=True)
class Loaded:
    server: Server
    inspection: Inspection | None = None
    unbatched: Unbatched | None = None


@dataclass(frozen=True)
class Conclusion:
    report: Report
    # What is being served. None if nothing is.
    terms: Terms | None = None
    answer_shapes: dict[str, list[int]] = field(default_factory=dict)


async def verify_model(
    case: VerificationInput,
    load: Callable[[], Awaitable[Loaded]],
    starting: Callable[[str], None] = lambda _: None,
    suite: Suite = FULL,
) -> Conclusion:
    """Raises Unreachable if the server goes away. A model that is already refused is not loaded."""
    verification = case.resource.spec.verification
    findings = static_checks(case, case.inspection)
    if not admits(judge(findings, verification.waive), verification):
        return Conclusion(cut_short(findings, verification))
    try:
        starting(LOAD)
        loaded = await load()
        subject = await subject_of(case, loaded)
    except ViolationError as refusal:
        report = cut_short([*findings, Finding.failed(LOAD, refusal.violation)], verification)
        return Conclusion(naming_passed_over(report, case.inspection))
    findings = static_checks(case, loaded.inspection, subject.terms)
    if loaded.inspection:
        findings.append(Finding.of(LOAD, (), "Triton loaded the model"))
    outcome = await run_suite(subject, suite, starting)
    report = judge([*findings, *outcome.findings], verification.waive, conclusive=outcome.conclusive)
    return Conclusion(naming_passed_over(report, case.inspection), subject.terms, outcome.answer_shapes)


def naming_passed_over(report: Report, inspection: Inspection | None) -> Report:
    """Add to a report's first error which files were served, and which were not."""
    if inspection is None:
        return report
    return report.replace(violations=inspection.selection.annotate_first_error(report.violations))


async def recheck(case: VerificationInput, loaded: Loaded, suite: Suite) -> Report:
    """Part of the suite, on a model that has been examined."""
    outcome = await run_suite(await subject_of(case, loaded), suite)
    return judge(outcome.findings, case.resource.spec.verification.waive, conclusive=outcome.conclusive)


def refused(resource: ModelDeployment, violation: Violation) -> Report:
    """The report on a model that got no further than this."""
    findings = [review_spec(resource.spec)]
    name = {Stage.SPEC: SPEC, Stage.ARTIFACT: ARTIFACT, Stage.LOAD: LOAD}.get(violation.stage, "Inference")
    if name == SPEC:
        findings = [Finding.of(SPEC, [*findings[0].violations, violation], "")]
    else:
        findings.append(Finding.failed(name, violation))
    return cut_short(findings, resource.spec.verification)


def cut_short(findings: Sequence[Finding], verification: Verification) -> Report:
    reached = {finding.check.name: finding for finding in findings}
    every = [reached.get(name) or Finding.skipped(name, "not reached") for name in CHECKS]
    return judge(every, verification.waive, conclusive=False)


async def subject_of(case: VerificationInput, loaded: Loaded) -> ModelUnderTest:
    spec = case.resource.spec
    pooled = case.pooled or spec.pool is not None
    known = loaded.inspection.served if loaded.inspection else declared_terms(spec)
    terms = known or await stated_terms(loaded.server, case.resource)
    return ModelUnderTest(
        server=loaded.server,
        terms=terms,
        verification=spec.verification,
        examples=read_samples(terms, spec.verification, case.files),
        recordings=read_recordings(terms, spec.verification),
        gpu=case.gpu,
        others=loaded.inspection.called if loaded.inspection else (),
        unbatched=loaded.unbatched,
        budget=case.budget,
        concurrency=case.concurrency,
        # A twin is offered only where the model has no clients. In a pool, the other members have.
        shared=loaded.unbatched is None or pooled,
        gpu_field="spec.pool" if pooled else f"{SettingsPath.of(spec)}.gpu",
        quotes_samples=case.quotes_samples,
        may_guess=case.may_guess,
    )


async def stated_terms(server: Server, resource: ModelDeployment) -> Terms:
    """The contract of a model whose tensors only its server knows."""
    if (config := await server.config()) and config.input and config.output:
        return infer_terms(signature_of(config), resource.spec.batching or batching_of(config))
    try:
        return infer_terms(await server.metadata(), resource.spec.batching)
    except (RequestRejectedError, MalformedReplyError) as error:
        raise ViolationError(
            codes.INVALID_SPEC.at(
                f"spec.contract is left out, and the server does not state the model's tensors: {error}",
                field="spec.contract",
                fix="declare the model's inputs and outputs in spec.contract",
            )
        ) from error


def static_checks(
    case: VerificationInput, inspection: Inspection | None, served: Terms | None = None
) -> list[Finding]:
    spec = case.resource.spec
    terms = (inspection and inspection.terms) or declared_terms(spec) or served
    review = review_spec(spec, terms)
    faults = read_samples(terms, spec.verification, case.files).violations if terms else ()
    review = Finding.of(SPEC, [*review.violations, *faults], review.check.message)
    return [review, *(inspection.findings if inspection else ())]
