"""Running the suite on one resource, on a local Triton or against a running server."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from modelpact.api.deployment import Spec
from modelpact.api.endpoint import Depth
from modelpact.api.pods import Pod
from modelpact.api.report import Report
from modelpact.artifacts.fetching import Outage
from modelpact.artifacts.inspection import Inspection
from modelpact.artifacts.repository import with_copies_for_python
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import gist
from modelpact.contract.findings import ARTIFACT, LOAD, Finding, is_fatal
from modelpact.contract.samples import SampleFiles
from modelpact.formats.table import SPECS, format_by_backend
from modelpact.library.endpoint import EndpointOptions
from modelpact.library.errors import CannotCheckError, ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.manifests import Manifest
from modelpact.library.model_files import fetch_and_inspect, read_sample_files, scratch_folder
from modelpact.library.progress import SILENT, ProgressListener
from modelpact.probes.external import verify_external
from modelpact.probes.loading import Loader, on_cpu
from modelpact.probes.verification import (
    Loaded,
    VerificationInput,
    cut_short,
    naming_passed_over,
    refused,
    static_checks,
    verify_model,
)
from modelpact.protocols.control import Control
from modelpact.protocols.endpoints import BadAddressError, connect
from modelpact.protocols.external import ExternalServer
from modelpact.protocols.server import MalformedReplyError, UnreachableError
from modelpact.render.pbtxt import ENSEMBLE, backend_of
from modelpact.render.pod import triton_flags
from modelpact.render.review import review_spec
from modelpact.sandbox.environment import resolve_pod_variables
from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.triton import installation, local_triton

LOCAL_BACKENDS = (*(spec.backend for spec in SPECS if spec.runs_locally), ENSEMBLE)
# One crash may be chance. The operator allows as many.
ATTEMPTS = 2


def verify_manifest(
    manifest: Manifest, model: Path | None, options: EndpointOptions, progress: ProgressListener = SILENT
) -> Report:
    """Verify a resource. `model` takes the place of its address. Raises ModelpactError for bad options."""
    report = manifest.fault_report() if manifest.faults else _verify(manifest, model, options, progress)
    return manifest.with_file_warnings(report)


def _verify(
    manifest: Manifest, model: Path | None, options: EndpointOptions, progress: ProgressListener
) -> Report:
    resource, server = manifest.deployment(), options.server(manifest)
    spec, review = resource.spec, review_spec(resource.spec)
    if any(map(is_fatal, review.violations)):
        return cut_short([review], spec.verification)
    with scratch_folder() as scratch:
        try:
            needs_files = model or not server
            inspection = fetch_and_inspect(resource, model, scratch, progress) if needs_files else None
            beside = read_sample_files(manifest, inspection, scratch, fetch=model is None)
        except ViolationError as error:
            return refused(resource, error.violation)
        except Outage as error:
            return cut_short([review, Finding.inconclusive(ARTIFACT, str(error))], spec.verification)
        files, gpu = SampleFiles(beside, manifest.config_map_samples()), _needs_gpu(spec, is_local=not server)
        inputs = VerificationInput(resource, inspection, files, gpu, quotes_samples=True)
        try:
            if server:
                return run_blocking(_on_server(inputs, server, options.depth(manifest), manifest, progress))
            assert inspection
            pod_owner = spec.triton or ((pool := manifest.index.pool_of(resource)) and pool.spec)
            pod = pod_owner.pod if pod_owner else Pod()
            return _on_local_triton(inputs, inspection, scratch / "repository", pod, progress)
        except (CannotCheckError, SandboxError) as error:
            findings = [*static_checks(inputs, inspection), Finding.inconclusive(LOAD, str(error))]
            return cut_short(findings, spec.verification)


def _needs_gpu(spec: Spec, *, is_local: bool) -> bool | str:
    """Return whether the model must be on a GPU, or why that cannot be checked here."""
    if spec.pool:
        return "the pool decides the device"
    wants_gpu = bool(spec.triton and spec.triton.has_gpu)
    return "this run is on the CPU; the cluster checks the GPU" if wants_gpu and is_local else wants_gpu


async def _on_server(
    inputs: VerificationInput,
    server: ExternalServer,
    depth: Depth,
    manifest: Manifest,
    progress: ProgressListener,
) -> Report:
    on_check, is_contract = _check_listener(progress, []), bool(manifest.endpoint)
    try:
        report = (await verify_external(inputs, server, depth, on_check, any_batching=is_contract)).report
    except BadAddressError as error:
        raise ModelpactError(str(error)) from None
    except (UnreachableError, MalformedReplyError) as error:
        raise CannotCheckError(str(error)) from error
    absent = [violation for violation in report.errors if violation.code == codes.MODEL_NOT_FOUND.name]
    # An EndpointContract promises that the model is there. For any other resource, the address is wrong.
    if absent and not is_contract:
        raise CannotCheckError(absent[0].message)
    return report


def _on_local_triton(
    inputs: VerificationInput, inspection: Inspection, repository: Path, pod: Pod, progress: ProgressListener
) -> Report:
    """Verify on a new Triton, and on a second if that crashes. `pod` has the model's variables."""
    repository.mkdir()
    for _ in range(ATTEMPTS):
        started: list[str] = []
        try:
            return run_blocking(_attempt(inputs, inspection, repository, pod, progress, started))
        except UnreachableError as error:
            crash = f"Triton stopped twice during the {started[-1]} check: {error}"
    code = codes.LOAD_FAILED if started[-1] == LOAD else codes.INFERENCE_FAILED
    fix = "fix what crashes the server, or narrow the contract to what the model can take"
    findings = [*static_checks(inputs, inspection), Finding.failed(started[-1], code.at(crash, fix=fix))]
    return naming_passed_over(cut_short(findings, inputs.resource.spec.verification), inspection)


async def _attempt(
    inputs: VerificationInput,
    inspection: Inspection,
    repository: Path,
    pod: Pod,
    progress: ProgressListener,
    started: list[str],
) -> Report:
    logs: list[Path] = []
    async with AsyncExitStack() as stack:

        async def load() -> Loaded:
            await asyncio.to_thread(installation, _formats_to_install(inspection), progress.message)
            progress.step("Loading the model on a local Triton")
            flags, variables = triton_flags(inputs.resource.spec), resolve_pod_variables(pod.env, os.environ)
            triton = stack.enter_context(local_triton(repository, flags, variables=variables))
            logs.append(triton.log)
            urls, control = (f"grpc://{triton.grpc}", triton.http), Control(triton.grpc)
            stack.push_async_callback(control.close)
            server = await stack.enter_async_context(connect(*urls, model=inputs.resource.model_name))
            # In a pod the model's files are read-only. Here they may be the user's own.
            loader = Loader(
                control, repository, urls, adapted=lambda model: with_copies_for_python(on_cpu(model))
            )
            return loader.with_twin(server, await loader.load(inspection))

        try:
            return (await verify_model(inputs, load, _check_listener(progress, started))).report
        except UnreachableError as error:
            raise UnreachableError(_crash_reason(logs[-1])) from error


def _formats_to_install(inspection: Inspection) -> list[str]:
    """List the formats whose frameworks the model needs. Raises CannotCheckError for a missing backend."""
    backends = {backend_of(config) for config in inspection.configs.values()}
    if absent := sorted(backends - {*LOCAL_BACKENDS, ""}):
        raise CannotCheckError(
            f"the local Triton has no {' or '.join(absent)} backend; serve the model from NVIDIA's image, "
            "and give its address as --endpoint"
        )
    return [inspection.format, *filter(None, map(format_by_backend, backends))]


def _check_listener(progress: ProgressListener, started: list[str]) -> Callable[[str], None]:
    """Return a callback that shows each check as it starts, and appends its name to `started`."""

    def on_check(name: str) -> None:
        started.append(name)
        if name != LOAD:
            progress.step("Probing", name)

    return on_check


def _crash_reason(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    errors = [line for line in lines if line.startswith(("E", "F", "Signal", "terminate"))]
    return gist(errors[-1]) if errors else "it left no reason in its log"
