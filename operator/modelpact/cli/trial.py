"""One resource's run of the suite from the command line."""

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
from modelpact.cli.exits import fail
from modelpact.cli.models import files_of, inspected, scratch_folder
from modelpact.cli.progress import Progress, progress
from modelpact.cli.remote import Remote
from modelpact.cli.resources import Entry
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import gist
from modelpact.contract.findings import ARTIFACT, LOAD, Finding, is_fatal
from modelpact.formats.table import SPECS, format_by_backend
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
from modelpact.sandbox.errors import SandboxError

LOCAL_BACKENDS = (*(spec.backend for spec in SPECS if spec.runs_locally), ENSEMBLE)
# One crash may be chance. The operator allows as many.
RUNS = 2


class CannotCheck(Exception):
    """Something other than the model is in the way."""


def trial(entry: Entry, model: Path | None, remote: Remote, pod: Pod) -> Report:
    """`pod` has the settings of the pod that the model would run in."""
    resource, endpoint = entry.valid(), remote.target(entry)
    spec, review = resource.spec, review_spec(resource.spec)
    if any(map(is_fatal, review.violations)):
        return cut_short([review], spec.verification)
    with scratch_folder() as scratch, progress() as shown:
        try:
            inspection = inspected(resource, model, scratch, shown) if model or not endpoint else None
            files = files_of(entry, inspection, scratch, fetch=model is None)
        except ViolationError as refusal:
            return refused(resource, refusal.violation)
        except Outage as outage:
            return cut_short([review, Finding.inconclusive(ARTIFACT, str(outage))], spec.verification)
        case = VerificationInput(
            resource, inspection, files, _device(spec, is_local=not endpoint), quotes_samples=True
        )
        try:
            if endpoint:
                return asyncio.run(_on_endpoint(case, endpoint, remote.depth(entry), entry, shown))
            assert inspection
            return _on_local_triton(case, inspection, scratch / "repository", pod, shown)
        except (CannotCheck, SandboxError) as error:
            return cut_short(
                [*static_checks(case, inspection), Finding.inconclusive(LOAD, str(error))], spec.verification
            )


def _device(spec: Spec, *, is_local: bool) -> bool | str:
    """Whether the model must be on a GPU, or why that cannot be told here."""
    if spec.pool:
        return "the pool decides the device"
    wants_gpu = bool(spec.triton and spec.triton.has_gpu)
    return "this run is on the CPU; the cluster checks the GPU" if wants_gpu and is_local else wants_gpu


async def _on_endpoint(
    case: VerificationInput, target: ExternalServer, depth: Depth, entry: Entry, shown: Progress
) -> Report:
    try:
        visited = await verify_external(
            case, target, depth, _announcer(shown, []), any_batching=bool(entry.endpoint)
        )
    except BadAddressError as error:
        fail(str(error))
    except (UnreachableError, MalformedReplyError) as error:
        raise CannotCheck(str(error)) from error
    absent = [each for each in visited.report.errors if each.code == codes.MODEL_NOT_FOUND.name]
    # An EndpointContract promises that the model is there. For any other resource, the address is wrong.
    if absent and not entry.endpoint:
        raise CannotCheck(absent[0].message)
    return visited.report


def _on_local_triton(
    case: VerificationInput, inspection: Inspection, repository: Path, pod: Pod, shown: Progress
) -> Report:
    repository.mkdir()
    for _ in range(RUNS):
        checks: list[str] = []
        try:
            return asyncio.run(_run(case, inspection, repository, pod, shown, checks))
        except UnreachableError as error:
            crash = f"Triton stopped twice during the {checks[-1]} check: {error}"
    code = codes.LOAD_FAILED if checks[-1] == LOAD else codes.INFERENCE_FAILED
    violation = code.at(
        crash, fix="mend what crashes the server, or narrow the contract to what the model can take"
    )
    findings = [*static_checks(case, inspection), Finding.failed(checks[-1], violation)]
    return naming_passed_over(cut_short(findings, case.resource.spec.verification), inspection)


async def _run(
    case: VerificationInput,
    inspection: Inspection,
    repository: Path,
    pod: Pod,
    shown: Progress,
    checks: list[str],
) -> Report:
    from modelpact.sandbox.environment import declared
    from modelpact.sandbox.triton import installation, local_triton

    logs: list[Path] = []
    async with AsyncExitStack() as stack:

        async def load() -> Loaded:
            formats = _needed(inspection)
            shown.pause()  # A first installation shows progress of its own.
            await asyncio.to_thread(installation, formats)
            shown.step("Loading the model on a local Triton")
            flags, variables = triton_flags(case.resource.spec), declared(pod.env, os.environ)
            triton = stack.enter_context(local_triton(repository, flags, formats, variables))
            logs.append(triton.log)
            urls, control = (f"grpc://{triton.grpc}", triton.http), Control(triton.grpc)
            stack.push_async_callback(control.close)
            server = await stack.enter_async_context(connect(*urls, model=case.resource.model_name))
            # In a pod the model's files are read-only. Here they may be the user's own.
            loader = Loader(
                control, repository, urls, adapted=lambda each: with_copies_for_python(on_cpu(each))
            )
            return loader.with_twin(server, await loader.load(inspection))

        try:
            return (await verify_model(case, load, _announcer(shown, checks))).report
        except UnreachableError as error:
            raise UnreachableError(_last_words(logs[-1])) from error


def _needed(inspection: Inspection) -> list[str]:
    """The frameworks to install. Raises CannotCheck for a backend that only NVIDIA's image has."""
    backends = {backend_of(config) for config in inspection.configs.values()}
    if absent := sorted(backends - {*LOCAL_BACKENDS, ""}):
        raise CannotCheck(
            f"the local Triton has no {' or '.join(absent)} backend; serve the model from NVIDIA's image, "
            "and give its address as --endpoint"
        )
    return [inspection.format, *filter(None, map(format_by_backend, backends))]


def _announcer(shown: Progress, checks: list[str]) -> Callable[[str], None]:
    def starting(check: str) -> None:
        checks.append(check)
        if check != LOAD:
            shown.step("Probing")
            shown.detail(check)

    return starting


def _last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    telling = [line for line in lines if line.startswith(("E", "F", "Signal", "terminate"))]
    return gist(telling[-1]) if telling else "it left no reason in its log"
