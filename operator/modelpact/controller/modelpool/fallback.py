"""The pod settings that last gave a pool a ready pod, to go back to if `Replace` cannot start one. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from modelpact.agentapi.assignments import PoolFallback
from modelpact.agentapi.replacement import ReplacementPhase
from modelpact.api.deployment import Metadata
from modelpact.api.operation import UpdateStrategy
from modelpact.api.pool import PoolSpec
from modelpact.api.schema import Json
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.replacement import advance, explained, is_in
from modelpact.kube.blockers import Blocker
from modelpact.render.defaults import Defaults
from modelpact.render.metadata import pool_child
from modelpact.render.pool import pod_settings, pool_revision, with_pod_settings

_KEY = "fallback.json"


def next_fallback(
    fallback: PoolFallback | None,
    spec: PoolSpec,
    pods: Sequence[PoolPod],
    refusal: Blocker | None,
    now: datetime,
) -> PoolFallback | None:
    """`refusal` is the API server's answer to the last try at making a pod."""
    revision = pool_revision(spec)
    if ready := next((pod for pod in _pods_of(revision, pods) if pod.pod.ready), None):
        return PoolFallback(revision=revision, settings=pod_settings(spec), image=ready.image)
    if fallback is None:
        return None
    if fallback.revision == revision or spec.update_strategy is not UpdateStrategy.REPLACE:
        return fallback.replace(attempted=None, replacement=None)
    same_update = fallback.attempted == revision
    obstacle = _obstacle(revision, pods, refusal if same_update else None) or _slow_start(revision, pods)
    old_pods_ready = sum(pod.pod.ready for pod in _pods_of(fallback.revision, pods)) >= spec.replicas
    replacement = advance(fallback.replacement if same_update else None, obstacle, old_pods_ready, now)
    return fallback.replace(attempted=revision, replacement=replacement)


def spec_to_run(spec: PoolSpec, fallback: PoolFallback | None) -> PoolSpec:
    """The old pods while they come back, and from then on the new ones only beside them."""
    if fallback and is_in(fallback.replacement, ReplacementPhase.RESTORING):
        return with_pod_settings(spec, fallback.settings)
    if fallback and is_in(fallback.replacement, ReplacementPhase.RESTORED):
        return spec.replace(update_strategy=UpdateStrategy.SURGE)
    return spec


def spec_as_it_ran(spec: PoolSpec, pods: Sequence[PoolPod], fallback: PoolFallback | None) -> PoolSpec | None:
    """For a spec whose pod settings are refused: the pods that the pool has had, if any."""
    if fallback:
        return with_pod_settings(spec, fallback.settings)
    return spec if _pods_of(pool_revision(spec), pods) else None


def defaults_for(
    spec: PoolSpec, pods: Sequence[PoolPod], fallback: PoolFallback | None, defaults: Defaults
) -> Defaults:
    """An upgrade of the operator must not give a pod another Triton than its revision has run on."""
    revision = pool_revision(spec)
    images = [pod.image for pod in _pods_of(revision, pods)]
    images += [fallback.image] if fallback and fallback.revision == revision else []
    return replace(defaults, triton_image=next(filter(None, images), defaults.triton_image))


def update_obstacle(
    fallback: PoolFallback | None, pods: Sequence[PoolPod], refusal: Blocker | None
) -> Blocker | None:
    """`refusal`, or what is to be said of an update for which the old pods were brought back."""
    if not (fallback and fallback.attempted) or is_in(fallback.replacement, ReplacementPhase.BLOCKED):
        return refusal
    obstacle = _obstacle(fallback.attempted, pods, refusal) if fallback.replacement else refusal
    return explained(fallback.replacement, obstacle, "set spec.updateStrategy to Surge and back")


def config_map_for(pool: Metadata, fallback: PoolFallback) -> Json:
    data = {_KEY: fallback.model_dump_json(exclude_none=True)}
    metadata = pool_child(pool, config_map_name(pool.name))
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def fallback_in(pool: str, config_maps: Mapping[str, Json]) -> PoolFallback | None:
    """None if there is none, or somebody has edited it."""
    text = (config_maps.get(config_map_name(pool), {}).get("data") or {}).get(_KEY, "")
    try:
        fallback = PoolFallback.model_validate_json(text)
        intact = pool_revision(PoolSpec.model_validate(fallback.settings)) == fallback.revision
    except ValueError:
        return None
    return fallback if intact else None


def config_map_name(pool: str) -> str:
    return f"{pool}.fallback"


def _pods_of(revision: str, pods: Sequence[PoolPod]) -> list[PoolPod]:
    return [pod for pod in pods if pod.pod.revision == revision]


def _obstacle(revision: str, pods: Sequence[PoolPod], refusal: Blocker | None) -> Blocker | None:
    return next(filter(None, (pod.pod.blocker for pod in _pods_of(revision, pods))), refusal)


def _slow_start(revision: str, pods: Sequence[PoolPod]) -> Blocker | None:
    """A volume that will not mount shows nowhere in a pod's status."""
    pod = next(iter(_pods_of(revision, pods)), None)
    return Blocker("Starting", f"the pod {pod.name} did not become ready") if pod else None
