"""How the Hugging Face runner divides a batch of texts."""

import random

import pytest

from modelpact.formats.runners.passes import plan_passes


@pytest.mark.parametrize("on_cpu", [True, False])
def test_every_row_is_in_one_pass_and_no_pass_is_too_large(on_cpu):
    passes = plan_passes(random.Random(0).choices(range(2000), k=200), 8, on_cpu=on_cpu)

    assert sorted(row for rows in passes for row in rows) == list(range(200))
    assert max(map(len, passes)) == 8


def test_only_on_a_cpu_are_short_texts_kept_from_long_ones():
    lengths = [5, 1000, 0, 900, 20]

    assert plan_passes(lengths, 32, on_cpu=True) == [[1, 3], [4, 0, 2]]
    assert plan_passes(lengths, 32, on_cpu=False) == [[1, 3, 4, 0, 2]]
