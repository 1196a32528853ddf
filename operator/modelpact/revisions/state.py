"""What goes into the state machine, and what comes out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

from modelpact.agentapi.record import Record
from modelpact.api.deployment import Metadata
from modelpact.api.status import Status
from modelpact.kube.blockers import Blocker
from modelpact.revisions.history import History
from modelpact.revisions.location import Location
from modelpact.revisions.replica import Replica
from modelpact.revisions.request import SpecRequest


@dataclass(frozen=True)
class Observed:
    """All that the state machine knows of one resource."""

    owner: Metadata
    request: SpecRequest
    previous: Status = field(default_factory=Status)
    history: History = field(default_factory=History)
    replicas: tuple[Replica, ...] = ()
    # Where traffic is sent now. None if it is sent nowhere yet.
    traffic: Location | None = None
    # Why nothing may be changed, as when a name is taken.
    blocker: Blocker | None = None
    # Why no further replica can be created, as under a quota.
    creation_blocker: Blocker | None = None
    # Revisions whose records a target still needs, though they have no replica.
    retained: frozenset[str] = frozenset()

    def with_replicas(self, *replicas: Replica) -> Self:
        return replace(self, replicas=(*self.replicas, *replicas))

    def replicas_of(self, revision: str) -> list[Replica]:
        return [replica for replica in self.replicas if replica.revision == revision]

    def ready_count(self, revision: str) -> int:
        return sum(replica.ready for replica in self.replicas_of(revision))

    def blockers_of(self, record: Record) -> Iterator[Blocker]:
        """Yield what keeps this revision's replicas from becoming ready."""
        reasons = (replica.why_not_ready(record) for replica in self.replicas_of(record.revision))
        return filter(None, (*reasons, self.creation_blocker))


class RolloutRole(Enum):
    # The admitted revision that served last, and that a refusal goes back to.
    STABLE = auto()
    # The revision that is to take its place.
    CANDIDATE = auto()
    # An earlier one, which keeps the traffic until the stable one's location can carry it.
    DRAINING = auto()


@dataclass(frozen=True)
class Desired:
    """One revision that should run."""

    revision: str
    location: Location
    role: RolloutRole
    replicas: int
    # The percentage of requests that it is to get once it is ready. Never above 0 before it is admitted.
    weight: int = 0


@dataclass(frozen=True)
class Plan:
    """What should be stored, what should run, and where traffic should go."""

    history: History
    # The revision of the current spec. None if the spec cannot be acted on.
    attempted_revision: str | None
    desired: tuple[Desired, ...]
    # Where the revision with a weight runs, or the first one will.
    traffic: Location
    # The revisions whose records may not be lost.
    needed: frozenset[str]
    # The resource is suspended or blocked: what runs stays, and nothing new starts.
    frozen: bool = False

    @property
    def attempted(self) -> Record | None:
        return self.history.get(self.attempted_revision)

    @property
    def goal(self) -> Desired | None:
        """The revision that is being rolled out, or has been."""
        return self.find(RolloutRole.CANDIDATE) or self.find(RolloutRole.STABLE)

    def find(self, *roles: RolloutRole, location: Location | None = None) -> Desired | None:
        """Return the revision with the first of these roles that any has, in that location or anywhere."""
        here = {desired.role: desired for desired in self.desired if location in (None, desired.location)}
        return next((here[role] for role in roles if role in here), None)

    def changed(self, revision: str, **changes: object) -> Self:
        return replace(self, history=self.history.changed(revision, **changes))
