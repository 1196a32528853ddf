"""Which run this is. `make chaos` sets both variables, and `make test-all` neither."""

import os

import pytest

LONG = bool(os.environ.get("MODELPACT_CHAOS_LONG"))
SEED = os.environ.get("MODELPACT_CHAOS_SEED", "0")

long_only = pytest.mark.long
in_pools_too = pytest.mark.parametrize(
    "deployed", ["own", pytest.param("pool", marks=long_only)], indirect=True, scope="module"
)


def some(chance, choices, short):
    """All of them in the long run and a few in the short one, in the seed's order."""
    choices = list(choices)
    return chance.sample(choices, len(choices) if LONG else short)
