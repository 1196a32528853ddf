"""Wider ranges for the inputs whose values the contract leaves open. No I/O."""

from collections.abc import Iterator

from modelpact.api.contract import Tensor, Values
from modelpact.api.dtypes import DType
from modelpact.contract.terms import Terms

# The mildest come first, since the search ends at the first that tells.
_RANGES = ((0, 10), (-1, 1), (-10, 10), (0, 255), (-255, 0))
_BOLD_RANGES = ((0, 1000), (0, 10_000), (-10_000, 10_000))
# Past this many inputs, they are widened only all together.
_MOST_WIDENED_ALONE = 3
# These take their whole range anyway, or have none.
_CLOSED = (DType.BYTES, DType.BOOL, DType.UINT8)


def open_inputs(terms: Terms) -> list[Tensor]:
    """The numeric inputs that lack a least or a greatest value."""
    return [
        tensor
        for tensor in terms.inputs
        if tensor.dtype not in _CLOSED
        and not (tensor.values and (tensor.values.role or None not in (tensor.values.min, tensor.values.max)))
    ]


def widened_terms(terms: Terms, *, bold: bool) -> Iterator[Terms]:
    """The contract with larger and negative values, within any bound that it does state.

    An integer may be an index, and one out of range can crash a server or leave its GPU unusable. A large
    number may be a size or a count. So both are tried only if `bold`.
    """
    tensors = [tensor for tensor in open_inputs(terms) if bold or tensor.dtype.is_float]
    groups = [tensors, *([tensor] for tensor in tensors if 1 < len(tensors) <= _MOST_WIDENED_ALONE)]
    tried = [terms.inputs]
    for low, high in (*_RANGES, *(_BOLD_RANGES if bold else ())):
        for group in groups:
            inputs = [_widened(tensor, low, high) if tensor in group else tensor for tensor in terms.inputs]
            if inputs not in tried:
                tried.append(inputs)
                yield Terms(terms.contract.replace(inputs=inputs), terms.batching)


def _widened(tensor: Tensor, low: float, high: float) -> Tensor:
    stated, (least, greatest) = tensor.values or Values(), tensor.dtype.limits
    if stated.min is not None:
        low, high = stated.min, max(stated.min, 0) + high
    elif stated.max is not None:
        low, high = min(stated.max, 0) + low, stated.max
    low, high = max(low, least), min(high, greatest)
    return tensor.replace(values=stated.replace(min=low, max=high)) if high - low >= 1 else tensor
