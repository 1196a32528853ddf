"""Warnings from Triton's statistics of live requests."""

from dataclasses import dataclass, field

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.protocols.server import Statistics

# Fewer requests than this say little, so they wait for more.
ENOUGH = 20
FAILING_SHARE = 0.05


@dataclass
class Traffic:
    """One model's live requests. The agent calls `resume` after its own, so that they are not counted."""

    merges: bool
    warnings: list[Violation] = field(default_factory=list)
    _mark: Statistics | None = None
    _window: Statistics = field(default_factory=Statistics)

    def resume(self, totals: Statistics | None) -> None:
        self._mark = totals

    def pause(self, totals: Statistics | None) -> None:
        if totals and self._mark:
            self._window += totals - self._mark
            self._mark = None
        if self._window.requests + self._window.failures >= ENOUGH:
            self.warnings = warnings(self._window, merges=self.merges)
            self._window = Statistics()


def warnings(live: Statistics, *, merges: bool) -> list[Violation]:
    """The messages hold no counts, or status would be written after every check."""
    found = []
    if merges and live.executed >= ENOUGH and live.executions >= live.executed:
        found.append(
            codes.BATCHING_UNUSED.at("dynamic batching is on, but recent live requests all ran alone")
        )
    if live.failures > FAILING_SHARE * (live.requests + live.failures):
        found.append(
            codes.REQUESTS_FAILING.at(f"more than {FAILING_SHARE:.0%} of recent live requests failed")
        )
    return found
