"""Conditions by the kstatus conventions. No I/O."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Literal

from modelpact.api.status import Condition, Status
from modelpact.kube.blockers import Blocker

READY, AVAILABLE, SATISFIED = "Ready", "Available", "ContractSatisfied"
RECONCILING, STALLED = "Reconciling", "Stalled"


class ReconcileState(Enum):
    """The three states that kstatus tells apart."""

    READY = auto()
    RECONCILING = auto()
    STALLED = auto()


@dataclass(frozen=True)
class ConditionValue:
    """A condition without its type, time and generation. `holds` is None for Unknown."""

    holds: bool | None
    reason: str
    message: str


@dataclass(frozen=True)
class Summary:
    """A resource's overall state, from which Ready, Reconciling and Stalled are set."""

    state: ReconcileState
    reason: str
    message: str


def summarize_blocker(blocker: Blocker, now: datetime) -> Summary:
    """Summarise a blocked resource: Reconciling, or Stalled once the blocker stalls it."""
    state = ReconcileState.STALLED if blocker.is_stalling(now) else ReconcileState.RECONCILING
    return Summary(state, blocker.reason, blocker.message)


def kstatus_conditions(summary: Summary) -> dict[str, ConditionValue]:
    """Return Ready and, if that is false, Reconciling or Stalled. kstatus waits for ever on anything else."""
    ready = summary.state is ReconcileState.READY
    result = {READY: ConditionValue(ready, summary.reason, summary.message)}
    if not ready:
        kind = STALLED if summary.state is ReconcileState.STALLED else RECONCILING
        result[kind] = ConditionValue(True, summary.reason, summary.message)
    return result


def build_conditions(
    values: dict[str, ConditionValue], previous: Status, generation: int, now: datetime
) -> list[Condition]:
    """Build conditions from values by type. One whose status is unchanged keeps its transition time."""

    def condition(type: str, value: ConditionValue) -> Condition:
        status: Literal["True", "False", "Unknown"]
        status = "Unknown" if value.holds is None else "True" if value.holds else "False"
        before = previous.condition(type)
        unchanged = before and before.status == status
        return Condition(
            type=type,
            status=status,
            reason=value.reason,
            message=value.message,
            observed_generation=generation,
            last_transition_time=before.last_transition_time if before and unchanged else timestamp(now),
        )

    return [condition(type, value) for type, value in values.items()]


def timestamp(now: datetime) -> str:
    """Format a UTC time as Kubernetes does."""
    return now.strftime("%Y-%m-%dT%H:%M:%SZ")
