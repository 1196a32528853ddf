"""The frame of `make bench`, given figures and not a clock."""

import importlib
import sys
from types import SimpleNamespace

import pytest

from benchmarks import __main__ as frame
from benchmarks.figures import AtLeast, AtMost, CannotRun, Controlled, Figure, Under, alternate


@pytest.mark.parametrize(
    ("target", "missed"),
    [
        (Under(3), False),
        (Under(2), True),
        (AtMost(0.5), False),
        (AtMost(0.49), True),
        (AtLeast(0.5), False),
        (AtLeast(0.51), True),
        (None, False),
    ],
)
def test_a_target_is_held_against_medians(target, missed):
    assert Figure("f", "s", [1, 2, 90], [4, 4, 0.1], target).missed is missed


@pytest.mark.parametrize(
    ("ours", "control", "outcome"),
    [
        ([100, 200, 50], [101, 202, 50], "met"),
        ([110, 220, 55], [101, 202, 50], "MISSED"),
        ([100, 200, 50], [105, 190, 50], "unresolved"),
        ([104, 208, 52], [105, 190, 50], "unresolved"),
    ],
)
def test_a_ratio_within_the_noise_of_its_target_is_neither_met_nor_missed(ours, control, outcome):
    assert Controlled("p99", "ms", ours, [100, 200, 50], AtMost(1.02), control).outcome == outcome


def test_sides_take_turns_at_going_first():
    clock = iter(range(6))
    assert alternate(3, clock.__next__, clock.__next__) == [[0, 3, 4], [1, 2, 5]]


def run(measure, monkeypatch):
    monkeypatch.setattr(frame, "ROWS", {"row": "A row"})
    monkeypatch.setitem(sys.modules, "benchmarks.row", SimpleNamespace(measure=measure))
    monkeypatch.setattr(sys, "argv", ["benchmarks"])
    return frame.main()


def test_one_missed_figure_fails_the_run(monkeypatch, capsys):
    figures = [Figure("fast", "s", [1], target=Under(2)), Figure("slow", "s", [3], [1], AtMost(2))]
    assert run(lambda: figures, monkeypatch) == 1
    assert capsys.readouterr().out.split()[-2:] == ["row", "MISSED"]


def test_a_row_that_cannot_run_says_why_and_is_not_met(monkeypatch, capsys):
    def measure():
        raise CannotRun("it needs root")

    run(measure, monkeypatch)
    text = capsys.readouterr().out
    assert "not run: it needs root" in text
    assert "met" not in text.split()


@pytest.mark.parametrize("row", frame.ROWS)
def test_a_row_imports_only_names_that_exist(row):
    assert callable(importlib.import_module(f"benchmarks.{row}").measure)
