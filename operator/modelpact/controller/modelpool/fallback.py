"""The pod settings that last gave a pool a ready pod, to go back to if `Replace` cannot start one. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from modelpact.agentapi.assignments import PoolFallback
from modelpact.agentapi.record import ReplacementPhase
from modelpact.api.deployment import Metadata
from modelpact.api.pool import PoolSpec
from modelpact.api.schema import Json
from modelpact.api.targets import UpdateStrategy
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.kube.blockers import Blocker
from modelpact.render.assignments import pool_config_map
from modelpact.render.defaults import Defaults
from modelpact.render.pool import pod_settings, pool_revision, with_pod_settings
from modelpact.revisions.replacement import advance_replacement, explain_replacement, is_in

_KEY = "fallback.json"


def next_fallback(
    fallback: PoolFallback | None,
    spec: PoolSpec,
    pods: Sequence[PoolPod],
    refusal: Blocker | None,
    now: datetime,
) -> PoolFallback | None:
    """Return the fallback to store. `refusal` is why the API server refused the last pod."""
    revision = pool_revision(spec)
    if ready := next((pod for pod in _pods_of(revision, pods) if pod.pod.ready), None):
        return PoolFallback(revision=revision, settings=pod_settings(spec), image=ready.image)
    if fallback is None:
        return None
    if fallback.revision == revision or spec.update_strategy is not UpdateStrategy.REPLACE:
        return fallback.replace(attempted=None, replacement=None)
    same_update = fallback.attempted == revision
    # A volume that will not mount shows nowhere in a pod's status.
    slow = (
        Blocker("Starting", f"the pod {pod.name} did not become ready") for pod in _pods_of(revision, pods)
    )
    blocker = _start_blocker(revision, pods, refusal if same_update else None) or next(slow, None)
    old_pods_ready = sum(pod.pod.ready for pod in _pods_of(fallback.revision, pods)) >= spec.replicas
    replacement = advance_replacement(
        fallback.replacement if same_update else None, blocker, old_pods_ready, now
    )
    return fallback.replace(attempted=revision, replacement=replacement)


def spec_to_run(spec: PoolSpec, fallback: PoolFallback | None) -> PoolSpec:
    """Return the spec with the old pod settings while those are being restored, and with Surge afterwards."""
    if fallback and is_in(fallback.replacement, ReplacementPhase.RESTORING):
        return with_pod_settings(spec, fallback.settings)
    if fallback and is_in(fallback.replacement, ReplacementPhase.RESTORED):
        return spec.replace(update_strategy=UpdateStrategy.SURGE)
    return spec


def last_running_spec(
    spec: PoolSpec, pods: Sequence[PoolPod], fallback: PoolFallback | None
) -> PoolSpec | None:
    """Replace a spec's invalid pod settings with those that the pool has run with. None if it never ran."""
    if fallback:
        return with_pod_settings(spec, fallback.settings)
    return spec if _pods_of(pool_revision(spec), pods) else None


def defaults_for(
    spec: PoolSpec, pods: Sequence[PoolPod], fallback: PoolFallback | None, defaults: Defaults
) -> Defaults:
    """Pin the Triton image that this revision has run on, which a newer operator must not change."""
    revision = pool_revision(spec)
    images = [pod.image for pod in _pods_of(revision, pods)]
    images += [fallback.image] if fallback and fallback.revision == revision else []
    return replace(defaults, triton_image=next(filter(None, images), defaults.triton_image))


def update_blocker(
    fallback: PoolFallback | None, pods: Sequence[PoolPod], refusal: Blocker | None
) -> Blocker | None:
    """Return the blocker of an update whose old pods were restored, or else `refusal`."""
    if not (fallback and fallback.attempted) or is_in(fallback.replacement, ReplacementPhase.BLOCKED):
        return refusal
    blocker = _start_blocker(fallback.attempted, pods, refusal) if fallback.replacement else refusal
    return explain_replacement(fallback.replacement, blocker, "set spec.updateStrategy to Surge and back")


def fallback_config_map(pool: Metadata, fallback: PoolFallback) -> Json:
    return pool_config_map(
        pool, fallback_name(pool.name), {_KEY: fallback.model_dump_json(exclude_none=True)}
    )


def read_fallback(pool: str, config_maps: Mapping[str, Json]) -> PoolFallback | None:
    """Read the fallback from the pool's ConfigMaps. None if there is none, or somebody has edited it."""
    text = (config_maps.get(fallback_name(pool), {}).get("data") or {}).get(_KEY, "")
    try:
        fallback = PoolFallback.model_validate_json(text)
        intact = pool_revision(PoolSpec.model_validate(fallback.settings)) == fallback.revision
    except ValueError:
        return None
    return fallback if intact else None


def fallback_name(pool: str) -> str:
    return f"{pool}.fallback"


def _pods_of(revision: str, pods: Sequence[PoolPod]) -> list[PoolPod]:
    return [pod for pod in pods if pod.pod.revision == revision]


def _start_blocker(revision: str, pods: Sequence[PoolPod], refusal: Blocker | None) -> Blocker | None:
    return next(filter(None, (pod.pod.blocker for pod in _pods_of(revision, pods))), refusal)
