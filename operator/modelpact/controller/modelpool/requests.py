"""What a ModelDeployment asks of a pool, and what it hears back. No I/O."""

from dataclasses import dataclass
from typing import Self

from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import amount
from modelpact.controller.modelpool.placement import Load, estimate
from modelpact.kube.blockers import Blocker
from modelpact.render.assignments import ManifestFile, manifest_file
from modelpact.render.record import StoredRecord
from modelpact.revisions.replica import Replica


@dataclass(frozen=True)
class RequestedRevision:
    """A revision, as placement sees it."""

    revision: str
    served_name: str
    order: ManifestFile
    # In bytes: the memory that the resource declares, and the size of the files once an agent has told it.
    declared: int | None = None
    size: int | None = None
    # A pod has been asked to check it again, and the answer is awaited.
    awaited: bool = False

    @classmethod
    def of(cls, stored: StoredRecord) -> Self:
        record = stored.record
        memory = record.spec.pool and record.spec.pool.memory
        declared = amount(memory) if memory else None
        name, awaited = record.resource.model_name, record.verifier_pod is not None
        return cls(record.revision, name, manifest_file(stored), declared, record.size, awaited)

    @property
    def is_measured(self) -> bool:
        return bool(self.declared) or self.size is not None

    def load(self, spec: PoolSpec) -> Load:
        return Load(self.declared or estimate(self.size or 0, spec.instances), self.order.slots)


@dataclass(frozen=True)
class PlacementRequest:
    uid: str
    copies: int = 0
    # The admitted revision that every copy is to be.
    base: RequestedRevision | None = None
    # Its successor, which goes to one pod until it serves there. It cannot crash the others.
    trial: RequestedRevision | None = None

    @property
    def versions(self) -> list[RequestedRevision]:
        return [each for each in (self.base, self.trial) if each]


@dataclass(frozen=True)
class PlacementStatus:
    uid: str = ""
    # The wish that this answers.
    wish: PlacementRequest | None = None
    # One for each revision on each pod.
    copies: tuple[Replica, ...] = ()
    # Why it has less than it asks for.
    shortfall: Blocker | None = None
    # The number of copies that it was last seated for.
    asked: int = 0
