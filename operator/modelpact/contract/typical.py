"""Put values that a model's files suggest into an input, as far as the contract allows them."""

from collections.abc import Sequence

import numpy as np

from modelpact.api.contract import DType, Tensor
from modelpact.contract.arrays import Array, from_values
from modelpact.contract.values import choices_of, role_of, stated_range, text_lengths

# Every integer up to this is a float too, so clipping to it cannot overflow a dtype.
_EXACT = 2**53


def with_values(tensor: Tensor, generated: Array, row: Sequence[float | str]) -> Array:
    """Return `generated` with `row` in each of its rows, or as it is if the row does not suit the tensor."""
    is_text = tensor.dtype is DType.BYTES
    fits = row and generated.size % len(row) == 0 and all(isinstance(item, str) == is_text for item in row)
    if not fits or choices_of(tensor) or role_of(tensor):
        return generated
    if is_text:
        least, most = text_lengths(tensor)
        return np.resize(
            from_values([str(text).ljust(least)[:most] for text in row], tensor.dtype), generated.shape
        )
    (low, high), (least_value, greatest_value) = stated_range(tensor), tensor.dtype.limits
    values = np.clip(
        np.nan_to_num(np.array(row, float)), max(least_value, -_EXACT), min(greatest_value, _EXACT)
    )
    values = np.resize(values, generated.shape).astype(generated.dtype)
    is_outside = (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))
    return np.where(is_outside, generated, values)
