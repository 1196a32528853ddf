"""Which of a pool's pods stay, which are to be emptied, and how many are to be made. No I/O.

The operator makes the pods itself, since a Deployment would remove one before its models had moved.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from modelpact.api.operation import UpdateStrategy
from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import seconds
from modelpact.controller.modelpool.observation import PoolPod

# A pod that starts is given models for this long, or the first of a new pool to be ready would get them all.
GRACE = timedelta(minutes=1)


@dataclass(frozen=True)
class Fleet:
    missing: int
    # By name, the pods to empty and then delete. True if one goes even where its models have no other place.
    retiring: Mapping[str, bool]
    # The pods whose copies are to be made anew elsewhere: those retiring, and those out of reach.
    vacating: frozenset[str]
    # By name, as placement takes them.
    ranks: Mapping[str, int | None]


def arrange(spec: PoolSpec, revision: str, pods: Sequence[PoolPod], evicting: bool, now: datetime) -> Fleet:
    best_first = sorted(pods, key=lambda each: (not each.pod.ready, each.pod.created, each.name))
    current = [each for each in best_first if each.pod.revision == revision]
    outdated = [each for each in best_first if each.pod.revision != revision]
    kept, surge = current[: spec.replicas], spec.update_strategy is UpdateStrategy.SURGE
    ready = sum(each.pod.ready for each in kept)
    # Surge lets an old pod go for each new one that is ready. Replace lets one go ahead of its successor.
    old_kept = max(spec.replicas - (ready if surge else len(kept) + (ready == len(kept))), 0)
    shrinking = len(pods) > spec.replicas + 1 or not kept
    retiring = {each.name: True for each in current[spec.replicas :]}
    retiring |= {each.name: shrinking or not surge for each in outdated[old_kept:]}
    vacating = frozenset({*retiring, *(each.name for each in pods if _is_lost(each, now))})

    def rank(each: PoolPod) -> int | None:
        if each.name in vacating or each.pod.blocker:
            return None
        awaited = not evicting and not outdated and now - each.pod.created < GRACE
        return (each.pod.revision != revision) + (0 if each.pod.ready or awaited else 2)

    missing = min(spec.replicas, spec.replicas + surge - len(outdated)) - len(current)
    return Fleet(max(missing, 0), retiring, vacating, {each.name: rank(each) for each in pods})


def stuck_pods(spec: PoolSpec, pods: Sequence[PoolPod], now: datetime) -> int:
    """How many of the replicas a drain has waited for long enough."""
    waited = (now - each.pod.unready_since for each in pods if each.pod.unready_since)
    overdue = sum(each.total_seconds() >= seconds(spec.disruption_budget.patience) for each in waited)
    return max(overdue - max(len(pods) - spec.replicas, 0), 0)


def _is_lost(each: PoolPod, now: datetime) -> bool:
    """One whose Triton keeps crashing is not: its agent answers, and the cause would move with the models."""
    if each.pod.ready or each.report:
        return False
    never_started = each.pod.blocker is not None and not any(
        seat.active_revision for seat in each.assignments.values()
    )
    return never_started or now - (each.pod.unready_since or each.pod.created) > GRACE
