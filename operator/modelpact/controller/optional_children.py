"""The children that a model can serve without. A problem with one is a condition, and never a stall."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from modelpact.api.names import MODEL_LABEL
from modelpact.api.schema import Json
from modelpact.api.status import Status
from modelpact.controller.child_conditions import (
    hpa_condition,
    route_condition,
    scaled_object_condition,
    worst,
)
from modelpact.controller.context import ResourceContext
from modelpact.controller.watches import Watch
from modelpact.kube.children import BlockedError
from modelpact.kube.client import ApiError
from modelpact.kube.conditions import ConditionValue
from modelpact.kube.kinds import (
    DISRUPTION_BUDGET,
    GRPC_ROUTE,
    HPA,
    HTTP_ROUTE,
    MODEL_DEPLOYMENT,
    SCALED_OBJECT,
    SERVICE,
    Kind,
)
from modelpact.render.children import HEADLESS
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.summary import RETRY

ROUTES_READY = "RoutesReady"


@dataclass(frozen=True)
class OptionalChild:
    """One such child: its kind, what follows the resource's name in its own, and its condition."""

    kind: Kind
    condition: str
    # Reads the condition from the live object. Without this, the condition appears only when it is false.
    read_condition: Callable[[Json], ConditionValue] | None = None
    suffix: str = ""


HEADLESS_SERVICE = OptionalChild(SERVICE, "HeadlessServiceReady", suffix=HEADLESS)
SCALING = (
    OptionalChild(DISRUPTION_BUDGET, "DisruptionBudgetReady"),
    OptionalChild(HPA, "AutoscalerReady", hpa_condition),
    OptionalChild(SCALED_OBJECT, "AutoscalerReady", scaled_object_condition),
)
ROUTES = tuple(OptionalChild(kind, ROUTES_READY, route_condition) for kind in (HTTP_ROUTE, GRPC_ROUTE))
WATCHES = tuple(Watch(child.kind, MODEL_LABEL, MODEL_DEPLOYMENT) for child in (*SCALING, *ROUTES))


async def sync_optional_children(
    context: ResourceContext, desired: Mapping[OptionalChild, Json | None], previous: Status
) -> StatusDetails:
    """Apply or delete these children, and return their conditions. Other children keep theirs."""
    values, failed = defaultdict(list), False
    # Deletions go first, since KEDA refuses a Deployment that has an HPA.
    for child, manifest in sorted(desired.items(), key=lambda item: item[1] is not None):
        try:
            value = await _sync(context, child, manifest)
        except BlockedError as error:
            value, failed = ConditionValue(False, error.blocker.reason, str(error)), True
        except ApiError as error:
            if error.is_retryable:
                raise
            message = f"the {child.kind.name} cannot be written: {error}"
            value, failed = ConditionValue(False, "ApplyFailed", message), True
        if value:
            values[child.condition].append(value)
    untouched = {child.condition for child in (HEADLESS_SERVICE, *SCALING, *ROUTES) if child not in desired}
    conditions = {
        old.type: ConditionValue({"True": True, "False": False}.get(old.status), old.reason, old.message)
        for old in previous.conditions or ()
        if old.type in untouched
    }
    details = StatusDetails(conditions=conditions | {name: worst(found) for name, found in values.items()})
    # No event will say when a failed write can succeed.
    return details.merged(StatusDetails(requeue_after=RETRY)) if failed else details


async def _sync(
    context: ResourceContext, child: OptionalChild, manifest: Json | None
) -> ConditionValue | None:
    name = context.owner.name + child.suffix
    if manifest is None:
        with suppress(BlockedError):  # We cannot have made one of a kind that we cannot read.
            if live := await context.find_optional(child.kind, name):
                await context.children.delete(child.kind, live)
        return None
    live = await context.find_optional(child.kind, name)
    await context.children.apply(child.kind, manifest, live)
    return child.read_condition(live or manifest) if child.read_condition else None
