"""Verify one model, from its files to a report and the result that a record stores.

This module is the only caller of `run_suite`. `verify_model` is a whole verification, and `recheck` runs some
of the probes on a model that has had one.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from modelpact.agentapi.record import MAX_CONFIG, MAX_RESULT, VerificationResult
from modelpact.api.contract import Contract
from modelpact.api.deployment import ModelDeployment, Spec
from modelpact.api.endpoint import Depth
from modelpact.api.status import DeviceKind, Report, Severity, Stage, Violation
from modelpact.api.verification import Policy, Verification
from modelpact.artifacts.evaluation_file import EvaluationFile
from modelpact.artifacts.inspection import Inspection
from modelpact.artifacts.traits import ModelTraits
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.consistency import check_interface
from modelpact.contract.diagnosis import diagnose
from modelpact.contract.findings import ARTIFACT, LOAD, PACKAGES, Finding, admits, apply_waivers, build_report
from modelpact.contract.inference import contract_required, infer_interface
from modelpact.contract.interface import ModelInterface
from modelpact.contract.quality.figures import MetricFigures
from modelpact.contract.recordings import read_recordings
from modelpact.contract.samples import SampleFiles, read_samples
from modelpact.probes.blame import Blame, Staging
from modelpact.probes.context import LoadUnbatched, ProbeContext, ProbeOptions, ReadMemory
from modelpact.probes.devices import precision_of, served_device
from modelpact.probes.serving import read_serving_config
from modelpact.probes.serving_revision import ServingRevision
from modelpact.probes.suite import FULL, Probe, Suite
from modelpact.probes.suite_run import run_suite
from modelpact.protocols.endpoints import ExternalServer, connect_external
from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, Server
from modelpact.render.pbtxt import batching_of, config_text, signature_of
from modelpact.render.spec_checks import SPEC, check_spec, declared_interface

CHECKS = (SPEC, ARTIFACT, "Signature", LOAD, *FULL)

_HIDDEN_BY_MESH = "ModelMesh passes on only ModelInfer and ModelMetadata, so {} cannot be seen"


@dataclass(frozen=True)
class VerificationInput(ProbeOptions):
    """The resource to verify, and what is known of it before it is loaded."""

    resource: ModelDeployment
    # None for a server that someone else has loaded.
    inspection: Inspection | None = None
    files: SampleFiles = field(default_factory=lambda: SampleFiles({}, {}))
    # Whether the model must be on a GPU. A string says why that cannot be checked here.
    gpu: bool | str = False
    # None for a first revision, and for the serving one itself.
    serving_revision: ServingRevision | None = None
    evaluation_file: EvaluationFile | None = None


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready to be probed, and its inspection as it was loaded, if modelpact loaded it."""

    server: Server
    inspection: Inspection | None = None
    load_unbatched: LoadUnbatched | None = None
    read_memory: ReadMemory | None = None


@dataclass(frozen=True)
class VerificationOutcome:
    """A verification's report, and what it learned of the served model."""

    report: Report
    # What is being served. None if nothing is.
    interface: ModelInterface | None = None
    # The shape of each output in the first answer.
    answer_shapes: dict[str, list[int]] = field(default_factory=dict)
    # Set if a guessed value has poisoned the process. That is no fault of the model, so the report omits it.
    poisoned_by_guess: Violation | None = None
    # Where the server says that the model is. None if it was not loaded.
    device: DeviceKind | None = None
    # For plots, one for each metric of the evaluation. Empty if it did not run to its end.
    metric_figures: Sequence[MetricFigures] = ()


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
        context = await _probe_context(params, loaded)
    except ViolationError as error:
        report = partial_report([*findings, _failed_load(error.violation)], verification)
        return VerificationOutcome(name_unserved_files(report, params.inspection))
    findings = static_checks(params, loaded.inspection, context.interface)
    if loaded.inspection:
        dropped = _dropped_batching(params.resource, loaded.inspection)
        findings.append(Finding.of(LOAD, dropped, "Triton loaded the model"))
    findings += await run_suite(context, suite, starting)
    report = build_report(findings, verification.waive, conclusive=context.has_answered)
    report = name_unserved_files(report.replace(evaluation=context.metric_values or None), params.inspection)
    return VerificationOutcome(
        report,
        context.interface,
        context.answer_shapes,
        context.state.poisoned_by_guess,
        served_device(context.serving),
        context.metric_figures,
    )


async def recheck(params: VerificationInput, loaded: LoadedModel, suite: Suite) -> Report:
    """Run some probes on a model that has been verified, with no static checks and no load."""
    context = await _probe_context(params, loaded)
    findings = await run_suite(context, suite)
    return build_report(findings, context.verification.waive, conclusive=context.has_answered)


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


def _failed_load(violation: Violation) -> Finding:
    """Blame the Load check, or the Packages check if it never came to a load."""
    is_install = violation.code == codes.DEPENDENCY_UNAVAILABLE.name
    return Finding.failed(PACKAGES if is_install else LOAD, violation)


def _dropped_batching(resource: ModelDeployment, inspection: Inspection) -> Iterator[Violation]:
    """Warn of a model that was loaded without its batching, as a waiver of BatchAxisFixed allows."""
    if resource.spec.batching and inspection.served and not inspection.served.batching:
        yield codes.BATCHING_NOT_APPLIED.at(
            "the model is served without batching, since Triton batches none whose file fixes a first axis",
            field="spec.batching",
            fix="export the model with a free first axis on every tensor, or remove spec.batching",
        )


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
        findings.append(_failed_load(violation) if name == LOAD else Finding.failed(name, violation))
    return partial_report(findings, resource.spec.verification)


def partial_report(findings: Sequence[Finding], verification: Verification) -> Report:
    """Build a report that lists every check, with those that have no finding as skipped."""
    reached = {finding.check.name: finding for finding in findings}
    every = [reached.get(name) or Finding.skipped(name, "not reached") for name in CHECKS]
    if PACKAGES in reached:  # Only a model that has to do with packages has this check.
        every.insert(CHECKS.index(LOAD), reached[PACKAGES])
    return build_report(every, verification.waive, conclusive=False)


async def _probe_context(params: VerificationInput, loaded: LoadedModel) -> ProbeContext:
    spec = params.resource.spec
    known = loaded.inspection.served if loaded.inspection else declared_interface(spec)
    interface = known or await interface_from_server(loaded.server, params.resource)
    callees = [*loaded.inspection.called, *loaded.inspection.possible_callees] if loaded.inspection else []
    serving = await read_serving_config(loaded.server, callees)
    # A Triton that modelpact loads has a GPU only if one is asked for. Another server may have one anyway.
    has_gpu = params.gpu is True if params.gpu is True or loaded.inspection else None
    verification = _with_own_samples(spec, loaded.inspection)
    return ProbeContext(
        server=loaded.server,
        serving=serving,
        interface=interface,
        verification=verification,
        options=params,
        samples=read_samples(interface, verification, params.files),
        recordings=read_recordings(interface, spec.verification),
        gpu=params.gpu,
        precision=precision_of(serving, spec, has_gpu),
        traits=ModelTraits(loaded.inspection),
        callees=callees,
        blame=Blame(
            loaded.server, serving, _staging(params, loaded.inspection) if loaded.inspection else None
        ),
        load_unbatched=loaded.load_unbatched,
        read_memory=loaded.read_memory,
        # An unbatched copy is offered only where the model has no clients. In a pool, the other members have.
        shared=loaded.load_unbatched is None or params.pooled or spec.pool is not None,
        serving_revision=params.serving_revision,
        evaluation_file=params.evaluation_file,
        uses_own_samples=verification is not spec.verification,
    )


def _with_own_samples(spec: Spec, inspection: Inspection | None) -> Verification:
    """Use the samples that the model's files offer, if the resource says nothing of the model's input."""
    verification = spec.verification
    own = inspection and inspection.artifact and inspection.artifact.verification
    if not own or spec.contract or verification.samples:
        return verification
    return verification.replace(samples=own.samples, synthetic=verification.synthetic and own.synthetic)


def _staging(params: VerificationInput, inspection: Inspection) -> Staging:
    spec = params.resource.spec
    failure = apply_waivers(codes.INFERENCE_FAILED.at("a request failed"), spec.verification.waive)
    is_tolerated = failure.severity is Severity.WARNING or spec.verification.policy is Policy.WARN
    staged = {*inspection.configs, *inspection.possible_callees}
    return Staging(staged, inspection.unavailable, params.pooled or spec.pool is not None, is_tolerated)


async def interface_from_server(server: Server, resource: ModelDeployment) -> ModelInterface:
    """Infer the contract of a model whose tensors only its server knows."""
    if (config := await server.config()) and config.input and config.output:
        return infer_interface(signature_of(config), resource.spec.batching or batching_of(config))
    try:
        return infer_interface(await server.metadata(), resource.spec.batching)
    except (RequestRejectedError, MalformedReplyError) as error:
        message = f"spec.contract is left out, and the server does not state the model's tensors: {error}"
        raise contract_required(message) from error


def verification_result(
    attempt: str, conclusion: VerificationOutcome, digest: str | None, inspection: Inspection | None = None
) -> VerificationResult:
    """Turn a conclusion into a result, within what the operator can read and store."""
    interface, configs = conclusion.interface, list(inspection.configs.values()) if inspection else []
    whole = VerificationResult(
        attempt=attempt,
        report=conclusion.report,
        digest=digest,
        contract=_without_labels(interface.contract) if interface else None,
        batching=interface.batching if interface else None,
        answer_shapes=conclusion.answer_shapes,
        version=inspection.version if inspection else None,
        sequential=any(config.HasField("sequence_batching") for config in configs) or None,
    )
    if (size := whole.json_size()) <= MAX_RESULT:
        return with_config(whole, config_text(configs[0])) if configs else whole
    violation = codes.INVALID_SPEC.at(
        f"the model's tensors and its report take {size // 1024} KiB, "
        f"and a revision's record has room for {MAX_RESULT // 1024} KiB",
        field="spec.contract",
        fix="give the model fewer tensors, or its tensors and axes shorter names",
    )
    report = build_report([Finding.failed(SPEC, violation)], conclusive=False)
    return VerificationResult(attempt=attempt, report=report, digest=digest)


def with_config(result: VerificationResult, config: str) -> VerificationResult:
    """Add the config's text if there is room. It is only there for people to read."""
    whole = result.replace(config=config)
    return whole if len(config) <= MAX_CONFIG and whole.json_size() <= MAX_RESULT else result


def _without_labels(contract: Contract) -> Contract:
    """Drop the labels, which are in the record's spec already, and may be most of it."""
    return contract.replace(outputs=[tensor.replace(labels=None) for tensor in contract.outputs])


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
