"""Everything that one reconcile of a pool decides. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import ValidationError

from modelpact.agentapi.assignments import PoolFallback
from modelpact.api.pool import ModelPool, PoolSpec
from modelpact.api.schema import Json
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.validation import violations_in
from modelpact.controller.modelpool.assignment_plan import (
    AssignmentPlan,
    current_assignments,
    plan_assignments,
)
from modelpact.controller.modelpool.blockers import drain_blocker
from modelpact.controller.modelpool.fallback import (
    last_running_spec,
    next_fallback,
    read_fallback,
    spec_to_run,
)
from modelpact.controller.modelpool.observation import ObservedPool
from modelpact.controller.modelpool.pod_plan import PodPlan, plan_pods
from modelpact.controller.modelpool.requests import PlacementRequest
from modelpact.kube.blockers import Blocker
from modelpact.revisions.empty_fields import empty_switches
from modelpact.revisions.satisfaction import advice


@dataclass(frozen=True)
class PoolPlan:
    """What a pool's children are to be."""

    models: AssignmentPlan
    # The spec that the pods are to have. With None there is no valid one, and the children are left alone.
    spec: PoolSpec | None = None
    pods: PodPlan = field(default_factory=PodPlan)
    fallback: PoolFallback | None = None
    # What is wrong with the resource's spec, and why a retiring pod is not being drained.
    spec_blocker: Blocker | None = None
    drain_blocker: Blocker | None = None


def plan_pool(
    manifest: Json,
    observed: ObservedPool,
    requests: Mapping[str, PlacementRequest | None],
    owners: Mapping[str, str],
    refusal: Blocker | None,
    now: datetime,
) -> PoolPlan:
    """Plan the pool's pods, and then its models. `refusal` is why the API server refused the last plan."""
    pods, fallback = observed.pods, read_fallback(manifest["metadata"]["name"], observed.config_maps)
    spec: PoolSpec | None
    try:
        spec = ModelPool.model_validate(manifest | {"status": {}}).spec
        if faults := list(empty_switches(manifest)):
            spec = last_running_spec(spec, pods, fallback)
    except ValidationError as error:
        spec, faults = None, list(violations_in(error, ModelPool))
    invalid = Blocker(INVALID_SPEC.name, advice(faults), stalls=True) if faults else None
    if spec is None:
        return PoolPlan(AssignmentPlan(current_assignments(pods, {}, now), {}, owners), spec_blocker=invalid)
    fallback = next_fallback(fallback, spec, pods, refusal, now)
    spec = spec_to_run(spec, fallback)
    pod_plan = plan_pods(spec, pods, now, evicting=observed.evicting)
    models = plan_assignments(spec, pods, pod_plan, requests, owners, now)
    undrained = drain_blocker(pods, pod_plan, models.assignments, models.blockers, now)
    return PoolPlan(models, spec, pod_plan, fallback, invalid, undrained)
