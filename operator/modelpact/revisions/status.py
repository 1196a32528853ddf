"""A ModelDeployment's status, derived from the plan, the replicas, and what its target adds."""

from collections.abc import Iterator
from datetime import datetime

from modelpact.agentapi.record import Record
from modelpact.api.status import Report, Severity, Status, Violation
from modelpact.contract.findings import Finding, build_report, sort_violations, with_violations
from modelpact.kube import conditions
from modelpact.kube.conditions import AVAILABLE, SATISFIED, ConditionValue
from modelpact.render.spec_checks import SPEC
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.location import Location
from modelpact.revisions.satisfaction import satisfaction
from modelpact.revisions.state import Observed, Plan
from modelpact.revisions.summary import summarize
from modelpact.revisions.verdicts import verified_interface


def status_of(observed: Observed, plan: Plan, details: StatusDetails, now: datetime) -> Status:
    """Derive the whole status. Of the previous one, only the times of its conditions are kept."""
    owner, attempted, serving = observed.owner, plan.attempted, _serving(observed, plan)
    report = _current_report(observed, attempted, details)
    values = {
        **conditions.kstatus_conditions(summarize(observed, attempted, serving, report, details, now)),
        AVAILABLE: _availability(observed, serving),
        SATISFIED: _satisfied(observed, attempted, report, details),
        **details.conditions,
    }
    interface = verified_interface(serving) if serving else None
    violations = sort_violations([*(report.violations if report else ()), *_replica_warnings(observed)])
    total = len({replica.name for replica in observed.replicas})
    ready = sum(replica.ready for replica in observed.replicas)
    if details.copies is not None:
        total, ready = details.copies, details.copies if serving else 0
    return Status(
        observed_generation=owner.generation,
        conditions=conditions.build_conditions(values, observed.previous, owner.generation, now),
        serving_revision=serving.revision if serving else None,
        attempted_revision=plan.attempted_revision,
        artifact_digest=serving.digest if serving else None,
        signature=interface.wire_signature() if interface else None,
        checks=report.checks if report else None,
        violations=violations or None,
        last_handled_verify_at=(attempted.verify_at or None) if attempted and report else None,
        endpoints=details.endpoints if serving else None,
        replicas=total,
        ready_replicas=ready,
        selector=details.selector,
    )


def _serving(observed: Observed, plan: Plan) -> Record | None:
    """Return the revision that answers clients. During an update, that is the newer one."""
    ready = [replica for replica in observed.replicas if replica.ready]
    routed = [replica for replica in ready if replica.location == (observed.traffic or Location())]
    records = (plan.history.get(replica.revision) for replica in routed or ready)
    return max(filter(None, records), key=lambda record: record.served, default=None)


def _current_report(observed: Observed, attempted: Record | None, details: StatusDetails) -> Report | None:
    """Return the verdict on the current spec, with what has been found since. None while it is awaited."""
    if observed.request.faults:
        return build_report([Finding.of(SPEC, observed.request.faults, "")])
    if attempted is None or attempted.result is None or attempted.awaits_verdict:
        return None
    reports = (replica.current_report(attempted) for replica in observed.replicas_of(attempted.revision))
    later = [*(finding for report in reports if report for finding in report.findings), *details.findings]
    verdict = attempted.result.report
    if failed := [violation for violation in later if violation.severity is Severity.ERROR]:
        verdict = verdict.replace(checks=[*verdict.checks, Finding.of("Periodic", failed, "").check])
    return with_violations(verdict, [*verdict.violations, *later])


def _satisfied(
    observed: Observed, attempted: Record | None, report: Report | None, details: StatusDetails
) -> ConditionValue:
    if report and (report.errors or not details.unreachable):
        return satisfaction(report)
    if details.unreachable:
        return ConditionValue(None, "Unreachable", details.unreachable)
    if attempted and (replicas := observed.replicas_of(attempted.revision)):
        too_old = [replica.too_old_for(attempted) for replica in replicas]
        if all(too_old) and too_old[0]:
            return ConditionValue(None, too_old[0].reason, too_old[0].message)
    return ConditionValue(None, "NotProbed", "the current spec awaits its checks")


def _availability(observed: Observed, serving: Record | None) -> ConditionValue:
    if serving:
        return ConditionValue(True, "Serving", f"revision {serving.revision} is serving")
    if any(replica.ready for replica in observed.replicas):
        return ConditionValue(True, "Serving", "a revision whose record is lost is serving")
    reason = "NoPodReady" if observed.request.replicas else "ScaledToZero"
    return ConditionValue(False, reason, "no pod is serving")


def _replica_warnings(observed: Observed) -> Iterator[Violation]:
    """Yield what holds single replicas up. That is no verdict on the revision, so each is a Warning."""
    for replica in observed.replicas:
        for violation in replica.report.blockers if replica.report else ():
            message = f"in the pod {replica.name}, {violation.message}"
            yield violation.with_message(message).replace(severity=Severity.WARNING)
