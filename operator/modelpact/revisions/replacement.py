"""Deciding when a `Replace` update gives up and brings the old pods back, for a model or a pool. No I/O."""

import re
from datetime import datetime, timedelta

from modelpact.agentapi.record import Replacement, ReplacementPhase
from modelpact.api.scalars import parse_quantity
from modelpact.contract.catalogue import ARTIFACT_DRIFT
from modelpact.kube.blockers import STALL_TIMEOUT, Blocker

# Long enough for the old pod to stop, and for a ReplicaSet to try again with the quota that this frees.
GRACE = timedelta(minutes=2)
# Long enough that a refusal which was meant for an earlier revision has left the Deployment's status.
SHORT_GRACE = timedelta(seconds=5)

_QUOTA = re.compile(r"exceeded quota: .*?, requested: (\S+), used: \S+, limited: (\S+)")


def advance_replacement(
    replacement: Replacement | None, blocker: Blocker | None, old_pods_ready: bool, now: datetime
) -> Replacement | None:
    """Return the next state of an update that has no ready pod yet. `blocker` holds its new pod up."""
    if replacement and replacement.phase is not ReplacementPhase.BLOCKED:
        return replacement.replace(phase=ReplacementPhase.RESTORED) if old_pods_ready else replacement
    if blocker is None or old_pods_ready:
        return None
    since = replacement.blocked_since if replacement else now
    phase = ReplacementPhase.RESTORING if now - since >= _grace(blocker) else ReplacementPhase.BLOCKED
    if replacement and phase is ReplacementPhase.BLOCKED:
        return replacement
    return Replacement(phase=phase, blocked_since=since, reason=blocker.reason, message=blocker.message)


def is_in(replacement: Replacement | None, phase: ReplacementPhase) -> bool:
    """Return True if an update is held up, and in this phase."""
    return replacement is not None and replacement.phase is phase


def explain_replacement(
    replacement: Replacement | None, blocker: Blocker | None, retry: str
) -> Blocker | None:
    """Add to a blocker what became of the old pods. `retry` says how to make Replace try again."""
    if replacement and replacement.phase is ReplacementPhase.RESTORING:
        message = f"the old pods are being brought back, since no new one started: {replacement.message}"
        return Blocker(replacement.reason, message, stalls=True)
    if blocker and is_in(replacement, ReplacementPhase.RESTORED):
        message = (
            f"the old pods were brought back, and serve until a new one is ready or you {retry}: "
            f"{blocker.message}"
        )
        return Blocker(blocker.reason, message, stalls=True)
    return blocker


def _grace(blocker: Blocker) -> timedelta:
    """Return how long to wait for the blocker to clear before the old pods are restored."""
    if blocker.reason == "Starting":  # Pulling Triton's image takes minutes.
        return STALL_TIMEOUT
    is_final = blocker.reason == ARTIFACT_DRIFT.name or _exceeds_whole_quota(blocker.message)
    return SHORT_GRACE if is_final else GRACE


def _exceeds_whole_quota(message: str) -> bool:
    """Whether the API server refused a pod that would not fit the quota even if nothing else used it."""
    if not (found := _QUOTA.search(message)):
        return False
    try:
        requested, limited = map(_amounts, found.groups())
        return any(count > limited[resource] for resource, count in requested.items())
    except (ValueError, KeyError):
        return False


def _amounts(listing: str) -> dict[str, int]:
    pairs = (item.split("=") for item in listing.split(","))
    return {resource: parse_quantity(quantity) for resource, quantity in pairs}
