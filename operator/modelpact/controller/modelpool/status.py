"""A pool's status. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from modelpact.api.deployment import Metadata
from modelpact.api.names import POOL_LABEL
from modelpact.api.pool import Memory, Models, PoolSpec, PoolStatus
from modelpact.api.scalars import quantity
from modelpact.api.status import Status
from modelpact.controller.modelpool.fleet import Fleet
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.placement import Room
from modelpact.controller.modelpool.plan import Plan, hosts_of
from modelpact.controller.modelpool.requests import PlacementStatus
from modelpact.kube import conditions
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import AVAILABLE, ConditionValue, Progress, Summary
from modelpact.render.pool import pool_revision


def status_of(
    pool: Metadata,
    spec: PoolSpec | None,
    pods: Sequence[PoolPod],
    fleet: Fleet | None,
    plan: Plan,
    members: Mapping[str, PlacementStatus],
    previous: Status,
    obstacle: Blocker | None,
    now: datetime,
    more: Mapping[str, ConditionValue] | None = None,
) -> PoolStatus:
    """With no spec or fleet there is an obstacle, which says what is invalid."""
    ready = sum(pod.pod.ready for pod in pods)
    models = Models(
        total=len({*plan.assignments, *plan.shortfalls}),
        serving=sum(any(copy.ready for copy in each.copies) for each in members.values()),
        unplaced=len(plan.shortfalls),
        copies=sum(map(len, plan.assignments.values())),
    )
    if spec and fleet:
        obstacle = obstacle or next(_obstacles(spec, pods, fleet, plan), None)
    count = "1 pod is ready" if ready == 1 else f"{ready} pods are ready"
    at_rest = Summary(Progress.READY, "Serving" if pods else "ScaledToZero", count)
    summary = conditions.held_up(obstacle, now) if obstacle else at_rest
    available = ConditionValue(ready > 0, "Serving" if ready else "NoPodReady", count)
    return PoolStatus(
        observed_generation=pool.generation,
        conditions=conditions.conditions(
            conditions.claims(summary) | {AVAILABLE: available, **(more or {})},
            previous,
            pool.generation,
            now,
        ),
        replicas=len(pods),
        ready_replicas=ready,
        selector=f"{POOL_LABEL}={pool.name}",
        memory=_memory(spec, fleet, plan) if spec and fleet else None,
        models=models,
    )


def _memory(spec: PoolSpec, fleet: Fleet, plan: Plan) -> Memory:
    rooms = [Room(host) for host in hosts_of(spec, fleet.ranks, plan.assignments)]
    return Memory(
        capacity=quantity(spec.offered * (len(rooms) - len(fleet.vacating))),
        used=quantity(sum(room.used for room in rooms)),
        reserved=quantity(sum(room.reserved for room in rooms)),
        largest_fit=quantity(
            max((room.largest_fit for room in rooms if room.host.rank is not None), default=0)
        ),
    )


def _obstacles(spec: PoolSpec, pods: Sequence[PoolPod], fleet: Fleet, plan: Plan) -> Iterator[Blocker]:
    revision = pool_revision(spec)
    rolling = any(pod.pod.revision != revision for pod in pods)
    staying = [pod for pod in pods if pod.name not in fleet.retiring]
    for pod in staying:
        if obstacle := pod.pod.blocker:
            waits = rolling and obstacle.reason == "Unschedulable"
            hint = "; spec.updateStrategy: Replace needs no room for a spare pod" if waits else ""
            yield replace(obstacle, message=obstacle.message + hint)
    for pod in pods:
        if pod.name in fleet.retiring:
            seats = [places[pod.name] for places in plan.assignments.values() if pod.name in places]
            leaving = sum(seat.leaving for seat in seats)
            message = (
                f"the pod {pod.name} is being emptied: {len(seats) - leaving} of its models wait for a copy "
                f"elsewhere, and {leaving} for their clients to reconnect"
            )
            yield Blocker("RollingOut" if rolling else "Shrinking", message)
    for pod in staying:
        if not pod.pod.ready:
            doing = (
                "is bringing its models back"
                if any(seat.active_revision for seat in pod.assignments.values())
                else "is starting"
            )
            yield Blocker(
                "RollingOut" if rolling else "Starting", f"the pod {pod.name} {doing}", pod.pod.unready_since
            )
    if fleet.missing or rolling:
        yield Blocker("RollingOut" if rolling else "Starting", "pods are being made")
