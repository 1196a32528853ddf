"""A pool's status, and what each of its members is told. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from modelpact.api.deployment import Metadata
from modelpact.api.names import POOL_LABEL
from modelpact.api.pool import Memory, Models, PoolSpec, PoolStatus
from modelpact.api.record import Phase, PodReport
from modelpact.api.scalars import quantity
from modelpact.api.seating import Seat
from modelpact.api.status import Status
from modelpact.controller import conditions
from modelpact.controller.conditions import AVAILABLE, Claim, Progress, Summary
from modelpact.controller.obstacles import Obstacle
from modelpact.controller.pods import Pod
from modelpact.controller.pools.fleet import Fleet
from modelpact.controller.pools.observation import PoolPod
from modelpact.controller.pools.placement import Room
from modelpact.controller.pools.plan import Plan, hosts_of
from modelpact.controller.pools.wishes import Standing, Wish
from modelpact.render.pool import pool_revision


def standings(
    pool: str, pods: Sequence[PoolPod], plan: Plan, wishes: Mapping[str, Wish | None]
) -> dict[str, Standing]:
    by_name = {pod.name: pod for pod in pods}

    def standing(member: str) -> Standing:
        seats = {pod: seat for pod, seat in sorted(plan.seats.get(member, {}).items()) if not seat.leaving}
        copies = (each for pod, seat in seats.items() for each in _copies(pool, member, by_name[pod], seat))
        asked = max((seat.copies for seat in seats.values()), default=0)
        wish = wishes.get(member)
        uid = wish.uid if wish else next((seat.uid for seat in seats.values()), "")
        return Standing(uid, wish, tuple(copies), plan.shortfalls.get(member), asked)

    return {member: standing(member) for member in {*plan.seats, *plan.shortfalls, *plan.owners.values()}}


def _copies(pool: str, member: str, pod: PoolPod, seat: Seat) -> Iterator[Pod]:
    told = pod.told_of(member, seat.uid)
    for revision in filter(None, dict.fromkeys([seat.holding, *seat.revisions])):
        report = (told and told.revisions.get(revision)) or PodReport(phase=Phase.FETCHING)
        yield replace(
            pod.pod,
            pool=pool,
            revision=revision,
            created=seat.since or pod.pod.created,
            ready=revision == seat.holding and pod.answers_for(member, seat.uid),
            report=report if pod.report else None,
        )


def status_of(
    pool: Metadata,
    spec: PoolSpec | None,
    pods: Sequence[PoolPod],
    fleet: Fleet | None,
    plan: Plan,
    members: Mapping[str, Standing],
    previous: Status,
    obstacle: Obstacle | None,
    now: datetime,
    more: Mapping[str, Claim] | None = None,
) -> PoolStatus:
    """With no spec or fleet there is an obstacle, which says what is invalid."""
    ready = sum(pod.pod.ready for pod in pods)
    models = Models(
        total=len({*plan.seats, *plan.shortfalls}),
        serving=sum(any(copy.ready for copy in each.copies) for each in members.values()),
        unplaced=len(plan.shortfalls),
        copies=sum(map(len, plan.seats.values())),
    )
    if spec and fleet:
        obstacle = obstacle or next(_obstacles(spec, pods, fleet, plan), None)
    count = "1 pod is ready" if ready == 1 else f"{ready} pods are ready"
    at_rest = Summary(Progress.READY, "Serving" if pods else "ScaledToZero", count)
    summary = conditions.held_up(obstacle, now) if obstacle else at_rest
    available = Claim(ready > 0, "Serving" if ready else "NoPodReady", count)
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
    rooms = [Room(host) for host in hosts_of(spec, fleet.ranks, plan.seats)]
    return Memory(
        capacity=quantity(spec.offered * (len(rooms) - len(fleet.vacating))),
        used=quantity(sum(room.used for room in rooms)),
        reserved=quantity(sum(room.reserved for room in rooms)),
        largest_fit=quantity(
            max((room.largest_fit for room in rooms if room.host.rank is not None), default=0)
        ),
    )


def _obstacles(spec: PoolSpec, pods: Sequence[PoolPod], fleet: Fleet, plan: Plan) -> Iterator[Obstacle]:
    revision = pool_revision(spec)
    rolling = any(pod.pod.revision != revision for pod in pods)
    staying = [pod for pod in pods if pod.name not in fleet.retiring]
    for pod in staying:
        if obstacle := pod.pod.obstacle:
            waits = rolling and obstacle.reason == "Unschedulable"
            hint = "; spec.updateStrategy: Replace needs no room for a spare pod" if waits else ""
            yield replace(obstacle, message=obstacle.message + hint)
    for pod in pods:
        if pod.name in fleet.retiring:
            seats = [places[pod.name] for places in plan.seats.values() if pod.name in places]
            leaving = sum(seat.leaving for seat in seats)
            message = (
                f"the pod {pod.name} is being emptied: {len(seats) - leaving} of its models wait for a copy "
                f"elsewhere, and {leaving} for their clients to reconnect"
            )
            yield Obstacle("RollingOut" if rolling else "Shrinking", message)
    for pod in staying:
        if not pod.pod.ready:
            doing = (
                "is bringing its models back"
                if any(seat.holding for seat in pod.seats.values())
                else "is starting"
            )
            yield Obstacle(
                "RollingOut" if rolling else "Starting", f"the pod {pod.name} {doing}", pod.pod.unready_since
            )
    if fleet.missing or rolling:
        yield Obstacle("RollingOut" if rolling else "Starting", "pods are being made")
