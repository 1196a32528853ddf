"""When an EndpointContract is next probed. No I/O."""

from dataclasses import dataclass, field

from modelpact.api.status import Report
from modelpact.backoff import Backoff
from modelpact.controller.endpointcontract.probing import EndpointProbeResult

# While the server may not or cannot be reached.
BACKOFF = Backoff(first=1, limit=30)
# While it limits our rate. Each try may spend part of the quota that its clients need.
RATE_LIMIT_BACKOFF = Backoff(first=2, limit=3600)


@dataclass(frozen=True)
class Schedule:
    """When a resource is next probed. It is kept in memory, so after a restart that may be sooner."""

    attempt: str
    due: float
    failures: int = 0
    # The report that stood until a rate limit. That is no outage, so it calls for no new full suite.
    interrupted: Report | None = field(default=None, compare=False)

    def after(
        self, result: EndpointProbeResult, standing: Report | None, interval: float, now: float
    ) -> "Schedule":
        """Return the schedule after a probe. `standing` is the report from before it."""
        if not result.blocker:
            return Schedule(self.attempt, now + interval)
        failures, is_limited = self.failures + 1, bool(result.busy and result.busy.limits_rate)
        pause = min((RATE_LIMIT_BACKOFF if is_limited else BACKOFF).delay(failures), interval)
        asked = (result.busy and result.busy.retry_after) or 0
        return Schedule(self.attempt, now + max(pause, asked), failures, standing if is_limited else None)
