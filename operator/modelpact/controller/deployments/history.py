"""One resource's records, by their clocks. They are read alike on pods and on ModelMesh. No I/O."""

from collections.abc import Iterable, Mapping

from modelpact.api.record import Record, State
from modelpact.render.record import Stored

RECORDS_KEPT = 10


def newest_first(records: Mapping[str, Stored]) -> list[str]:
    """The revisions, by when each was last asked for."""
    return sorted(records, key=lambda revision: records[revision].record.requested, reverse=True)


def last_request(records: Iterable[Stored]) -> int:
    return max((each.record.requested for each in records), default=0)


def latest_of(records: Iterable[Stored], shape: str) -> Stored | None:
    """A spec has several revisions if the bytes at its address have changed."""
    alike = (each for each in records if each.record.shape == shape)
    return max(alike, key=lambda each: each.record.requested, default=None)


def fallback_of(records: Iterable[Stored]) -> Record | None:
    """The admitted revision that served last. It is a stored fact, so it does not move when pods flicker."""
    admitted = (each.record for each in records if each.record.state is State.ADMITTED)
    return max(admitted, key=lambda record: (record.served, record.requested), default=None)
