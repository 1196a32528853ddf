"""Gateway API routes to the Service. One that would leak a model or split a sequence is withheld."""

from collections.abc import Mapping
from datetime import datetime

from modelpact.api.schema import Json
from modelpact.controller.optional_children import ROUTES, ROUTES_READY, OptionalChild
from modelpact.controller.traffic.base import Traffic, running_records, serves_sequences
from modelpact.kube.conditions import ConditionValue
from modelpact.render.children import routes_of, withheld_routes
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.satisfaction import advice
from modelpact.revisions.state import Observed, Plan


class GatewayTraffic(Traffic):
    """Routes are optional children, so they never hold a rollout up."""

    def optional_children(
        self, observed: Observed, plan: Plan, now: datetime
    ) -> Mapping[OptionalChild, Json | None]:
        # A route that may not exist is deleted even from a suspended resource.
        withheld = {child: None for child in ROUTES if child.kind.name in self._withheld(observed, plan)}
        if plan.frozen or (resource := observed.request.written) is None:
            return withheld
        served_as = [record.resource.model_name for record in running_records(observed, plan)]
        routes = {route["kind"]: route for route in routes_of(resource, plan.traffic.pool, served_as)}
        return {child: routes.get(child.kind.name) for child in ROUTES} | withheld

    def details(self, observed: Observed, plan: Plan, now: datetime) -> StatusDetails:
        reason = next(iter(self._withheld(observed, plan).values()), None)
        return StatusDetails(conditions={ROUTES_READY: reason} if reason else {})

    def _withheld(self, observed: Observed, plan: Plan) -> dict[str, ConditionValue]:
        """Return, by kind, the routes that must not exist, each with the condition that says why."""
        resource, placements = observed.request.written, self.context.shared.placements
        if resource is None or not (resource.spec.routes.http or resource.spec.routes.grpc):
            return {}
        # A route goes before a move into a pool, and comes back only after a move out of it.
        names = (plan.traffic.pool, plan.goal.location.pool if plan.goal else None)
        pools = {name: placements.pool_spec(self.context.key.namespace, name) for name in names if name}
        withheld = withheld_routes(resource.spec, pools, sequential=serves_sequences(observed, plan))
        return {
            kind: ConditionValue(False, reason, advice([fault])) for kind, (reason, fault) in withheld.items()
        }
