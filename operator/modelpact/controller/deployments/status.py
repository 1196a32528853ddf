"""A ModelDeployment's status, derived from its records and its pods. No I/O."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.agentapi.report import Phase
from modelpact.api.names import VERIFY_AT_ANNOTATION
from modelpact.api.status import Severity, Status, Violation
from modelpact.contract.findings import arrange
from modelpact.controller.deployments.account import SUSPENDED, Account, current_report
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.deployments.waits import pod_obstacles, silent_pods
from modelpact.controller.replacement import explained
from modelpact.kube import conditions
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import AVAILABLE, SATISFIED, ConditionValue, Progress, Summary, held_up
from modelpact.render.metadata import selector
from modelpact.render.workload import endpoints


def status_of(
    observed: Observed,
    rollout: Rollout,
    now: datetime,
    obstacle: Blocker | None = None,
    companions: Mapping[str, ConditionValue] | None = None,
) -> Status:
    owner, request, attempted = observed.owner, observed.request, rollout.attempted
    serving = _serving(observed, rollout)
    account = Account(
        request, attempted, serving, current_report(request, attempted, _findings(observed, attempted))
    )
    summary = account.refusal or _summary(observed, account, obstacle or request.blocker, now)
    stated = conditions.claims(summary) | {
        AVAILABLE: _availability(observed, serving),
        SATISFIED: account.satisfied,
        **(companions or {}),
    }
    status = account.status(owner, observed.previous, stated, now)
    return status.replace(
        endpoints=endpoints(owner) if serving else None,
        violations=arrange([*(status.violations or ()), *_pod_warnings(observed)]) or None,
        replicas=len({pod.name for pod in observed.pods}),
        ready_replicas=sum(pod.ready for pod in observed.pods),
        selector=",".join(map("=".join, selector(owner.name, request.pool).items())),
    )


def _serving(observed: Observed, rollout: Rollout) -> Record | None:
    ready = [pod for pod in observed.pods if pod.ready]
    answering = {pod.revision for pod in [pod for pod in ready if pod.pool == observed.selected] or ready}
    records = (stored.record for revision, stored in rollout.records.items() if revision in answering)
    return max(records, key=lambda record: record.served, default=None)


def _findings(observed: Observed, record: Record | None) -> Iterator[Violation]:
    """From the latest periodic check of each pod whose mount is up to date."""
    if record is None:
        return
    for pod in observed.pods_of(record.revision):
        if pod.report and pod.report.config_hash == record.config_hash:
            yield from pod.report.findings


def _pod_warnings(observed: Observed) -> Iterator[Violation]:
    """One pod's trouble is no verdict on the revision."""
    for pod in observed.pods:
        for each in pod.report.blockers if pod.report else ():
            yield each.reworded(f"in the pod {pod.name}, {each.message}").replace(severity=Severity.WARNING)


def _availability(observed: Observed, serving: Record | None) -> ConditionValue:
    if serving:
        return ConditionValue(True, "Serving", f"revision {serving.revision} is serving")
    if any(pod.ready for pod in observed.pods):
        return ConditionValue(True, "Serving", "a revision whose record is lost is serving")
    return ConditionValue(
        False, "NoPodReady" if observed.request.replicas else "ScaledToZero", "no pod is serving"
    )


def _summary(observed: Observed, account: Account, obstacle: Blocker | None, now: datetime) -> Summary:
    if obstacle:
        return held_up(obstacle, now)
    record = account.attempted
    if record and _is_serving(observed, record):
        return _ready(observed, account, record)
    if observed.request.suspended:
        return held_up(SUSPENDED, now)
    assert record, "a request with no resource has faults or an obstacle"
    retry = f"change the annotation {VERIFY_AT_ANNOTATION}"
    obstacle = explained(record.replacement, next(pod_obstacles(observed, record), None), retry)
    return held_up(obstacle or _activity(observed, record, now), now)


def _is_serving(observed: Observed, record: Record) -> bool:
    if record.state is not State.ADMITTED:
        return False
    if not observed.request.replicas:
        return all(pod.revision == record.revision for pod in observed.pods)
    return record.rolled_out and any(pod.ready for pod in observed.pods_of(record.revision))


def _ready(observed: Observed, account: Account, record: Record) -> Summary:
    if not observed.request.replicas:
        return Summary(
            Progress.READY, "ScaledToZero", f"revision {record.revision} is admitted, and has no pods"
        )
    ready = sum(pod.ready for pod in observed.pods)
    message = f"revision {record.revision} is serving on {ready} of {observed.request.replicas} pods"
    if obstacle := next(pod_obstacles(observed, record), None):
        message += f"; {obstacle.message}"
    return account.ready(message)


def _activity(observed: Observed, record: Record, now: datetime) -> Blocker:
    pods, revision = observed.pods_of(record.revision), f"revision {record.revision}"
    if record.state is State.ADMITTED:
        ready = sum(pod.ready for pod in pods)
        return Blocker(
            "RollingOut", f"{revision} is admitted; {ready} of {observed.request.replicas} pods are ready"
        )
    if not observed.request.replicas:
        return Blocker("ScaledToZero", f"{revision} has no pod to be verified in; set spec.replicas")
    phase = max((pod.report.phase for pod in pods if pod.report), key=list(Phase).index, default=None)
    if phase is None or phase is Phase.STARTING:
        return next(
            silent_pods(observed, record, now),
            Blocker("Starting", f"{revision} is waiting for its pod to start"),
        )
    doing = {Phase.FETCHING: "being fetched", Phase.LOADING: "being loaded"}.get(phase)
    return Blocker(phase if doing else "Probing", f"{revision} is {doing or 'being probed'}")
