"""What a ModelDeployment's status says alike, whether it runs on pods or on ModelMesh. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.api.deployment import Metadata
from modelpact.api.report import Report
from modelpact.api.status import Severity, Status, Violation
from modelpact.contract.findings import Finding, judge, with_violations
from modelpact.controller.deployments.request import Request
from modelpact.controller.deployments.verdicts import SERVED_NAME, served_terms
from modelpact.kube import conditions
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import ConditionValue, Progress, Summary, satisfaction
from modelpact.render.review import SPEC

SUSPENDED = Blocker("Suspended", "spec.suspend is true, so the current spec is not being rolled out")


@dataclass(frozen=True)
class Account:
    request: Request
    # The revision of the current spec, and the one that answers requests.
    attempted: Record | None
    serving: Record | None
    # What is known of the current spec. None while it awaits its checks.
    report: Report | None

    @property
    def refusal(self) -> Summary | None:
        if self.attempted and self.attempted.state is State.REFUSED:
            kept = " on the files admitted before (verify-at takes new ones)" if self._kept_files else ""
            what = f"revision {self.attempted.revision} is refused{kept}"
        elif self.request.faults:
            what = "the spec is invalid"
        else:
            return None
        still = f", and {self.serving.revision} keeps serving" if self.serving else ""
        claim = (
            satisfaction(self.report)
            if self.report
            else ConditionValue(None, "Refused", "its record holds no report")
        )
        return Summary(Progress.STALLED, claim.reason, f"{what}{still}: {claim.message}")

    @property
    def _kept_files(self) -> bool:
        """Whether the attempted revision was given earlier files, and not those now at its address."""
        checks = self.report.checks if self.report else ()
        admitted_itself = any(check.name == SERVED_NAME for check in checks)
        return bool(self.attempted and self.attempted.digest) and not admitted_itself

    @property
    def satisfied(self) -> ConditionValue:
        if self.report is None:
            return ConditionValue(None, "NotProbed", "the current spec awaits its checks")
        return satisfaction(self.report)

    def ready(self, message: str) -> Summary:
        reason = "ServingWithViolations" if self.report and self.report.errors else "Serving"
        return Summary(Progress.READY, reason, message)

    def status(
        self, owner: Metadata, previous: Status, stated: Mapping[str, ConditionValue], now: datetime
    ) -> Status:
        """All but the addresses and the counts, which depend on where the model runs."""
        attempted, serving, report = self.attempted, self.serving, self.report
        terms = served_terms(serving) if serving else None
        return Status(
            observed_generation=owner.generation,
            conditions=conditions.conditions(dict(stated), previous, owner.generation, now),
            serving_revision=serving.revision if serving else None,
            attempted_revision=attempted.revision if attempted else None,
            artifact_digest=serving.digest if serving else None,
            signature=terms.wire_signature() if terms else None,
            checks=report.checks if report else None,
            violations=(report.violations or None) if report else None,
            last_handled_verify_at=(attempted.verify_at or None) if attempted and report else None,
        )


def current_report(request: Request, attempted: Record | None, later: Iterable[Violation]) -> Report | None:
    """The verdict on the current spec, with what has been found since."""
    if request.faults:
        return judge([Finding.of(SPEC, request.faults, "")])
    if attempted is None or attempted.result is None or attempted.awaits_verdict:
        return None
    report, later = attempted.result.report, list(later)
    if failed := [each for each in later if each.severity is Severity.ERROR]:
        report = report.replace(checks=[*report.checks, Finding.of("Periodic", failed, "").check])
    return with_violations(report, [*report.violations, *later])
