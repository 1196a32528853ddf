"""Figures as text."""

from collections.abc import Sequence
from statistics import median

from benchmarks.figures import Controlled, Figure


def describe(figure: Figure) -> str:
    lines = [f"  {figure.name}", f"    ours      {_spread(figure.ours, figure.unit)}"]
    if figure.baseline:
        lines += [f"    baseline  {_spread(figure.baseline, figure.unit)}"]
        lines += [f"    ratio     {figure.ratio:.3f}x"]
    if isinstance(figure, Controlled):
        lines += [f"    control   {_spread(figure.control, figure.unit)}"]
        lines += [f"    noise     {figure.noise:.1%} between the baseline and the control, its twin"]
    if figure.target:
        lines += [f"    target    {figure.target.text(figure.unit)}: {figure.outcome}"]
    return "\n".join(lines)


def _spread(samples: Sequence[float], unit: str) -> str:
    middle = f"{_number(median(samples))} {unit}"
    if len(samples) == 1:
        return middle
    return f"{middle}  (median of {len(samples)}, from {_number(min(samples))} to {_number(max(samples))})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
