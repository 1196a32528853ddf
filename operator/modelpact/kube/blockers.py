"""What keeps a resource from being Ready, other than its contract."""

from dataclasses import dataclass
from datetime import datetime, timedelta

# An obstacle that may clear by itself, as a full cluster does, stalls a resource only after this long.
STALL_TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class Blocker:
    reason: str
    message: str
    since: datetime | None = None
    # Nothing will change until a person acts.
    stalls: bool = False

    def is_stalling(self, now: datetime) -> bool:
        return self.stalls or (self.since is not None and now - self.since > STALL_TIMEOUT)
