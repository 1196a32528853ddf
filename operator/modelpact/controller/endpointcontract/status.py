"""An EndpointContract's status, which is also all that is remembered of it. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from modelpact.api.contract import Contract, Tensor
from modelpact.api.deployment import Metadata
from modelpact.api.dtypes import parse_dtype
from modelpact.api.endpoint import Depth
from modelpact.api.report import Report, Verdict
from modelpact.api.status import Result, Status, WireSignature, WireTensor
from modelpact.api.verification import Policy
from modelpact.contract.findings import cause, is_fatal, with_violations
from modelpact.controller.endpointcontract.survey import Survey
from modelpact.kube import conditions
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import (
    AVAILABLE,
    SATISFIED,
    ConditionValue,
    Progress,
    Summary,
    held_up,
    satisfaction,
)
from modelpact.render.record import verify_at

_AWAITED = Blocker("Probing", "the server is being probed")


@dataclass(frozen=True)
class Standing:
    """What is known of one attempt: a spec, its samples and a value of verify-at."""

    attempt: str
    report: Report | None = None
    signature: WireSignature | None = None
    reached: str = ""
    # Why there is no report.
    blocker: Blocker = _AWAITED

    @classmethod
    def recalled(cls, status: Status, attempt: str) -> Self:
        available, satisfied = status.condition(AVAILABLE), status.condition(SATISFIED)
        if status.attempted_revision != attempt or not (available and satisfied):
            return cls(attempt)
        if not status.checks:
            stalls = bool(status.condition(conditions.STALLED))
            obstacle = Blocker(available.reason, available.message, stalls=stalls)
            return cls(attempt, signature=status.signature, blocker=obstacle)
        verdict = {"True": Verdict.PASS, "False": Verdict.FAIL}.get(satisfied.status, Verdict.INCONCLUSIVE)
        report = Report(verdict=verdict, checks=status.checks, violations=status.violations or [])
        return cls(attempt, report, status.signature, available.message)

    def depth(self, asked: Depth) -> Depth:
        """The full suite runs until it passes, since only it can tell that its own findings are mended."""
        return Depth.LIGHT if self.report and self.report.verdict is Verdict.PASS else asked

    def after(self, survey: Survey, *, routine: bool) -> Self:
        """`routine` is for a light check that follows a pass of the full suite."""
        if survey.blocker:
            return replace(self, report=None, blocker=survey.blocker)
        if survey.conclusion is None:
            return self
        report, terms = survey.conclusion.report, survey.conclusion.terms
        if self.report and routine and report.verdict is Verdict.PASS:
            report = with_violations(self.report, [*self.report.violations, *report.violations])
        if self.report and _alike(self.report, report):
            report = self.report
        signature = self.signature or (terms.wire_signature() if terms else None)
        return replace(self, report=report, signature=signature, reached=f"{survey.where} answers")


def _alike(one: Report, other: Report) -> bool:
    """Messages hold counts and timings, which are no reason to write."""

    def gist(report: Report) -> object:
        failed = {check.name for check in report.checks if check.result is Result.FAILED}
        return report.verdict, failed, {(cause(each), each.severity) for each in report.violations}

    return gist(one) == gist(other)


def held_contract(signature: WireSignature) -> Contract:
    """What the server first stated, as a contract for it to keep."""

    def tensor(wire: WireTensor) -> Tensor:
        return Tensor(
            name=wire.name,
            dtype=parse_dtype(wire.dtype),
            shape=list(wire.shape),
            optional=bool(wire.optional),
        )

    return Contract(inputs=list(map(tensor, signature.inputs)), outputs=list(map(tensor, signature.outputs)))


def status_of(owner: Metadata, standing: Standing, policy: Policy, previous: Status, now: datetime) -> Status:
    report, obstacle = standing.report, standing.blocker
    if report:
        satisfied = satisfaction(report)
        summary = _summary(report, satisfied, policy)
        invalid = ConditionValue(None, "NotProbed", "the spec is invalid")
        available = ConditionValue(True, "Reachable", standing.reached) if standing.reached else invalid
    else:
        satisfied = ConditionValue(None, obstacle.reason, obstacle.message)
        available = replace(satisfied, holds=False if obstacle.reason == "Unreachable" else None)
        before = previous.condition(AVAILABLE)
        if available.holds is False and before and before.status == "False":
            obstacle = replace(obstacle, since=datetime.fromisoformat(before.last_transition_time))
        summary = held_up(obstacle, now)
    stated = conditions.claims(summary) | {AVAILABLE: available, SATISFIED: satisfied}
    return Status(
        observed_generation=owner.generation,
        conditions=conditions.conditions(stated, previous, owner.generation, now),
        attempted_revision=standing.attempt or None,
        signature=standing.signature,
        checks=report.checks if report else None,
        violations=(report.violations or None) if report else None,
        last_handled_verify_at=(verify_at(owner) or None) if report else None,
    )


def _summary(report: Report, satisfied: ConditionValue, policy: Policy) -> Summary:
    if report.verdict is Verdict.PASS:
        return Summary(Progress.READY, satisfied.reason, satisfied.message)
    if report.errors and policy is Policy.WARN and not any(map(is_fatal, report.errors)):
        return Summary(Progress.READY, "ServingWithViolations", satisfied.message)
    return Summary(Progress.STALLED, satisfied.reason, satisfied.message)
