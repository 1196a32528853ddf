"""What a pool tells each of its members. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from modelpact.agentapi.assignments import Assignment
from modelpact.agentapi.report import AgentReport, Phase
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.plan import Plan
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus
from modelpact.controller.pods import Pod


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


def _copies(pool: str, member: str, pod: PoolPod, seat: Assignment) -> Iterator[Pod]:
    told = pod.told_of(member, seat.uid)
    for revision in filter(None, dict.fromkeys([seat.active_revision, *seat.revisions])):
        report = (told and told.revisions.get(revision)) or AgentReport(phase=Phase.FETCHING)
        yield replace(
            pod.pod,
            pool=pool,
            revision=revision,
            created=seat.since or pod.pod.created,
            ready=revision == seat.active_revision and pod.answers_for(member, seat.uid),
            report=report if pod.report else None,
        )
