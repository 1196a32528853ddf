"""Working out what a pool tells each of its members. No I/O."""

from collections.abc import Iterator, Mapping, Sequence

from modelpact.agentapi.assignments import Assignment
from modelpact.agentapi.report import AgentReport, Phase
from modelpact.controller.modelpool.assignment_plan import AssignmentPlan
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus
from modelpact.revisions.location import POOL, Location
from modelpact.revisions.replica import Replica


def placement_statuses(
    pool: str, pods: Sequence[PoolPod], plan: AssignmentPlan, requests: Mapping[str, PlacementRequest | None]
) -> dict[str, PlacementStatus]:
    """Return a status for each member that has an assignment, wants one, or owns a served name."""
    by_name, location = {pod.name: pod for pod in pods}, Location(POOL, pool)

    def status(member: str) -> PlacementStatus:
        request, by_pod = requests.get(member), sorted(plan.assignments.get(member, {}).items())
        staying = [(by_name[pod], assignment) for pod, assignment in by_pod if not assignment.leaving]
        verifying = bool(request and request.stable and request.stable.verifying)
        replicas = (replica for copy in staying for replica in _replicas(member, *copy, location, verifying))
        uid = request.uid if request else next((assignment.uid for _, assignment in staying), "")
        copies = max((assignment.copies for _, assignment in staying), default=0)
        return PlacementStatus(uid, request, tuple(replicas), plan.blockers.get(member), copies)

    return {member: status(member) for member in {*plan.assignments, *plan.blockers, *plan.owners.values()}}


def _replicas(
    member: str, pod: PoolPod, assignment: Assignment, location: Location, verifying: bool
) -> Iterator[Replica]:
    """Yield a replica for each revision that the member has on this pod, or is to have."""
    of_member = pod.report_on(member, assignment.uid)
    for revision in filter(None, dict.fromkeys([assignment.active_revision, *assignment.revisions])):
        report = of_member.revisions.get(revision) if of_member else None
        if report is None and pod.report:
            report = AgentReport(phase=Phase.FETCHING, level=pod.report.level)
        if report and of_member and of_member.errors:
            report = report.replace(blockers=[*of_member.errors, *report.blockers])
        ready = revision == assignment.active_revision and pod.answers_for(member, assignment.uid)
        yield Replica(
            name=pod.name,
            revision=revision,
            location=location,
            ready=ready,
            started=max(filter(None, (assignment.since, pod.pod.created, pod.pod.placed))),
            report=report,
            # With a report it is always now, and that would wake every member at each reconcile.
            last_seen=None if report else pod.pod.last_seen,
            has_address=pod.pod.address is not None,
            # A copy that serves, and waits for nothing, is not held up by an agent that has fallen behind.
            blocker=pod.pod.blocker or (pod.unapplied if verifying or not ready else None),
        )
