"""What runs where while a resource moves between its own pods and a pool, or two pools. No I/O.

A target is a pool's name, or None for the resource's own pods.
"""

from collections import Counter

from modelpact.agentapi.record import Record
from modelpact.controller.deployments.history import fallback_of
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout


def front(observed: Observed, rollout: Rollout) -> str | None:
    """The target that the Service is to select. It changes once the new one can carry what the old does."""
    ready = Counter(pod.pool for pod in observed.pods if pod.ready)
    goal = rollout.deployed.pool if rollout.deployed else observed.request.pool
    now = observed.selected if observed.service else max(ready, key=ready.__getitem__, default=goal)
    if rollout.deployed is None:
        return now
    nothing_there = not ready[now] and not _last_served(now, observed, rollout)
    return goal if nothing_there or ready[goal] >= min(observed.request.replicas, ready[now] or 1) else now


def settled_on(target: str | None, observed: Observed, rollout: Rollout) -> Record | None:
    """The admitted revision that this target is to go on serving, if any."""
    fallback = fallback_of(rollout.records.values())
    needed = (fallback and fallback.pool == target) or target == front(observed, rollout)
    return _last_served(target, observed, rollout) if needed else None


def _last_served(target: str | None, observed: Observed, rollout: Rollout) -> Record | None:
    fallback = fallback_of(rollout.records.values())
    if fallback and fallback.pool == target:
        return fallback
    running = {pod.revision for pod in observed.pods if pod.pool == target}
    return fallback_of(stored for revision, stored in rollout.records.items() if revision in running)
