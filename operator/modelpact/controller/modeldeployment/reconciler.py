"""One reconcile of a ModelDeployment: observe, plan, apply, report."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce

from modelpact.agentapi.trial import TrialPhase
from modelpact.api.deployment import Metadata
from modelpact.api.names import CANDIDATE_LABEL, MODEL_LABEL
from modelpact.api.schema import Json
from modelpact.controller import optional_children
from modelpact.controller.component import Component, NotObservedError, Target, Traffic
from modelpact.controller.context import Dependencies, ResourceContext
from modelpact.controller.labels import propagate_labels
from modelpact.controller.restore.records import RecordReader
from modelpact.controller.samples import with_stored_samples
from modelpact.controller.status_writer import previous_status, write_status
from modelpact.controller.targets.dedicated.target import DedicatedTarget
from modelpact.controller.targets.modelmesh.target import ModelMeshTarget
from modelpact.controller.targets.pool import PoolTarget
from modelpact.controller.threads import compute, json_size
from modelpact.controller.traffic import GatewayTraffic, ServiceTraffic
from modelpact.kube import kinds
from modelpact.kube.blockers import Blocker
from modelpact.kube.client import ApiError
from modelpact.kube.conditions import wait_deadlines
from modelpact.kube.informer import Watch
from modelpact.kube.labels import chosen_labels
from modelpact.kube.workqueue import Key
from modelpact.revisions.candidates import with_stored_steps
from modelpact.revisions.request import read_request
from modelpact.revisions.rollout import frozen_plan, plan_rollout
from modelpact.revisions.state import Observed, Plan, StatusDetails
from modelpact.revisions.status import RETRY, requeue_after, seconds_until, status_of

_CHILDREN = (kinds.CONFIG_MAP, kinds.DEPLOYMENT, kinds.POD, kinds.SERVICE)
_MODEL_MESH_CHILDREN = (kinds.INFERENCE_SERVICE, kinds.SERVING_RUNTIME, kinds.JOB)
WATCHES = (
    *(Watch(kind, MODEL_LABEL, kinds.MODEL_DEPLOYMENT) for kind in (*_CHILDREN, *_MODEL_MESH_CHILDREN)),
    Watch(kinds.POD, CANDIDATE_LABEL, kinds.MODEL_DEPLOYMENT),
    *optional_children.WATCHES,
)


class ModelDeploymentReconciler:
    """Reconciles every ModelDeployment."""

    def __init__(self, shared: Dependencies) -> None:
        self._shared = shared
        self._contexts: dict[Key, ResourceContext] = {}

    async def reconcile(self, key: Key) -> float | None:
        """Return the seconds until the next reconcile, or None if the resource is gone."""
        manifest = await self._shared.api.find(kinds.MODEL_DEPLOYMENT.path(key.namespace, key.name))
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            return None if await self._clean_up(key) else RETRY
        owner = Metadata.model_validate(manifest["metadata"])
        is_recreated = key in self._contexts and self._contexts[key].owner.uid != owner.uid
        if is_recreated and not await self._clean_up(key):
            raise NotObservedError(
                "the InferenceServices of an earlier resource of this name are still being deleted"
            )
        if key not in self._contexts:
            on_mesh = "modelMesh" in manifest["spec"]
            self._contexts[key] = ResourceContext(self._shared, key, owner, on_mesh=on_mesh)
        context, shared = self._contexts[key], self._shared
        labels = context.children.propagated = chosen_labels(manifest, shared.defaults.propagated_labels)
        try:
            wait = await _reconcile(context, owner, manifest)
        except ApiError as error:
            # It may last, and other resources' upgrades must not wait for it.
            if not error.is_retryable:
                self._shared.limiter.note(key)
            raise
        return min(
            wait,
            await propagate_labels(shared.api, shared.inventory, kinds.MODEL_DEPLOYMENT, manifest, labels),
        )

    async def _clean_up(self, key: Key) -> bool:
        """Let the targets release a deleted resource. The garbage collector removes its children."""
        context = self._contexts.get(key) or ResourceContext(self._shared, key, Metadata(name=key.name))
        if done := all([await target.cleanup() for target in _targets_of(context)]):
            self._contexts.pop(key, None)
        return done


async def _reconcile(context: ResourceContext, owner: Metadata, manifest: Json) -> float:
    """Observe, plan, apply and report. Return the seconds until the next reconcile."""
    targets = _targets_of(context)
    components = [*_traffic_of(context), *targets]
    observed, config_maps = await _observe(context, components, owner, manifest)

    now = datetime.now(UTC)
    plan = await compute(context.size, plan_rollout, observed, context.shared.defaults, now)
    for target in () if plan.frozen else targets:
        plan = target.amend_plan(observed, plan, now)

    failure = await context.children.attempt(_apply(context, components, observed, plan, config_maps))
    if failure:
        # Go on from the stored state, so that no pool acts on a verdict that was not saved.
        stored = frozen_plan(observed)
        await _apply(context, components, observed, stored, config_maps)
        if failure.stalls and plan.history.trial_in(TrialPhase.VERIFYING):
            # The refused object may be the trial's, which must not cost the resource its readiness.
            context.trial_refusal = Blocker(failure.reason, failure.message, since=now)
            return 0
        plan = with_stored_steps(plan, stored)
    optional = {
        child: desired
        for component in components
        for child, desired in component.optional_children(observed, plan, now).items()
    }
    parts = [await optional_children.sync_optional_children(context, optional, observed.previous)]

    parts += [component.details(observed, plan, now) for component in components]
    details = reduce(StatusDetails.merged, parts, StatusDetails(failure=failure))
    status = await compute(context.size, status_of, observed, plan, details, now)
    await write_status(context.shared.api, kinds.MODEL_DEPLOYMENT, manifest, status)
    return min(requeue_after(observed, plan, details, now), seconds_until(wait_deadlines(status), now))


def _targets_of(context: ResourceContext) -> list[Target]:
    # A pool may still hold an earlier resource of this name, whatever this one runs on.
    return [ModelMeshTarget(context) if context.on_mesh else DedicatedTarget(context), PoolTarget(context)]


def _traffic_of(context: ResourceContext) -> list[Traffic]:
    # ModelMesh has a Service of its own.
    return [] if context.on_mesh else [ServiceTraffic(context), GatewayTraffic(context)]


async def _observe(
    context: ResourceContext, components: Sequence[Component], owner: Metadata, manifest: Json
) -> tuple[Observed, dict[str, Json]]:
    """Read the spec, the records, and what runs. Also return the records' ConfigMaps, by name."""
    size = json_size(manifest["spec"])
    request = await compute(size, read_request, manifest, context.shared.defaults.package_index)
    records = RecordReader(context, manifest)
    request, _ = await asyncio.gather(
        with_stored_samples(context.shared.api, owner.namespace, request, size), records.read()
    )
    await records.adopt(request)
    observed = Observed(
        owner, request, previous_status(manifest), records.history, triton_turn=context.triton_turn
    )
    for component in components:
        observed = await component.observe(observed)
    if request.suspended:  # Nothing else reads them then, and they must go when the resource does.
        await optional_children.adopt_optional_children(context)
    blocker = await records.blocker(request)
    await context.adopter.report(manifest)
    return replace(observed, blocker=blocker or observed.blocker), records.config_maps


async def _apply(
    context: ResourceContext,
    components: Sequence[Component],
    observed: Observed,
    plan: Plan,
    config_maps: Mapping[str, Json],
) -> None:
    # Verdicts are written first. If a refused revision were removed before that, a crash would retry it.
    await context.records.write(plan, config_maps, context.size)
    for component in components:
        await component.apply(observed, plan)
    await context.records.write_spares(plan, config_maps, context.size)
    await context.records.delete_unused(plan, config_maps)
