"""Everything that one reconcile of a pool decides. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic import ValidationError

from modelpact.agentapi.assignments import PoolFallback, PoolUpgrade, PoolUpgradePhase
from modelpact.agentapi.record import AgentUpgrade
from modelpact.api.pool import ModelPool, PoolSpec
from modelpact.api.resources import DefaultResources
from modelpact.api.schema import Json
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.validation import violations_in
from modelpact.controller.modelpool import assignment_plan, pod_plan
from modelpact.controller.modelpool.assignment_plan import AssignmentPlan
from modelpact.controller.modelpool.holding import plan_holds
from modelpact.controller.modelpool.images import pool_image
from modelpact.controller.modelpool.membership import PlacementRequest
from modelpact.controller.modelpool.observation import ObservedPool, PoolPod
from modelpact.controller.modelpool.pod_plan import PodPlan
from modelpact.controller.modelpool.resources import kept_resources, with_default_memory, with_resources_kept
from modelpact.controller.modelpool.trial_plan import Trials, plan_trials
from modelpact.controller.upgrades.agents import AgentUpgradePolicy, UpgradeState, UpgradeStep, next_step
from modelpact.kube.blockers import Blocker
from modelpact.render.defaults import Defaults
from modelpact.render.pool import pod_name, pool_revision
from modelpact.render.secrets import index_secret_uses
from modelpact.revisions.request import empty_switches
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
    # The Triton image that the pods are to have.
    image: str = ""
    # The pod on which a Triton upgrade tries the members. It is in none of the plans above.
    spare_name: str | None = None
    spare: PoolPod | None = None
    trials: Trials = field(default_factory=dict)
    # The default resources for further pods, unless the API server refuses them.
    resources: DefaultResources = field(default_factory=DefaultResources)

    @property
    def upgrade(self) -> PoolUpgrade | None:
        return self.fallback.upgrade if self.fallback else None

    @property
    def is_trying(self) -> bool:
        return self.upgrade is not None and self.upgrade.phase is PoolUpgradePhase.TRYING

    @property
    def is_moving(self) -> bool:
        return self.upgrade is not None and self.upgrade.phase is PoolUpgradePhase.MOVING

    def is_settled(self, pods: Sequence[PoolPod]) -> bool:
        """Whether all these are ready, and are the pods that the spec and the held members ask for."""
        planned = self.pods
        is_changing = planned.missing or planned.holds.missing or planned.retiring or planned.rolling
        own = [pod for pod in pods if pod.name not in planned.holding]
        return (
            self.spec is not None
            and 0 < len(own) == self.spec.replicas
            and all(pod.pod.ready for pod in pods)
            and not (is_changing or self._has_copy_to_move(pods))
        )

    def _has_copy_to_move(self, pods: Sequence[PoolPod]) -> bool:
        return any(
            pod.keeps(member) and member not in self.pods.holds.pods
            for pod in pods
            if pod.image not in (None, self.image)
            for member in pod.assignments
        )


def plan_pool(
    manifest: Json,
    observed: ObservedPool,
    requests: Mapping[str, PlacementRequest | None],
    owners: Mapping[str, str],
    refusal: Blocker | None,
    defaults: Defaults,
    now: datetime,
) -> PoolPlan:
    """Plan the pool's pods, and then its models. `refusal` is why the API server refused the last plan."""
    name, pods = manifest["metadata"]["name"], observed.pods
    fallback = pod_plan.read_fallback(name, observed.config_maps)
    spec, invalid = _read_spec(manifest, pods, fallback, defaults)
    if spec is None:
        current = assignment_plan.current_assignments(pods, {}, now)
        return PoolPlan(AssignmentPlan(current, {}, owners), spec_blocker=invalid)
    fallback = pod_plan.next_fallback(
        fallback, spec, pool_image(spec, pods, fallback, defaults), pods, refusal, now
    )
    spec = pod_plan.spec_to_run(spec, fallback)
    image, spare_name = pool_image(spec, pods, fallback, defaults), _spare_name(name, fallback)
    spare = next((pod for pod in pods if pod.name == spare_name), None)
    pods = observed.without(spare_name).pods
    resources = kept_resources(spec, pods, fallback, defaults)
    fallback = with_resources_kept(fallback, spec, resources)
    spec = with_default_memory(spec, pods, resources)

    holds = plan_holds(spec, image, pods, requests)
    if not (fallback and fallback.revision == pool_revision(spec)):
        # Until the pool's image is stored, a pod with these settings on another would be taken for it.
        holds = replace(holds, missing=())
    planned_pods = pod_plan.plan_pods(spec, image, pods, holds, now, evicting=observed.evicting)
    models = assignment_plan.plan_assignments(spec, pods, planned_pods, requests, owners, now)
    unplaced = {**models.blockers, **models.unplaced}
    undrained = assignment_plan.drain_blocker(pods, planned_pods, models.assignments, unplaced, now)
    staying = [pod for pod in observed.pods if pod.name not in planned_pods.draining]
    trials = plan_trials(spec, staying, models.by_pod(), requests, now)
    return PoolPlan(
        models, spec, planned_pods, fallback, invalid, undrained, image, spare_name, spare, trials, resources
    )


def _read_spec(
    manifest: Json, pods: Sequence[PoolPod], fallback: PoolFallback | None, defaults: Defaults
) -> tuple[PoolSpec | None, Blocker | None]:
    """Return the spec to act on, if there is one, and what is wrong with the resource's."""
    spec: PoolSpec | None
    try:
        pool = ModelPool.model_validate(manifest | {"status": {}})
        spec = pool.spec
        if faults := [*empty_switches(manifest), *index_secret_uses(pool, defaults.package_index)]:
            spec = pod_plan.last_running_spec(spec, pods, fallback)
    except ValidationError as error:
        spec, faults = None, list(violations_in(error, ModelPool))
    return spec, Blocker(INVALID_SPEC.name, advice(faults), stalls=True) if faults else None


def _spare_name(pool: str, fallback: PoolFallback | None) -> str | None:
    """Name an upgrade's spare pod. Once the members move, it is a pod like the others."""
    upgrade = fallback.upgrade if fallback else None
    is_spare = upgrade and upgrade.phase is not PoolUpgradePhase.MOVING
    return pod_name(pool, upgrade.pod_suffix) if upgrade and is_spare else None


def plan_agent_upgrade(
    pods: Sequence[PoolPod], plan: PoolPlan, policy: AgentUpgradePolicy | None, granted: bool, now: datetime
) -> tuple[UpgradeStep, dict[str, AgentUpgrade | None]]:
    """Return the upgrade's next step, and the marks that must change, by pod.

    Each turn of an agent upgrade marks one pod, which is then replaced like an outdated one. At most one pod
    has a mark.
    """
    if (spec := plan.spec) is None:
        return UpgradeStep(), {}
    revision = pool_revision(spec)
    current = [pod for pod in pods if pod.pod.revision == revision]
    outdated = [pod for pod in current if policy and pod.pod.agent != policy.image]
    marked = next((pod for pod in current if pod.upgrade), None)
    state = UpgradeState(
        marked.upgrade if marked else None,
        [pod.pod for pod in pods],
        outdated=bool(outdated),
        settled=plan.is_settled(pods) and not (plan.is_trying or plan.is_moving),
        proven=sum(pod.pod.ready for pod in current if pod is not marked) >= spec.replicas,
        draining=bool(plan.pods.retiring),
        drain_blocker=plan.drain_blocker,
    )
    step, chosen = next_step(state, policy, granted, now), marked or next(iter(outdated), None)
    marks = ((pod, step.upgrade if pod is chosen else None) for pod in pods)
    return step, {pod.name: mark for pod, mark in marks if mark != pod.upgrade}
