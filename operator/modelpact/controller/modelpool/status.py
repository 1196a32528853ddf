"""A pool's status. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from modelpact.api.deployment import Metadata
from modelpact.api.names import POOL_LABEL
from modelpact.api.pool import PoolMemory, PoolModels, PoolSpec, PoolStatus
from modelpact.api.scalars import format_bytes
from modelpact.api.status import Status
from modelpact.controller.modelpool.assignment_plan import pod_usage
from modelpact.controller.modelpool.blockers import drain_reason, most_serious
from modelpact.controller.modelpool.observation import ObservedPool
from modelpact.controller.modelpool.pool_plan import PoolPlan
from modelpact.kube import conditions
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import AVAILABLE, READY, ConditionValue, ReconcileState, Summary


def pool_status(
    pool: Metadata,
    observed: ObservedPool,
    plan: PoolPlan,
    previous: Status,
    more_conditions: Mapping[str, ConditionValue],
    now: datetime,
    blocker: Blocker | None,
) -> PoolStatus:
    """Build the status. `blocker` is why the plan could not be written, and goes before any other."""
    pods, models, by_pod = observed.pods, plan.models, plan.models.by_pod()
    serving = {
        member
        for pod in pods
        for member, assignment in by_pod[pod.name].items()
        if assignment.active_revision and not assignment.leaving and pod.answers_for(member, assignment.uid)
    }
    ready = sum(pod.pod.ready for pod in pods)
    count = "1 pod is ready" if ready == 1 else f"{ready} pods are ready"
    blocker = blocker or most_serious(_blockers(observed, plan, previous), now)
    at_rest = Summary(ReconcileState.READY, "Serving" if pods else "ScaledToZero", count)
    values = conditions.kstatus_conditions(conditions.summarize_blocker(blocker, now) if blocker else at_rest)
    values[AVAILABLE] = ConditionValue(ready > 0, "Serving" if ready else "NoPodReady", count)
    return PoolStatus(
        observed_generation=pool.generation,
        conditions=conditions.build_conditions({**values, **more_conditions}, previous, pool.generation, now),
        replicas=len(pods),
        ready_replicas=ready,
        selector=f"{POOL_LABEL}={pool.name}",
        memory=_memory(plan.spec, plan) if plan.spec else None,
        models=PoolModels(
            total=len({*models.assignments, *models.blockers}),
            serving=len(serving),
            unplaced=len(models.blockers),
            copies=sum(map(len, models.assignments.values())),
        ),
    )


def _memory(spec: PoolSpec, plan: PoolPlan) -> PoolMemory:
    pods = pod_usage(spec, plan.pods, plan.models.assignments)
    return PoolMemory(
        capacity=format_bytes(spec.offered * (len(pods) - len(plan.pods.draining))),
        used=format_bytes(sum(pod.used for pod in pods)),
        reserved=format_bytes(sum(pod.reserved for pod in pods)),
        largest_fit=format_bytes(max((pod.largest_fit for pod in pods if pod.rank is not None), default=0)),
    )


def _blockers(observed: ObservedPool, plan: PoolPlan, previous: Status) -> Iterator[Blocker]:
    """Yield all that keeps the pool from being Ready, causes before their effects."""
    rolling, retiring = plan.pods.rolling, plan.pods.retiring
    starting = "RollingOut" if rolling else "Starting"
    staying = [pod for pod in observed.pods if pod.name not in retiring]
    for blocker in filter(None, (pod.pod.blocker or pod.unapplied for pod in staying)):
        lacks_spare = rolling and blocker.reason == "Unschedulable"
        hint = "; spec.updateStrategy: Replace needs no room for a spare pod" if lacks_spare else ""
        yield replace(blocker, message=blocker.message + hint)
    for manifest in observed.rejected:
        # Each such pod is soon replaced by another, so the wait is counted from when the pool was last Ready.
        ready = previous.condition(READY)
        since = (
            datetime.fromisoformat(ready.last_transition_time) if ready and ready.status != "True" else None
        )
        why = manifest["status"].get("message") or manifest["status"]["phase"]
        yield Blocker(starting, f"the pod {manifest['metadata']['name']} ended at once: {why}", since)
    if plan.drain_blocker:
        yield plan.drain_blocker
    for name in sorted(retiring):
        leaving = [by_pod[name].leaving for by_pod in plan.models.assignments.values() if name in by_pod]
        message = (
            f"the pod {name} is being drained: {leaving.count(False)} of its models wait for a copy "
            f"elsewhere, and {leaving.count(True)} for their clients to reconnect"
        )
        yield Blocker(drain_reason(plan.pods), message)
    for pod in staying:
        if not pod.pod.ready:
            has_served = any(assignment.active_revision for assignment in pod.assignments.values())
            doing = "is reloading its models" if has_served else "is starting"
            yield Blocker(starting, f"the pod {pod.name} {doing}", pod.pod.unready_since)
    if plan.pods.missing or rolling:
        yield Blocker(starting, "pods are being created")
