"""The interface between a plan and the objects that clients connect through."""

from modelpact.agentapi.record import Record
from modelpact.api.schema import Json
from modelpact.controller.component import Component
from modelpact.render import children
from modelpact.revisions.state import Observed, Plan


class Traffic(Component):
    """Sends clients to `plan.traffic`. Within that location, readiness decides which replicas answer."""


def running_records(observed: Observed, plan: Plan) -> list[Record]:
    """Return the records of the revisions that have replicas."""
    return list(filter(None, (plan.history.get(replica.revision) for replica in observed.replicas)))


def serves_sequences(observed: Observed, plan: Plan) -> bool:
    """Whether a revision that runs, or is about to, keeps state between a client's requests."""
    goal = [plan.history[plan.goal.revision]] if plan.goal else []
    return any(record.is_sequential for record in (*goal, *running_records(observed, plan)))


def service_for(observed: Observed, plan: Plan) -> Json:
    """Render the Service that selects the plan's location."""
    return children.service(observed.owner, plan.traffic.pool, sequential=serves_sequences(observed, plan))
