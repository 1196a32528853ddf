"""Bringing the stable revision back when `Replace` stopped its pod for one that cannot start."""

from datetime import datetime

from modelpact.agentapi.record import Record, Replacement, State
from modelpact.api.targets import UpdateStrategy
from modelpact.revisions.location import Location
from modelpact.revisions.replacement import advance_replacement
from modelpact.revisions.state import Observed


def next_replacement(
    observed: Observed, attempted: Record, stable: Record | None, now: datetime
) -> Replacement | None:
    """Return how the update from the stable revision to the attempted one stands, if it is held up."""
    if (
        stable is None
        or observed.request.triton.update_strategy is not UpdateStrategy.REPLACE
        or attempted.state is State.REFUSED
        or attempted.revision == stable.revision
        or not all(Location.of(record.spec).capabilities.replace_strategy for record in (attempted, stable))
    ):
        return None
    silences = (replica.silence(now) for replica in observed.replicas_of(attempted.revision))
    blockers = (*observed.blockers_of(attempted), *filter(None, silences))
    # Waiting for the old pod to stop is what Replace does.
    blocker = next((blocker for blocker in blockers if blocker.reason != "RollingOut"), None)
    is_restored = observed.ready_count(stable.revision) >= observed.request.replicas
    return advance_replacement(attempted.replacement, blocker, is_restored, now)
