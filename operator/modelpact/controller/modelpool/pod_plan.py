"""Which of a pool's pods stay, which are drained and deleted, and which are created. No I/O.

The operator manages the pods itself, since a Deployment would delete one before its models had moved.

The *fallback* is the pod settings that last gave a ready pod, to go back to if `Replace` cannot start one.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from modelpact.agentapi.assignments import PoolFallback
from modelpact.agentapi.record import ReplacementPhase
from modelpact.api.deployment import Metadata
from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import seconds
from modelpact.api.schema import Json
from modelpact.api.targets import UpdateStrategy
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.kube.blockers import Blocker
from modelpact.render.assignments import pool_config_map
from modelpact.render.defaults import Defaults
from modelpact.render.pool import pod_settings, pool_revision, with_pod_settings
from modelpact.revisions.replacement import advance_replacement, explain_replacement, is_in

# A starting pod is given models for this long, or the first of a new pool to be ready would get them all.
# A pod that is unreachable for longer loses them.
GRACE = timedelta(minutes=1)

_FALLBACK_KEY = "fallback.json"


@dataclass(frozen=True)
class PodPlan:
    """What is to become of a pool's pods, which the sets and `ranks` have by name."""

    # How many to create.
    missing: int = 0
    # Whether any pod is outdated.
    rolling: bool = False
    # To be deleted once they are empty.
    retiring: Set[str] = frozenset()
    # The retiring pods that go even if their models have no room elsewhere.
    forced: Set[str] = frozenset()
    # Their models are to move: the retiring pods, and the unreachable ones.
    draining: Set[str] = frozenset()
    # See `PodUsage.rank`.
    ranks: Mapping[str, int | None] = field(default_factory=dict)


def plan_pods(spec: PoolSpec, pods: Sequence[PoolPod], now: datetime, *, evicting: bool = False) -> PodPlan:
    """Plan the next step of a roll or a change of replicas. For `evicting`, see `ObservedPool`."""
    revision = pool_revision(spec)
    best_first = sorted(pods, key=lambda pod: (not pod.pod.ready, pod.is_drained, pod.pod.created, pod.name))
    outdated = [pod.name for pod in best_first if pod.pod.revision != revision or pod.is_upgrading]
    current = [pod for pod in best_first if pod.name not in outdated]
    # An agent upgrade replaces a pod only after its successor is ready, whatever the strategy.
    surge = spec.update_strategy is UpdateStrategy.SURGE or any(pod.is_upgrading for pod in pods)
    kept, surplus = current[: spec.replicas], {pod.name for pod in current[spec.replicas :]}
    ready = sum(pod.pod.ready for pod in kept)
    # Surge lets an old pod go for each new one that is ready. Replace lets one go ahead of its successor.
    outdated_kept = max(spec.replicas - (ready if surge else len(kept) + (ready == len(kept))), 0)
    retiring = {*surplus, *outdated[outdated_kept:]}
    draining = retiring | {pod.name for pod in pods if _is_unreachable(pod, now)}

    def rank(pod: PoolPod) -> int | None:
        # The room on a surge pod is for the models of the pod that it replaces, which move once it is ready.
        is_reserved = surge and outdated and pod.name not in outdated and not pod.pod.ready
        if pod.name in draining or pod.pod.blocker or is_reserved:
            return None
        is_awaited = not evicting and not outdated and now - pod.pod.created < GRACE
        return (pod.name in outdated) + (0 if pod.pod.ready or is_awaited else 2)

    missing = max(min(spec.replicas, spec.replicas + surge - len(outdated)) - len(current), 0)
    forced = surplus if surge and spec.replicas else retiring
    return PodPlan(missing, bool(outdated), retiring, forced, draining, {pod.name: rank(pod) for pod in pods})


def stuck_pods(spec: PoolSpec, pods: Sequence[PoolPod], now: datetime) -> int:
    """Count the replicas that have been unready for so long that they may no longer hold up a node drain."""
    waits = (now - pod.pod.unready_since for pod in pods if pod.pod.unready_since)
    overdue = sum(wait.total_seconds() >= seconds(spec.disruption_budget.patience) for wait in waits)
    return max(overdue - max(len(pods) - spec.replicas, 0), 0)


def _is_unreachable(pod: PoolPod, now: datetime) -> bool:
    """Return True if the pod is unreachable, so that its models should move.

    A crash-looping Triton does not count: its agent answers, and the faulty model would crash the next pod.
    """
    if pod.pod.ready or pod.report:
        return False
    has_served = any(assignment.active_revision for assignment in pod.assignments.values())
    never_started = pod.pod.blocker is not None and not has_served
    return never_started or now - (pod.pod.unready_since or pod.pod.created) > GRACE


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
        pool, fallback_name(pool.name), {_FALLBACK_KEY: fallback.model_dump_json(exclude_none=True)}
    )


def read_fallback(pool: str, config_maps: Mapping[str, Json]) -> PoolFallback | None:
    """Read the fallback from the pool's ConfigMaps. None if there is none, or somebody has edited it."""
    text = (config_maps.get(fallback_name(pool), {}).get("data") or {}).get(_FALLBACK_KEY, "")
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
