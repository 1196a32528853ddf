"""What a pool tells each of its members. No I/O."""

from collections.abc import Iterator, Mapping, Sequence

from modelpact.agentapi.assignments import Assignment
from modelpact.agentapi.report import AgentReport, Phase
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.plan import Plan
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus
from modelpact.revisions.location import POOL, Location
from modelpact.revisions.replica import Replica


def placement_statuses(
    pool: str, pods: Sequence[PoolPod], plan: Plan, wishes: Mapping[str, PlacementRequest | None]
) -> dict[str, PlacementStatus]:
    by_name = {pod.name: pod for pod in pods}

    def standing(member: str) -> PlacementStatus:
        seats = {
            pod: seat for pod, seat in sorted(plan.assignments.get(member, {}).items()) if not seat.leaving
        }
        copies = (each for pod, seat in seats.items() for each in _copies(pool, member, by_name[pod], seat))
        asked = max((seat.copies for seat in seats.values()), default=0)
        wish = wishes.get(member)
        uid = wish.uid if wish else next((seat.uid for seat in seats.values()), "")
        return PlacementStatus(uid, wish, tuple(copies), plan.shortfalls.get(member), asked)

    return {
        member: standing(member) for member in {*plan.assignments, *plan.shortfalls, *plan.owners.values()}
    }


def _copies(pool: str, member: str, pod: PoolPod, seat: Assignment) -> Iterator[Replica]:
    told = pod.told_of(member, seat.uid)
    for revision in filter(None, dict.fromkeys([seat.active_revision, *seat.revisions])):
        report = told.revisions.get(revision) if told else None
        if report is None and pod.report:
            report = AgentReport(phase=Phase.FETCHING, level=pod.report.level)
        yield Replica(
            name=pod.name,
            revision=revision,
            location=Location(POOL, pool),
            ready=revision == seat.active_revision and pod.answers_for(member, seat.uid),
            started=max(filter(None, (seat.since, pod.pod.created, pod.pod.placed))),
            report=report,
            # With a report it is always now, and that would wake every member at each reconcile.
            last_seen=None if report else pod.pod.last_seen,
            has_address=pod.pod.address is not None,
            blocker=pod.pod.blocker,
        )
