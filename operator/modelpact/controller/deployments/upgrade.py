"""An agent upgrade of a resource's own pods. It is kept in the record, and is no new revision. No I/O."""

from dataclasses import replace
from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.api.schema import Json
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.upgrades.progress import UpgradePolicy, UpgradeState, UpgradeStep, next_step
from modelpact.render.pod import agent_image, with_agent


def upgrade_step(
    observed: Observed, rollout: Rollout, policy: UpgradePolicy | None, granted: bool, now: datetime
) -> UpgradeStep:
    record = rollout.deployed
    if record is None or record.state is not State.ADMITTED or record.pool:
        return UpgradeStep()
    pods, upgrade = observed.pods, record.upgrade
    renewed = [pod for pod in pods if upgrade and pod.agent == upgrade.image and pod.ready]
    if upgrade and upgrade.proven and len(renewed) == len(pods):
        upgrade = None
    serving = [pod for pod in observed.pods_of(record.revision) if pod.ready]
    situation = UpgradeState(
        upgrade,
        pods,
        outdated=policy is not None and agent_image(record.template) != policy.image,
        settled=0 < observed.request.replicas == len(serving) == len(pods) and not record.awaits_verdict,
        proven=bool(renewed),
    )
    return next_step(situation, policy, granted, now)


def after(step: UpgradeStep, rollout: Rollout, pull_secrets: tuple[str, ...]) -> Rollout:
    """Only the deployed revision keeps an upgrade, and only a proven agent goes into its template."""

    def changed(record: Record) -> Record:
        upgrade = step.upgrade if rollout.deployed and record.revision == rollout.deployed.revision else None
        if upgrade and upgrade.proven:
            record = record.replace(template=with_agent(record.template, upgrade.image, pull_secrets))
        return record.replace(upgrade=upgrade)

    return Rollout(
        {revision: replace(each, record=changed(each.record)) for revision, each in rollout.records.items()},
        rollout.attempted and changed(rollout.attempted),
        rollout.deployed and changed(rollout.deployed),
    )


def trial_template(record: Record, pull_secrets: tuple[str, ...]) -> Json | None:
    upgrade = record.upgrade
    return with_agent(record.template, upgrade.image, pull_secrets) if upgrade and upgrade.on_trial else None
