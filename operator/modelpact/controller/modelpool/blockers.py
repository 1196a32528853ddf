"""Why a member has fewer copies than it asks for, and why a pod is not being drained. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from modelpact.agentapi.assignments import SLOTS, Assignment
from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import format_bytes
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.placement import PodUsage
from modelpact.controller.modelpool.pod_plan import PodPlan
from modelpact.controller.modelpool.requests import RequestedRevision
from modelpact.kube.blockers import Blocker

DOES_NOT_FIT = "DoesNotFit"
# A drain stalls when no copy has begun to serve for this long. One load alone may take 20 minutes.
DRAIN_TIMEOUT = timedelta(minutes=30)


def placement_blocker(
    spec: PoolSpec, revision: RequestedRevision, copies: int, placed: int, best: PodUsage | None
) -> Blocker:
    """Explain why only `placed` of the copies have a pod. `best` is the other pod with the most room."""
    if copies > spec.replicas and best is None:
        message = (
            f"each copy needs a pod of its own, and spec.replicas is {copies} where the pool's is "
            f"{spec.replicas}; raise the pool's, or lower this one"
        )
        return Blocker(DOES_NOT_FIT, message, stalls=True)
    if best is None:
        return Blocker("AwaitingPool", "the pool has no pod that can take a copy yet; its status says why")
    footprint = revision.footprint(spec)
    what = f"{f'copy {placed + 1} of ' if placed else ''}revision {revision.revision}"
    if best.slots + footprint.slots > SLOTS:
        message = (
            f"{what} needs {footprint.slots} of a pod's {SLOTS} slots, and the emptiest pod has only "
            f"{SLOTS - best.slots} free; raise the pool's spec.replicas"
        )
        return Blocker(DOES_NOT_FIT, message)
    estimated = f"estimated from {format_bytes(revision.size)} of files" if revision.size else "the minimum"
    source = "as spec.pool.memory says" if revision.memory else estimated
    message = (
        f"{what} needs {format_bytes(footprint.memory)} ({source}), and the most that fits is "
        f"{format_bytes(best.largest_fit)}: the emptiest pod offers {format_bytes(spec.offered)}, has "
        f"{format_bytes(best.used)} in use, and keeps as much free as its largest model takes, for updates; "
        "raise the pool's spec.memory or spec.replicas, or lower spec.pool.memory"
    )
    return Blocker(DOES_NOT_FIT, message)


def drain_blocker(
    pods: Sequence[PoolPod],
    pod_plan: PodPlan,
    assignments: Mapping[str, Mapping[str, Assignment]],
    unplaced: Mapping[str, Blocker],
    now: datetime,
) -> Blocker | None:
    """Name a member that cannot move off a retiring pod, and say why. None while they are all moving."""
    by_name = {pod.name: pod for pod in pods}
    changes = (assignment.since for by_pod in assignments.values() for assignment in by_pod.values())
    last_change = max(filter(None, [*changes, *(pod.pod.created for pod in pods)]), default=now)

    def causes(member: str) -> Iterator[Blocker]:
        pending = [
            (by_name[pod], assignment)
            for pod, assignment in assignments[member].items()
            if pod not in pod_plan.draining and not by_name[pod].answers_for(member, assignment.uid)
        ]
        if member in unplaced and not pending:
            yield unplaced[member]
        yield from filter(None, (pod.blocker_for(member, assignment) for pod, assignment in pending))
        if now - last_change > DRAIN_TIMEOUT and (pending or member not in unplaced):
            why = (
                f"its copy in the pod {pending[0][0].name} is not serving yet"
                if pending
                else "it has not moved"
            )
            yield Blocker(drain_reason(pod_plan), f"{why}; its own status says more", stalls=True)

    blockers = (
        replace(cause, message=f"the pod {pod} cannot be drained of {member}: {cause.message}")
        for member, by_pod in sorted(assignments.items())
        for pod in sorted(by_pod.keys() & pod_plan.retiring)
        if not by_pod[pod].leaving
        for cause in causes(member)
    )
    return most_serious(blockers, now)


def drain_reason(pod_plan: PodPlan) -> str:
    return "RollingOut" if pod_plan.rolling else "Shrinking"


def most_serious(blockers: Iterable[Blocker], now: datetime) -> Blocker | None:
    """Return the first blocker that stalls, or else the first."""
    return max(blockers, key=lambda blocker: blocker.is_stalling(now), default=None)
