"""Divides a batch of texts into the passes that the model runs. A pass is padded to its longest text."""

from __future__ import annotations

# On a CPU, padding costs as much as text. A text shares a pass if it has this share of the longest's length.
LEAST_SHARE = 0.75
# Added to each length, since a pass of its own costs a short text more than its padding does.
SLACK_CHARACTERS = 64


def plan_passes(lengths: list[int], most_rows: int, *, on_cpu: bool) -> list[list[int]]:
    """Return the rows of each pass, longest first. `lengths` are in characters."""
    passes: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        has_room = passes and len(passes[-1]) < most_rows
        if has_room and (not on_cpu or _is_near(lengths[row], lengths[passes[-1][0]])):
            passes[-1].append(row)
        else:
            passes.append([row])
    return passes


def _is_near(length: int, longest: int) -> bool:
    return length + SLACK_CHARACTERS >= LEAST_SHARE * (longest + SLACK_CHARACTERS)
