"""What a row's `measure()` yields, and whether that meets its target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

T = TypeVar("T")


class CannotRun(Exception):
    """This machine lacks what the row needs. The message says what."""


@dataclass(frozen=True)
class Under:
    """Our median is below this, in the figure's unit."""

    limit: float

    def holds(self, figure: "Figure") -> bool:
        return median(figure.ours) < self.limit

    def text(self, unit: str) -> str:
        return f"under {self.limit:g} {unit}"


@dataclass(frozen=True)
class AtMost:
    """The ratio to the baseline is no more than this."""

    times: float

    def holds(self, figure: "Figure") -> bool:
        return figure.ratio <= self.times

    def text(self, unit: str) -> str:
        return f"at most {self.times:g}x"


@dataclass(frozen=True)
class AtLeast:
    """The ratio to the baseline is no less than this."""

    times: float

    def holds(self, figure: "Figure") -> bool:
        return figure.ratio >= self.times

    def text(self, unit: str) -> str:
        return f"at least {self.times:g}x"


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    ours: Sequence[float]
    baseline: Sequence[float] = ()
    target: Under | AtMost | AtLeast | None = None

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.baseline)

    @property
    def missed(self) -> bool:
        return self.target is not None and not self.target.holds(self)

    @property
    def outcome(self) -> str:
        return "MISSED" if self.missed else "met"


@dataclass(frozen=True)
class Controlled(Figure):
    """For a target within the reach of noise. Samples with one index were taken side by side."""

    # A second baseline, measured as ours was.
    control: Sequence[float] = ()

    @property
    def ratio(self) -> float:
        return median(ours / base for ours, base in zip(self.ours, self.baseline, strict=True))

    @property
    def noise(self) -> float:
        """How far from 1 the ratio of two samples typically is when nothing differs."""
        return median(abs(twin / base - 1) for twin, base in zip(self.control, self.baseline, strict=True))

    @property
    def outcome(self) -> str:
        close = isinstance(self.target, AtMost | AtLeast) and abs(self.ratio - self.target.times) < self.noise
        return "unresolved" if close else super().outcome


def alternate(rounds: int, *sides: Callable[[], T]) -> list[list[T]]:
    """Each side's results. The order rotates, so that neither drift nor going first favours a side."""
    results: list[list[T]] = [[] for _ in sides]
    for turn in range(rounds):
        for offset in range(len(sides)):
            index = (turn + offset) % len(sides)
            results[index].append(sides[index]())
    return results
