"""Which of a pool's pods stay, which are drained and deleted, and how many are created. No I/O.

The operator manages the pods itself, since a Deployment would delete one before its models had moved.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import seconds
from modelpact.api.targets import UpdateStrategy
from modelpact.controller.modelpool.observation import PoolPod
from modelpact.render.pool import pool_revision

# A starting pod is given models for this long, or the first of a new pool to be ready would get them all.
# A pod that is unreachable for longer loses them.
GRACE = timedelta(minutes=1)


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
