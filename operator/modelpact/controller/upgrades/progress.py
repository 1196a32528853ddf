"""One resource's way to a new agent: a turn, a trial in one extra pod, and then the rest. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from modelpact.agentapi.record import AgentUpgrade
from modelpact.controller.pods import Pod, agent_blocker
from modelpact.kube.blockers import STALL_TIMEOUT
from modelpact.kube.conditions import ConditionValue

AGENT_CURRENT = "AgentCurrent"
# How often an upgrade that is under way is looked at.
UPGRADE_POLL = 2.0
# An agent that has answered within this is taken to be at work still.
_LATELY = timedelta(seconds=30)


@dataclass(frozen=True)
class UpgradePolicy:
    image: str
    at_once: int = 1
    # From one start to the next.
    pause: timedelta = timedelta(minutes=1)
    patience: timedelta = STALL_TIMEOUT


class UpgradeNeed(Enum):
    NONE = auto()
    WAITING = auto()
    UNDER_WAY = auto()


@dataclass(frozen=True)
class UpgradeState:
    # As it is stored.
    upgrade: AgentUpgrade | None
    pods: Sequence[Pod]
    # Its agent is not the policy's.
    outdated: bool
    # Every pod that it asks for serves, and no other change is under way.
    settled: bool
    # A pod that the upgrade made is ready.
    proven: bool


@dataclass(frozen=True)
class UpgradeStep:
    upgrade: AgentUpgrade | None = None
    need: UpgradeNeed = UpgradeNeed.NONE
    claim: ConditionValue | None = None

    @property
    def conditions(self) -> dict[str, ConditionValue]:
        return {AGENT_CURRENT: self.claim} if self.claim else {}


def next_step(
    situation: UpgradeState, policy: UpgradePolicy | None, granted: bool, now: datetime
) -> UpgradeStep:
    """With no policy nothing starts, and a trial is taken back."""
    upgrade = situation.upgrade
    if upgrade and upgrade.proven:
        return _finishing(upgrade, situation.pods, policy, now)
    if policy is None:
        return UpgradeStep()
    if upgrade and upgrade.image == policy.image:
        return _tried(upgrade, situation, policy, now)
    if not situation.outdated:
        return UpgradeStep()
    if not situation.settled:
        message = f"it gets the agent {policy.image} once it has pods, and they all serve its current spec"
        return UpgradeStep(claim=ConditionValue(False, "UpgradePending", message))
    if not granted:
        return UpgradeStep(
            None,
            UpgradeNeed.WAITING,
            ConditionValue(False, "UpgradePending", f"it waits its turn for {policy.image}"),
        )
    return _under_way(AgentUpgrade(image=policy.image, since=now))


def _tried(
    upgrade: AgentUpgrade, situation: UpgradeState, policy: UpgradePolicy, now: datetime
) -> UpgradeStep:
    if upgrade.failure is None:
        if situation.proven:
            return _under_way(upgrade.replace(proven=True, since=now))
        waiting = [pod for pod in situation.pods if pod.agent == upgrade.image and not pod.ready]
        if now - upgrade.since <= policy.patience or any(_is_at_work(pod, now) for pod in waiting):
            return _under_way(upgrade)
        upgrade = upgrade.replace(failure=_trouble(waiting)[:1024])
    message = (
        f"the agent {upgrade.image} was taken back, and the earlier one goes on serving: {upgrade.failure}. "
        "Once that is mended, turn the upgrade off and on again"
    )
    return UpgradeStep(upgrade, claim=ConditionValue(False, "UpgradeFailed", message))


def _finishing(
    upgrade: AgentUpgrade, pods: Sequence[Pod], policy: UpgradePolicy | None, now: datetime
) -> UpgradeStep:
    """A rollout that has stopped getting anywhere does not keep the others waiting."""
    latest = max([upgrade.since, *(pod.created for pod in pods)])
    is_moving = now - latest <= (policy.patience if policy else STALL_TIMEOUT)
    if is_moving or any(_is_at_work(pod, now) for pod in pods if not pod.ready):
        return _under_way(upgrade)
    why = _trouble([pod for pod in pods if not pod.ready])
    return UpgradeStep(
        upgrade, claim=ConditionValue(False, "UpgradeStalled", f"not every pod has {upgrade.image}: {why}")
    )


def _under_way(upgrade: AgentUpgrade) -> UpgradeStep:
    return UpgradeStep(
        upgrade,
        UpgradeNeed.UNDER_WAY,
        ConditionValue(False, "Upgrading", f"its pods are moving to {upgrade.image}"),
    )


def _is_at_work(pod: Pod, now: datetime) -> bool:
    """A large model may take longer to load than anyone's patience."""
    answers = pod.last_seen is not None and now - pod.last_seen < _LATELY
    return answers and not (pod.blocker or agent_blocker(pod))


def _trouble(pods: Sequence[Pod]) -> str:
    if not pods:
        return "no pod was made, or none could be emptied; see the Events of the namespace"
    obstacle = next(filter(None, (pod.blocker or agent_blocker(pod) for pod in pods)), None)
    return obstacle.message if obstacle else f"the pod {pods[0].name} did not become ready"
