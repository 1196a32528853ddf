"""Running the suite on one resource, on a local Triton or against a running server."""

from dataclasses import replace
from pathlib import Path

from modelpact.api.deployment import Spec
from modelpact.api.endpoint import Depth
from modelpact.api.status import Report, Result, Verdict
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, LOAD, SAMPLES, Finding, is_fatal, replace_check
from modelpact.contract.samples import SampleFiles
from modelpact.library.baseline import Baseline
from modelpact.library.devices import LocalDevice
from modelpact.library.endpoint_options import EndpointOptions
from modelpact.library.errors import CannotCheckError, ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.images import image_error
from modelpact.library.local_server import LocalServer, formats_of
from modelpact.library.manifests import Manifest
from modelpact.library.membership import check_membership
from modelpact.library.model_files import (
    fetch_and_inspect,
    get_evaluation_file,
    read_sample_files,
    scratch_folder,
)
from modelpact.library.progress import SILENT, ProgressListener
from modelpact.library.references import check_references
from modelpact.library.verification_run import VerificationRun
from modelpact.library.verify_generation import unchecked_report, verify_chat_server
from modelpact.probes import verification
from modelpact.probes.verification import VerificationOutcome
from modelpact.render.spec_checks import check_spec
from modelpact.sandbox.host import SandboxError
from modelpact.storage.fetching import StorageUnavailableError
from modelpact.storage.pvc import ONLY_IN_CLUSTER


def verify_manifest(
    manifest: Manifest,
    model: Path | None,
    options: EndpointOptions,
    progress: ProgressListener = SILENT,
    baseline: Path | str | None = None,
    data: Path | None = None,
) -> VerificationOutcome:
    """Verify a resource.

    `model` and `data` take the place of its addresses, and `baseline` of its serving revision.
    Raises ModelpactError for bad options, and for a baseline that cannot be fetched or loaded.
    """
    if manifest.faults:
        return VerificationOutcome(manifest.with_file_warnings(manifest.fault_report()))
    if options.uses_openai(manifest):
        if model or data or baseline:
            raise ModelpactError("--model, --data and --baseline do not go with the protocol OpenAI")
        outcome = VerificationOutcome(verify_chat_server(manifest, options, progress))
    elif manifest.sample_faults():
        spec = manifest.deployment().spec
        outcome = VerificationOutcome(verification.partial_report([check_spec(spec)], spec.verification))
    else:
        outcome = _verify(manifest, model, options, progress, baseline, data)
        outcome = replace(outcome, report=_with_samples_not_run(manifest, outcome.report))
    return replace(outcome, report=_with_other_objects(manifest, outcome.report))


def error_outcome(manifest: Manifest, error: ModelpactError) -> VerificationOutcome:
    """Turn what `verify_manifest` raised into a report, so that the other resources can still be verified."""
    if manifest.is_openai:
        report = unchecked_report(manifest, str(error))
    else:
        report = _not_checked(manifest.deployment().spec, LOAD, str(error)).report
    return VerificationOutcome(_with_other_objects(manifest, report))


def _not_checked(spec: Spec, check: str, why: str) -> VerificationOutcome:
    """Return the outcome of a run that could not get past a check."""
    findings = [check_spec(spec), Finding.inconclusive(check, why)]
    return VerificationOutcome(verification.partial_report(findings, spec.verification))


def _with_other_objects(manifest: Manifest, report: Report) -> Report:
    """Add the checks of the resource against the objects that were read with it, and the file's warnings."""
    for finding in (*check_references(manifest), *check_membership(manifest.deployment(), manifest.index)):
        report = replace_check(report, finding.check.name, finding, manifest.waivers)
    return manifest.with_file_warnings(report)


def _with_samples_not_run(manifest: Manifest, report: Report) -> Report:
    """Make a Pass Inconclusive if a sample's ConfigMap is not among the files."""
    given, samples = manifest.config_map_samples(), manifest.deployment().spec.verification.samples
    absent = [
        f"{sample.name} (the ConfigMap {sample.config_map_ref.name})"
        for sample in samples
        if sample.config_map_ref and sample.name not in given
    ]
    if not absent:
        return report
    why = f"not run: {', '.join(absent)}. Give the ConfigMap too, in this file or in another"
    not_run = Finding.inconclusive(SAMPLES, why).check
    checks = [
        not_run if check.name == SAMPLES and check.result is not Result.FAILED else check
        for check in report.checks
    ]
    verdict = Verdict.INCONCLUSIVE if report.verdict is Verdict.PASS else report.verdict
    return report.replace(verdict=verdict, checks=checks)


def _verify(
    manifest: Manifest,
    model: Path | None,
    options: EndpointOptions,
    progress: ProgressListener,
    baseline_source: Path | str | None,
    data: Path | None,
) -> VerificationOutcome:
    resource, server = manifest.deployment(), options.server(manifest)
    is_light = bool(server) and options.depth(manifest) is Depth.LIGHT
    if data and not resource.spec.verification.evaluation:
        raise ModelpactError(f"{data} would not be read, since spec.verification.evaluation is not set")
    if baseline_source and is_light:
        raise ModelpactError("the light suite compares no answers with a baseline: add --suite full")
    spec, review = resource.spec, check_spec(resource.spec)
    if any(map(is_fatal, review.violations)):
        return VerificationOutcome(verification.partial_report([review], spec.verification))
    device = LocalDevice() if server else LocalDevice.choose(manifest)
    with scratch_folder() as scratch:
        try:
            needs_files = model or not server
            configured = device.configured(resource)
            inspection = fetch_and_inspect(configured, model, scratch, progress) if needs_files else None
            beside = read_sample_files(manifest, inspection, scratch, fetch=model is None)
            rows = None if is_light else get_evaluation_file(spec, data, model, inspection, scratch, progress)
        except ViolationError as error:
            if ONLY_IN_CLUSTER in (fault := error.violation).message:
                return _not_checked(spec, ARTIFACT, f"{fault.message}. Fix: {fault.fix}")
            return VerificationOutcome(verification.refusal_report(resource, fault))
        except StorageUnavailableError as error:
            return _not_checked(spec, ARTIFACT, str(error))
        if not server and (unsuitable := image_error(manifest, inspection)):
            return VerificationOutcome(verification.refusal_report(resource, unsuitable))
        device = device.for_formats(formats_of(inspection) if inspection else ())
        files = SampleFiles(beside, manifest.config_map_samples())
        gpu = _needs_remote_gpu(spec) if server else device.expectation
        baseline = Baseline.prepare(manifest, baseline_source, scratch, progress) if baseline_source else None
        serving = baseline.revision if baseline else None
        if not baseline and (evaluation := spec.verification.evaluation) and evaluation.asks_serving_revision:
            progress.message(
                "No --baseline is given, so maxRegression and metrics with no target are skipped"
            )
        case = verification.VerificationInput(
            resource, inspection, files, gpu, serving, rows, quotes_samples=True
        )
        run = VerificationRun(manifest, case, progress)
        try:
            if server:
                outcome = run_blocking(run.on_server(server, options.depth(manifest)))
            else:
                assert inspection
                local = LocalServer(manifest, device, scratch / "repository", progress)
                outcome = run.on_local_triton(local, inspection)
        except (CannotCheckError, SandboxError) as error:
            findings = [*verification.static_checks(case, inspection), Finding.inconclusive(LOAD, str(error))]
            return VerificationOutcome(verification.partial_report(findings, spec.verification))
        return replace(outcome, report=baseline.with_compatibility(case, outcome)) if baseline else outcome


def _needs_remote_gpu(spec: Spec) -> bool | str:
    """Return whether a running server must have the model on a GPU, or why that cannot be checked."""
    return "the pool decides the device" if spec.pool else bool(spec.triton and spec.triton.has_gpu)
