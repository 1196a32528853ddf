"""The values that a tensor may hold. This is the only module that knows what each `values.role` means."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from modelpact.api.contract import Role, Tensor

if TYPE_CHECKING:  # `modelpact lint` uses this module, and starts sooner without NumPy.
    from numpy.random import Generator

    from modelpact.contract.arrays import Array

# The least and the greatest value of an element. None is a bound that is not stated.
Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class RoleSpec:
    """What a role implies: a range, and how to generate a tensor."""

    range: Range
    # From a shape, and which end of the range to go to: 0, 1, or None for an ordinary tensor.
    generate: "Callable[[Generator, tuple[int, ...], int | None], Array]"


def _mask(random: "Generator", shape: tuple[int, ...], end: int | None) -> "Array":
    """Generate ones and then padding, as a tokenizer does."""
    width = shape[-1]
    lengths = random.integers((width + 1) // 2, width + 1, (*shape[:-1], 1))
    if end is not None:
        lengths[...] = (1, width)[end]
    return lengths > list(range(width))


# A role that is missing here raises KeyError wherever it is used.
ROLES = {Role.MASK: RoleSpec((0, 1), _mask)}


def stated_range(tensor: Tensor) -> Range:
    """Return the range that a tensor's `values` state, directly or by a role."""
    if (values := tensor.values) is None:
        return None, None
    return ROLES[values.role].range if values.role else (values.min, values.max)
