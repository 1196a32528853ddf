"""Bringing the serving revision back when `Replace` stopped its pod for one that cannot start. No I/O."""

from dataclasses import replace
from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.agentapi.replacement import Replacement, ReplacementPhase
from modelpact.api.operation import UpdateStrategy
from modelpact.controller.deployments.history import fallback_of
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.deployments.waits import pod_obstacles, silent_pods
from modelpact.controller.replacement import advance, is_in


def with_replacement(observed: Observed, rollout: Rollout, now: datetime) -> Rollout:
    """Note on the attempted revision how its update stands, and deploy the old one while that comes back."""
    attempted, fallback = rollout.attempted, fallback_of(rollout.records.values())
    if attempted is None:
        return rollout
    replacement = _next_state(observed, attempted, fallback, now) if fallback else None
    stored = rollout.records[attempted.revision].changed(replacement=replacement)
    rollout = replace(
        rollout, records={**rollout.records, attempted.revision: stored}, attempted=stored.record
    )
    if is_in(replacement, ReplacementPhase.RESTORING):
        return replace(rollout, deployed=fallback)
    is_deployed = rollout.deployed and rollout.deployed.revision == attempted.revision
    return replace(rollout, deployed=stored.record) if is_deployed else rollout


def _next_state(observed: Observed, attempted: Record, fallback: Record, now: datetime) -> Replacement | None:
    if (
        observed.request.target.update_strategy is not UpdateStrategy.REPLACE
        or attempted.state is State.REFUSED
        or attempted.revision == fallback.revision
        or attempted.pool
        or fallback.pool
    ):
        return None
    obstacles = (*pod_obstacles(observed, attempted), *silent_pods(observed, attempted, now))
    # Waiting for the old pod to stop is what Replace does.
    obstacle = next((obstacle for obstacle in obstacles if obstacle.reason != "RollingOut"), None)
    ready = sum(pod.ready for pod in observed.pods_of(fallback.revision))
    return advance(attempted.replacement, obstacle, ready >= observed.request.replicas, now)
