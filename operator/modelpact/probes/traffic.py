"""Warnings from Triton's statistics of live requests."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.protocols.server import Statistics

# Fewer requests than this say little, so they wait for more.
ENOUGH = 20
FAILING_SHARE = 0.05


@dataclass
class TrafficMonitor:
    """Counts one model's live requests. The agent pauses it around its own probes."""

    merges: bool
    warnings: list[Violation] = field(default_factory=list)
    _mark: Statistics | None = None
    _window: Statistics = field(default_factory=Statistics)

    def resume(self, totals: Statistics | None) -> None:
        """Start counting from these totals of Triton's."""
        self._mark = totals

    def pause(self, totals: Statistics | None) -> None:
        """Stop counting at these totals, and update `warnings` if there were enough requests."""
        if totals and self._mark:
            self._window += totals - self._mark
            self._mark = None
        if self._window.requests + self._window.failures >= ENOUGH:
            self.warnings = list(_check(self._window, merges=self.merges))
            self._window = Statistics()


def _check(live: Statistics, *, merges: bool) -> Iterator[Violation]:
    """Yield the warnings. Their messages hold no counts, or status would be written after every check."""
    if merges and live.executed >= ENOUGH and not live.merged:
        yield codes.BATCHING_UNUSED.at("dynamic batching is on, but recent live requests all ran alone")
    if live.failures > FAILING_SHARE * (live.requests + live.failures):
        yield codes.REQUESTS_FAILING.at(f"more than {FAILING_SHARE:.0%} of recent live requests failed")
