"""One run of the suite for `verify`, on a local Triton or against a running server."""

import re
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from modelpact.api.endpoint import Depth
from modelpact.api.status import Check, Report
from modelpact.artifacts.inspection import Inspection
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import LOAD, Finding
from modelpact.library.devices import remote_device
from modelpact.library.errors import CannotCheckError, ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.local_packages import with_installed_versions
from modelpact.library.local_server import LocalServer, require_local_backends
from modelpact.library.manifests import Manifest
from modelpact.library.progress import ProgressListener
from modelpact.library.triton_run import with_local_triton, with_running_server
from modelpact.probes import verification
from modelpact.probes.serving_revision import ServingUnreachableError
from modelpact.probes.verification import VerificationInput, VerificationOutcome
from modelpact.protocols.endpoints import BadAddressError, ExternalServer
from modelpact.protocols.server import MalformedReplyError, UnreachableError
from modelpact.sandbox.environment import PodVariables

# One crash may be chance. The operator allows as many.
ATTEMPTS = 2


@dataclass
class VerificationRun:
    """Runs the suite, and shows its progress. `check` is the name of the check that started last."""

    manifest: Manifest
    case: VerificationInput
    progress: ProgressListener
    check: str = LOAD

    async def on_server(self, server: ExternalServer, depth: Depth) -> VerificationOutcome:
        """Verify the model of a running server."""
        is_contract = bool(self.manifest.endpoint)
        try:
            outcome = await verification.verify_external(
                self.case, server, depth, self._on_check, any_batching=is_contract
            )
        except BadAddressError as error:
            raise ModelpactError(str(error)) from None
        except (UnreachableError, MalformedReplyError) as error:
            raise CannotCheckError(str(error)) from error
        for violation in outcome.report.errors:
            # An EndpointContract promises that the model is there. For any other kind, the address is wrong.
            if violation.code == codes.MODEL_NOT_FOUND.name and not is_contract:
                raise CannotCheckError(violation.message)
        device = outcome.device and remote_device(outcome.device)
        report = with_running_server(outcome.report.replace(device=device), self.manifest)
        return replace(outcome, report=report)

    def on_local_triton(self, server: LocalServer, inspection: Inspection) -> VerificationOutcome:
        """Verify on a new Triton, and on a second if that crashes."""
        for note in server.variables.notes:
            self.progress.message(f"The pod's variable {note}")
        outcome = self._with_retry(server, inspection)
        report = with_installed_versions(outcome.report, server.prepared)
        return replace(outcome, report=with_local_triton(report, self.manifest, server.version))

    def _with_retry(self, server: LocalServer, inspection: Inspection) -> VerificationOutcome:
        for _ in range(ATTEMPTS):
            try:
                return run_blocking(self._attempt(server, inspection))
            except UnreachableError as error:
                crash = f"Triton stopped twice during the {self.check} check: {error}"
        code = codes.LOAD_FAILED if self.check == LOAD else codes.INFERENCE_FAILED
        fix = "fix what crashes the server, or narrow the contract to what the model can take"
        crashed = Finding.failed(self.check, code.at(crash, fix=fix))
        findings = [*verification.static_checks(self.case, inspection), crashed]
        report = verification.partial_report(findings, self.case.resource.spec.verification)
        report = verification.name_unserved_files(report, inspection)
        return VerificationOutcome(report.replace(device=server.device.describe(None)))

    async def _attempt(self, server: LocalServer, inspection: Inspection) -> VerificationOutcome:
        async with AsyncExitStack() as stack:
            try:
                load = partial(server.load, inspection, stack)
                outcome = await verification.verify_model(self.case, load, self._on_check)
            except ServingUnreachableError as error:
                raise CannotCheckError(str(error)) from error
            except UnreachableError as error:
                raise UnreachableError(server.crash_reason()) from error
        server.device.require_suitable(outcome.report)
        missed = {error.expected for error in outcome.report.errors}
        require_local_backends(
            config for name, config in inspection.possible_callees.items() if name in missed
        )
        if server.log is None:
            return outcome
        report = _with_variables(outcome.report, server.variables)
        return replace(outcome, report=report.replace(device=server.device.describe(outcome.device)))

    def _on_check(self, name: str) -> None:
        self.check = name
        if name != LOAD:
            self.progress.step("Probing", name)


def _with_variables(report: Report, variables: PodVariables) -> Report:
    """Say in the Load check which variables differ from a pod's.

    Raises CannotCheckError if the first error names one that the model did not get.
    """
    failures = (codes.LOAD_FAILED.name, codes.INFERENCE_FAILED.name)
    cause = next((error.message for error in report.errors[:1] if error.code in failures), "")
    for name, why in variables.left_out.items():
        if re.search(rf"\b{re.escape(name)}\b", cause):
            raise CannotCheckError(
                f"the model needs the pod's variable {name}, but {why}. The cause: {cause}"
            )
    notes = "".join(f"; the pod's variable {note}" for note in variables.notes)
    checks = (
        Check(name=LOAD, result=check.result, message=check.message + notes) if check.name == LOAD else check
        for check in report.checks
    )
    return report.replace(checks=list(checks))
