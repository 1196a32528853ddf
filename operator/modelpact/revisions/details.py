"""What targets and traffic add to a status, beyond their replicas."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from modelpact.api.status import Endpoints, Violation
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import ConditionValue


@dataclass(frozen=True)
class StatusDetails:
    # Why the plan could not be carried out. The resource is then not Ready, whatever serves.
    failure: Blocker | None = None
    # Why the attempted revision has less than it asks for.
    blocker: Blocker | None = None
    # Further conditions, or more exact values of the usual ones.
    conditions: Mapping[str, ConditionValue] = field(default_factory=dict)
    endpoints: Endpoints | None = None
    selector: str | None = None
    # The rest is for a target that runs no agent and no pods of ours: its number of copies, what follows
    # "is serving on", what routine checks have found, and why the last of them got no answer.
    copies: int | None = None
    serving_on: str | None = None
    findings: tuple[Violation, ...] = ()
    unreachable: str | None = None
    # Seconds until any of this may change without an event.
    requeue_after: float = math.inf

    def merged(self, other: Self) -> Self:
        """Add the other's details to these. Where both give one value, the other's wins."""
        given = {name: value for name, value in vars(other).items() if value not in (None, ())}
        given["conditions"] = {**self.conditions, **other.conditions}
        given["requeue_after"] = min(self.requeue_after, other.requeue_after)
        return replace(self, **given)
