"""What a model runner is doing and has found. It is kept only in memory, for the report."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from modelpact.agentapi.report import Phase, Run, Timing
from modelpact.api.status import Violation


@dataclass
class Activity:
    """A repository writes this as it works, and the runner reports it."""

    phase: Phase = Phase.STARTING
    # The latest check to have begun.
    check: str | None = None
    # From the latest periodic check, and from the latest check of the source.
    findings: list[Violation] = field(default_factory=list)
    source_findings: list[Violation] = field(default_factory=list)
    timings: dict[Run, Timing] = field(default_factory=dict)
    _timed_seconds: float = 0

    @contextmanager
    def timed(self, run: Run) -> Iterator[None]:
        """Time a run. What an inner run takes, as a load does inside the full suite, is left out."""
        began, timed_before = time.monotonic(), self._timed_seconds
        yield
        seconds = max(time.monotonic() - began - (self._timed_seconds - timed_before), 0)
        self._timed_seconds += seconds
        self.timings[run] = Timing(ended=time.time(), seconds=seconds)
