"""The records of one resource."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from modelpact.agentapi.record import Record, State
from modelpact.render.record import StoredRecord
from modelpact.render.spec_checks import credentials_in_spec

RECORDS_KEPT = 10


@dataclass(frozen=True)
class History:
    """Records by revision. Iterating gives the most recently requested first."""

    stored: Mapping[str, StoredRecord] = field(default_factory=dict)

    def __getitem__(self, revision: str) -> Record:
        return self.stored[revision].record

    def __contains__(self, revision: str) -> bool:
        return revision in self.stored

    def __iter__(self) -> Iterator[Record]:
        records = (stored.record for stored in self.stored.values())
        return iter(sorted(records, key=lambda record: record.requested, reverse=True))

    def get(self, revision: str | None) -> Record | None:
        return self[revision] if revision and revision in self else None

    @property
    def newest(self) -> Record | None:
        """The record that was requested last."""
        return next(iter(self), None)

    @property
    def stable(self) -> Record | None:
        """The admitted revision that served last. It is a stored fact, so it stays when pods flicker."""
        return last_served(self)

    def with_record(self, stored: StoredRecord) -> Self:
        return type(self)({**self.stored, stored.record.revision: stored})

    def changed(self, revision: str, **changes: object) -> Self:
        return self.with_record(self.stored[revision].changed(**changes))

    def pruned(self, needed: Collection[str]) -> Self:
        """Keep the needed records, and the newest others up to RECORDS_KEPT.

        A record that holds a password or a signed address is kept only while it is needed.
        """
        eligible = [
            record.revision
            for record in self
            if record.revision in needed or not any(credentials_in_spec(record.spec))
        ]
        kept = {*eligible[:1], *(revision for revision in needed if revision in self)}
        others = [revision for revision in eligible if revision not in kept]
        kept.update(others[: max(RECORDS_KEPT - len(kept), 0)])
        return type(self)({revision: self.stored[revision] for revision in eligible if revision in kept})


def last_served(records: Iterable[Record]) -> Record | None:
    """Return the admitted one of these that served last."""
    admitted = (record for record in records if record.state is State.ADMITTED)
    return max(admitted, key=lambda record: (record.served, record.requested), default=None)
