"""One resource's records, by their clocks. They are read alike on pods and on ModelMesh. No I/O."""

from collections.abc import Collection, Iterable, Mapping

from modelpact.agentapi.record import Record, State
from modelpact.render.credentials import credentials_in_spec
from modelpact.render.record import StoredRecord

RECORDS_KEPT = 10


def newest_first(records: Mapping[str, StoredRecord]) -> list[str]:
    """The revisions, by when each was last asked for."""
    return sorted(records, key=lambda revision: records[revision].record.requested, reverse=True)


def last_request(records: Iterable[StoredRecord]) -> int:
    return max((each.record.requested for each in records), default=0)


def newest_of(records: Iterable[StoredRecord]) -> StoredRecord | None:
    """The one that was asked for last."""
    return max(records, key=lambda stored: stored.record.requested, default=None)


def latest_of(records: Iterable[StoredRecord], shape: str) -> StoredRecord | None:
    """A spec has several revisions if the bytes at its address have changed."""
    return newest_of(stored for stored in records if stored.record.spec_hash == shape)


def without_credentials(
    records: Mapping[str, StoredRecord], needed: Collection[str | None]
) -> dict[str, StoredRecord]:
    """Drop the records whose spec holds a password or a signed address, unless they are still needed."""
    return {
        revision: stored
        for revision, stored in records.items()
        if revision in needed or not any(credentials_in_spec(stored.record.spec))
    }


def fallback_of(records: Iterable[StoredRecord]) -> Record | None:
    """The admitted revision that served last. It is a stored fact, so it does not move when pods flicker."""
    admitted = (each.record for each in records if each.record.state is State.ADMITTED)
    return max(admitted, key=lambda record: (record.served, record.requested), default=None)
