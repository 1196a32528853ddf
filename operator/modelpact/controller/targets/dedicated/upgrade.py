"""An agent upgrade of a resource's own pods. It is kept in the record, and is no new revision. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from modelpact.agentapi.record import State
from modelpact.controller.pods import Pod
from modelpact.controller.targets.dedicated.workload import OWN_PODS
from modelpact.controller.upgrades.progress import UpgradePolicy, UpgradeState, UpgradeStep, next_step
from modelpact.render.pod import agent_image, with_agent
from modelpact.revisions.state import Observed, Plan


def upgrade_step(
    observed: Observed,
    plan: Plan,
    pods: Sequence[Pod],
    policy: UpgradePolicy | None,
    granted: bool,
    now: datetime,
) -> UpgradeStep:
    """Decide the next step for the revision that is rolled out. `granted` lets an upgrade start."""
    record = plan.history[plan.goal.revision] if plan.goal and plan.goal.location == OWN_PODS else None
    if record is None or record.state is not State.ADMITTED:
        return UpgradeStep()
    upgrade = record.upgrade
    upgraded = [pod for pod in pods if upgrade and pod.agent == upgrade.image and pod.ready]
    if upgrade and upgrade.proven and len(upgraded) == len(pods):
        upgrade = None
    all_serve = (
        0 < observed.request.replicas == observed.ready_count(record.revision) == len(observed.replicas)
    )
    # An agent that is too old for a new verification never answers it, and only the upgrade can.
    too_old = any(replica.too_old_for(record) for replica in observed.replicas)
    state = UpgradeState(
        upgrade,
        pods,
        outdated=policy is not None and agent_image(record.template) != policy.image,
        settled=all_serve and (too_old or not record.awaits_verdict),
        proven=bool(upgraded),
    )
    return next_step(state, policy, granted, now)


def with_upgrade(plan: Plan, step: UpgradeStep, pull_secrets: tuple[str, ...]) -> Plan:
    """Store the upgrade in the goal's record alone. Only a proven agent goes into the template."""
    for record in plan.history:
        upgrade = step.upgrade if plan.goal and record.revision == plan.goal.revision else None
        if upgrade and upgrade.proven:
            plan = plan.changed(
                record.revision, template=with_agent(record.template, upgrade.image, pull_secrets)
            )
        if upgrade != record.upgrade:
            plan = plan.changed(record.revision, upgrade=upgrade)
    return plan
