"""Upgrading a pool's agents. Each turn marks one pod, which is then replaced like an outdated one. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from modelpact.agentapi.record import AgentUpgrade
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.controller.modelpool.pool_plan import PoolPlan
from modelpact.controller.upgrades.progress import UpgradePolicy, UpgradeState, UpgradeStep, next_step
from modelpact.render.pool import pool_revision


def plan_upgrade(
    pods: Sequence[PoolPod], plan: PoolPlan, policy: UpgradePolicy | None, granted: bool, now: datetime
) -> tuple[UpgradeStep, dict[str, AgentUpgrade | None]]:
    """Return the upgrade's next step, and the marks that must change, by pod. At most one pod has a mark."""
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
        settled=spec.replicas == sum(pod.pod.ready for pod in current) == len(pods),
        proven=sum(pod.pod.ready for pod in current if pod is not marked) >= spec.replicas,
        draining=bool(plan.pods.retiring),
        drain_blocker=plan.drain_blocker,
    )
    step, chosen = next_step(state, policy, granted, now), marked or next(iter(outdated), None)
    marks = ((pod, step.upgrade if pod is chosen else None) for pod in pods)
    return step, {pod.name: mark for pod, mark in marks if mark != pod.upgrade}
