"""An agent upgrade of a pool: each turn marks one pod, which is replaced like any outdated one. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from modelpact.api.operation import UpdateStrategy
from modelpact.api.pool import PoolSpec
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.upgrades.progress import UpgradePolicy, UpgradeState, UpgradeStep, next_step
from modelpact.render.pool import pool_revision


def with_mark(
    spec: PoolSpec, pods: Sequence[PoolPod], policy: UpgradePolicy | None, granted: bool, now: datetime
) -> tuple[tuple[PoolPod, ...], UpgradeStep]:
    """The pods, of which at most one is marked."""
    current = [each for each in pods if each.pod.revision == pool_revision(spec)]
    outdated = [each for each in current if policy and each.pod.agent != policy.image]
    marked = next((each for each in current if each.upgrade), None)
    situation = UpgradeState(
        marked.upgrade if marked else None,
        [each.pod for each in pods],
        outdated=bool(outdated),
        settled=spec.replicas == sum(each.pod.ready for each in current) == len(pods),
        proven=sum(each.pod.ready for each in current if each is not marked) >= spec.replicas,
    )
    step = next_step(situation, policy, granted, now)
    chosen = marked or next(iter(outdated), None)
    return tuple(replace(each, upgrade=step.upgrade if each is chosen else None) for each in pods), step


def as_rollout(spec: PoolSpec, pods: Sequence[PoolPod]) -> tuple[UpdateStrategy, tuple[PoolPod, ...]]:
    """The marked pod belongs to no revision, and goes only after its successor, whatever the strategy."""
    going = [each.name for each in pods if each.upgrade and each.upgrade.failure is None]
    seen = (
        replace(each, pod=replace(each.pod, revision="")) if each.name in going else each for each in pods
    )
    return UpdateStrategy.SURGE if going else spec.update_strategy, tuple(seen)
