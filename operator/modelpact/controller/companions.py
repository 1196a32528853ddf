"""Keeping the children that a model can serve without. Their trouble is a condition, and never a stall."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from modelpact.api.deployment import Metadata
from modelpact.api.names import MODEL_LABEL
from modelpact.api.schema import Json
from modelpact.api.status import Status
from modelpact.controller.acceptance import hpa_claim, route_claim, scaled_object_claim, worst
from modelpact.controller.watches import Watch
from modelpact.kube.children import BlockedError, Children
from modelpact.kube.client import ApiError
from modelpact.kube.conditions import ConditionValue
from modelpact.kube.kinds import MODEL_DEPLOYMENT, SERVICE, Kind
from modelpact.render.exposure import GATEWAY_API, HEADLESS
from modelpact.render.scaling import KEDA_API

BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
HPA = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
SCALED_OBJECT = Kind(KEDA_API, "ScaledObject", "scaledobjects")
HTTP_ROUTE = Kind(GATEWAY_API, "HTTPRoute", "httproutes")
GRPC_ROUTE = Kind(GATEWAY_API, "GRPCRoute", "grpcroutes")
ROUTES_READY = "RoutesReady"


@dataclass(frozen=True)
class Slot:
    kind: Kind
    condition: str
    # What the live object says of itself. Without one, the condition appears only when it is false.
    claim: Callable[[Json], ConditionValue] | None = None
    suffix: str = ""


SLOTS = (
    Slot(SERVICE, "HeadlessServiceReady", suffix=HEADLESS),
    Slot(BUDGET, "DisruptionBudgetReady"),
    Slot(HPA, "AutoscalerReady", hpa_claim),
    Slot(SCALED_OBJECT, "AutoscalerReady", scaled_object_claim),
    Slot(HTTP_ROUTE, ROUTES_READY, route_claim),
    Slot(GRPC_ROUTE, ROUTES_READY, route_claim),
)
WATCHES = tuple(Watch(slot.kind, MODEL_LABEL, MODEL_DEPLOYMENT) for slot in SLOTS if slot.kind != SERVICE)


class Companions:
    def __init__(self, find: Callable[[Kind, str], Awaitable[Json | None]], children: Children) -> None:
        """`find` takes a name, and raises BlockedError for a kind that cannot be read."""
        self._find, self._children = find, children
        # Something could not be written, and no event will say when it can.
        self.is_blocked = False

    async def keep(self, owner: Metadata, desired: Sequence[Json]) -> dict[str, ConditionValue]:
        """Makes these the only ones, and returns their conditions."""
        wanted = {each["kind"]: each for each in desired}
        claims: dict[str, list[ConditionValue]] = {}
        self.is_blocked = False
        # The unwanted go first, since KEDA refuses a target that has an HPA.
        for slot in sorted(SLOTS, key=lambda slot: slot.kind.name in wanted):
            try:
                if manifest := wanted.get(slot.kind.name):
                    claim = await self._apply(owner, slot, manifest)
                else:
                    await self._remove(owner, slot)
                    claim = None
            except BlockedError as obstruction:
                claim, self.is_blocked = (
                    ConditionValue(False, obstruction.blocker.reason, str(obstruction)),
                    True,
                )
            except ApiError as error:
                if error.is_retryable:
                    raise
                message = f"the {slot.kind.name} cannot be written: {error}"
                claim, self.is_blocked = ConditionValue(False, "ApplyFailed", message), True
            if claim:
                claims.setdefault(slot.condition, []).append(claim)
        return {condition: worst(found) for condition, found in claims.items()}

    async def remove(self, owner: Metadata, kinds: Collection[str]) -> None:
        """Removes those of these kinds, and leaves the rest as they are."""
        for slot in SLOTS:
            if slot.kind.name in kinds:
                await self._remove(owner, slot)

    async def _apply(self, owner: Metadata, slot: Slot, manifest: Json) -> ConditionValue | None:
        live = await self._find(slot.kind, owner.name + slot.suffix)
        await self._children.apply(slot.kind, manifest, live)
        return slot.claim(live or manifest) if slot.claim else None

    async def _remove(self, owner: Metadata, slot: Slot) -> None:
        with suppress(BlockedError):  # We cannot have made one of a kind that we cannot read.
            if live := await self._find(slot.kind, owner.name + slot.suffix):
                await self._children.delete(slot.kind, live)


def as_they_stood(status: Status) -> dict[str, ConditionValue]:
    """For a suspended resource, whose companions are left alone."""
    types = {slot.condition for slot in SLOTS}
    return {
        each.type: ConditionValue({"True": True, "False": False}.get(each.status), each.reason, each.message)
        for each in status.conditions or ()
        if each.type in types
    }
