"""The resource's Service, which selects its own pods or a pool's, and the headless one beside it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from modelpact.api.names import SERVES_PREFIX
from modelpact.api.schema import Json
from modelpact.controller.optional_children import HEADLESS_SERVICE, OptionalChild
from modelpact.controller.traffic.base import Traffic, service_for
from modelpact.kube.kinds import SERVICE
from modelpact.render import children
from modelpact.render.metadata import selector
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.location import POOL, Location
from modelpact.revisions.state import Observed, Plan


class ServiceTraffic(Traffic):
    _live: Json | None = None

    async def observe(self, observed: Observed) -> Observed:
        self._live = await self.context.find(SERVICE)
        if self._live is None:
            return observed
        pool = (self._live["spec"].get("selector") or {}).get(SERVES_PREFIX + observed.owner.name)
        return replace(
            observed,
            traffic=Location(POOL, pool) if pool else Location(),
            blocker=self.context.name_conflict(SERVICE, self._live),
        )

    async def apply(self, observed: Observed, plan: Plan) -> None:
        if not plan.frozen:
            await self.context.children.apply(SERVICE, service_for(observed, plan), self._live)

    def optional_children(
        self, observed: Observed, plan: Plan, now: datetime
    ) -> Mapping[OptionalChild, Json | None]:
        if plan.frozen or observed.request.written is None:
            return {}
        return {HEADLESS_SERVICE: children.headless(service_for(observed, plan))}

    def details(self, observed: Observed, plan: Plan, now: datetime) -> StatusDetails:
        labels = selector(observed.owner.name, observed.request.location.pool)
        return StatusDetails(
            endpoints=children.endpoints(observed.owner), selector=",".join(map("=".join, labels.items()))
        )
