"""A ModelDeployment's status, derived from its records and its pods. No I/O."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from modelpact.api.record import Phase, Record, State
from modelpact.api.report import Report
from modelpact.api.status import Severity, Status, Violation
from modelpact.contract.findings import Finding, arrange, judge, with_violations
from modelpact.controller import conditions
from modelpact.controller.conditions import AVAILABLE, SATISFIED, Claim, Progress, Summary, satisfaction
from modelpact.controller.deployments.capacity import gpu_wait
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.deployments.verdicts import served_terms
from modelpact.controller.obstacles import Obstacle
from modelpact.controller.pods import creation_obstacle
from modelpact.render.metadata import selector
from modelpact.render.review import SPEC
from modelpact.render.workload import endpoints

ORDINARY_START = timedelta(seconds=30)


def status_of(
    observed: Observed,
    rollout: Rollout,
    now: datetime,
    obstacle: Obstacle | None = None,
    companions: Mapping[str, Claim] | None = None,
) -> Status:
    owner, attempted = observed.owner, rollout.attempted
    serving, report = _serving(observed, rollout), _report(observed, attempted)
    terms = served_terms(serving) if serving else None
    summary = _summary(observed, rollout, report, obstacle or observed.request.obstacle, now)
    stated = conditions.claims(summary) | {
        AVAILABLE: _availability(observed, serving),
        SATISFIED: satisfaction(report)
        if report
        else Claim(None, "NotProbed", "the current spec awaits its checks"),
        **(companions or {}),
    }
    return Status(
        observed_generation=owner.generation,
        conditions=conditions.conditions(stated, observed.previous, owner.generation, now),
        serving_revision=serving.revision if serving else None,
        attempted_revision=attempted.revision if attempted else None,
        artifact_digest=serving.digest if serving else None,
        endpoints=endpoints(owner) if serving else None,
        signature=terms.wire_signature() if terms else None,
        checks=report.checks if report else None,
        violations=arrange([*(report.violations if report else ()), *_pod_warnings(observed)]) or None,
        last_handled_verify_at=(attempted.verify_at or None) if attempted and report else None,
        replicas=len({pod.name for pod in observed.pods}),
        ready_replicas=sum(pod.ready for pod in observed.pods),
        selector=",".join(map("=".join, selector(owner.name, observed.request.pool).items())),
    )


def _serving(observed: Observed, rollout: Rollout) -> Record | None:
    ready = [pod for pod in observed.pods if pod.ready]
    answering = {pod.revision for pod in [pod for pod in ready if pod.pool == observed.selected] or ready}
    records = (stored.record for revision, stored in rollout.records.items() if revision in answering)
    return max(records, key=lambda record: record.served, default=None)


def _report(observed: Observed, attempted: Record | None) -> Report | None:
    """What is known of the current spec, with the latest periodic checks. None while it awaits its own."""
    if observed.request.faults:
        return judge([Finding.of(SPEC, observed.request.faults, "")])
    if attempted is None or attempted.examination is None or attempted.awaits_verdict:
        return None
    report = attempted.examination.report
    reports = [pod.report for pod in observed.pods_of(attempted.revision) if pod.report]
    later = [each for pod in reports if pod.edition == attempted.edition for each in pod.findings]
    failed = {each.code: each for each in later if each.severity is Severity.ERROR}
    periodic = [Finding.of("Periodic", failed.values(), "").check] if failed else []
    return with_violations(report.replace(checks=[*report.checks, *periodic]), [*report.violations, *later])


def _pod_warnings(observed: Observed) -> Iterator[Violation]:
    """One pod's trouble is no verdict on the revision."""
    for pod in observed.pods:
        for each in pod.report.obstacles if pod.report else ():
            yield each.reworded(f"in the pod {pod.name}, {each.message}").replace(severity=Severity.WARNING)


def _availability(observed: Observed, serving: Record | None) -> Claim:
    if serving:
        return Claim(True, "Serving", f"revision {serving.revision} is serving")
    if any(pod.ready for pod in observed.pods):
        return Claim(True, "Serving", "a revision whose record is lost is serving")
    return Claim(False, "NoPodReady" if observed.request.replicas else "ScaledToZero", "no pod is serving")


def _summary(
    observed: Observed, rollout: Rollout, report: Report | None, obstacle: Obstacle | None, now: datetime
) -> Summary:
    attempted, request = rollout.attempted, observed.request
    if request.faults or (attempted and attempted.state is State.REFUSED):
        return _refusal(observed, rollout, report)
    if obstacle is None and attempted and _is_serving(observed, attempted):
        return _ready(observed, attempted, report)
    if obstacle is None and request.suspended:
        obstacle = Obstacle("Suspended", "spec.suspend is true, so the current spec is not being rolled out")
    if attempted and not obstacle:
        obstacle = next(_pod_obstacles(observed, attempted), None) or _activity(observed, attempted, now)
    assert obstacle, "a request with no resource has faults or an obstacle"
    progress = Progress.STALLED if obstacle.is_stalling(now) else Progress.RECONCILING
    return Summary(progress, obstacle.reason, obstacle.message)


def _is_serving(observed: Observed, record: Record) -> bool:
    if record.state is not State.ADMITTED:
        return False
    if not observed.request.replicas:
        return all(pod.revision == record.revision for pod in observed.pods)
    return record.rolled_out and any(pod.ready for pod in observed.pods_of(record.revision))


def _refusal(observed: Observed, rollout: Rollout, report: Report | None) -> Summary:
    what = f"revision {rollout.attempted.revision} is refused" if rollout.attempted else "the spec is invalid"
    serving = _serving(observed, rollout)
    still = f", and {serving.revision} keeps serving" if serving else ""
    claim = satisfaction(report) if report else Claim(None, "Refused", "its record holds no report")
    return Summary(Progress.STALLED, claim.reason, f"{what}{still}: {claim.message}")


def _ready(observed: Observed, record: Record, report: Report | None) -> Summary:
    if not observed.request.replicas:
        return Summary(
            Progress.READY, "ScaledToZero", f"revision {record.revision} is admitted, and has no pods"
        )
    ready = sum(pod.ready for pod in observed.pods)
    message = f"revision {record.revision} is serving on {ready} of {observed.request.replicas} pods"
    if obstacle := next(_pod_obstacles(observed, record), None):
        message += f"; {obstacle.message}"
    return Summary(
        Progress.READY, "ServingWithViolations" if report and report.errors else "Serving", message
    )


def _pod_obstacles(observed: Observed, record: Record) -> Iterator[Obstacle]:
    if observed.shortfall:
        yield observed.shortfall
    for pod in observed.pods_of(record.revision):
        if pod.obstacle:
            yield gpu_wait(observed, pod) or pod.obstacle
        elif pod.report and pod.report.obstacles and not pod.ready:
            first = pod.report.obstacles[0]
            yield Obstacle(first.code, f"in the pod {pod.name}, {conditions.advice([first])}", pod.created)
    if refusal := creation_obstacle(observed.deployment):
        yield refusal


def _activity(observed: Observed, record: Record, now: datetime) -> Obstacle:
    pods, revision = observed.pods_of(record.revision), f"revision {record.revision}"
    if record.state is State.ADMITTED:
        ready = sum(pod.ready for pod in pods)
        return Obstacle(
            "RollingOut", f"{revision} is admitted; {ready} of {observed.request.replicas} pods are ready"
        )
    if not observed.request.replicas:
        return Obstacle("ScaledToZero", f"{revision} has no pod to be verified in; set spec.replicas")
    phase = max((pod.report.phase for pod in pods if pod.report), key=list(Phase).index, default=None)
    if phase is None or phase is Phase.STARTING:
        return next(
            _silence(observed, record, now),
            Obstacle("Starting", f"{revision} is waiting for its pod to start"),
        )
    doing = {Phase.FETCHING: "being fetched", Phase.LOADING: "being loaded"}.get(phase)
    return Obstacle(phase if doing else "Probing", f"{revision} is {doing or 'being probed'}")


def _silence(observed: Observed, record: Record, now: datetime) -> Iterator[Obstacle]:
    """A volume that will not mount, or a NetworkPolicy in our way, shows nowhere in a pod's status."""
    for pod in observed.pods_of(record.revision):
        if pod.report is None:
            why = (
                "has not answered yet; the operator must be able to reach its port 8090"
                if pod.address
                else "has not started yet; `kubectl describe pod` says what it waits for"
            )
            # Neither a long wait for a node nor one missed report, late in a long load, is this stall.
            since = max(each for each in (pod.created, pod.placed, pod.heard) if each)
            if now - since > ORDINARY_START:
                yield Obstacle("Starting", f"the pod {pod.name} {why}", since)
