import random

import pytest

from modelpact.backoff import Backoff


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr("modelpact.backoff.random", random.Random(0))


@pytest.mark.parametrize(
    ("failures", "full"), [(0, 2), (1, 2), (2, 4), (3, 8), (5, 32), (6, 60), (7, 60), (10**6, 60)]
)
def test_delays_double_up_to_the_limit_and_are_spread_over_the_fifth_below(failures, full):
    delays = [Backoff(first=2, limit=60).delay(failures) for _ in range(200)]

    assert 0.8 * full <= min(delays) < 0.85 * full
    assert 0.95 * full < max(delays) <= full
