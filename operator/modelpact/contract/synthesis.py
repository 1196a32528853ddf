"""Seeded inputs: all that the contract promises, and little where it is silent."""

import math
import zlib
from collections.abc import Mapping
from enum import Enum, auto

import numpy as np

from modelpact.api.contract import Role, Tensor, Values
from modelpact.api.dtypes import DType
from modelpact.contract.arrays import Array, Arrays, from_values, numpy_type
from modelpact.contract.sizing import Sizes, shape_at
from modelpact.contract.terms import Terms, is_free

_WORDS = "the a good bad small model river city quickly reads writes morning answer never very blue".split()  # noqa: SIM905
_FOREIGN = ("Grüße aus Köln, ça va?", "模型服务正常运行", "Привет, мир 🙂")


class Kind(Enum):
    ORDINARY = auto()
    QUIET = auto()  # As near zero as the range allows.
    LOUD = auto()  # As far from it.
    LEAST = auto()
    GREATEST = auto()
    FOREIGN = auto()  # Text that is not ASCII.


def stated_ends(tensor: Tensor) -> list[Kind]:
    values = tensor.values
    if values is None or tensor.dtype is DType.BYTES:
        return []
    ends = ((Kind.LEAST, values.min), (Kind.GREATEST, values.max))
    return [kind for kind, bound in ends if bound is not None or values.role is Role.MASK]


def plain_value(tensor: Tensor) -> bytes | float:
    """One value that every element may hold."""
    if tensor.dtype is DType.BYTES:
        return b"hello world"
    low, high = _span(tensor)
    return min(max(0.5 if tensor.dtype.is_float and low < 0.5 < high else 1, low), high)


class Synthesizer:
    def __init__(self, terms: Terms, seed: str) -> None:
        self._terms = terms
        self._random = np.random.default_rng(zlib.crc32(seed.encode()))

    def request(self, sizes: Sizes, kinds: Kind | Mapping[str, Kind] = Kind.ORDINARY) -> Arrays:
        return {
            tensor.name: self._tensor(
                tensor,
                shape_at(self._terms, tensor, sizes),
                kinds if isinstance(kinds, Kind) else kinds.get(tensor.name, Kind.ORDINARY),
            )
            for tensor in self._terms.inputs
        }

    def _tensor(self, tensor: Tensor, shape: tuple[int, ...], kind: Kind) -> Array:
        if tensor.dtype is DType.BYTES:
            texts = [self._text(kind, at) for at in range(math.prod(shape))]
            return from_values(texts, DType.BYTES, shape)
        if tensor.values and tensor.values.role is Role.MASK:
            return self._mask(shape, kind).astype(numpy_type(tensor.dtype))
        if tensor.dtype.is_float:
            return self._floats(tensor, shape, kind)
        return self._integers(tensor, shape, kind)

    def _text(self, kind: Kind, at: int) -> str:
        if kind is Kind.FOREIGN:
            return " ".join(_FOREIGN[at % 3 :])
        length = {Kind.QUIET: 1, Kind.LOUD: 16}.get(kind) or self._random.integers(3, 10)
        return " ".join(self._random.choice(_WORDS, length))

    def _mask(self, shape: tuple[int, ...], kind: Kind) -> Array:
        """Ones and then padding, as a tokenizer gives."""
        width = shape[-1]
        lengths = self._random.integers((width + 1) // 2, width + 1, (*shape[:-1], 1))
        if kind in (Kind.LEAST, Kind.GREATEST):
            lengths[...] = 1 if kind is Kind.LEAST else width
        return np.arange(width) < lengths

    def _floats(self, tensor: Tensor, shape: tuple[int, ...], kind: Kind) -> Array:
        least, greatest = _span(tensor)
        low, high = map(float, _narrowed(tensor, kind, step=greatest / 20 - least / 20))
        # Never 0 itself, which a contract that is silent has not promised.
        share = self._random.uniform(0.01, 0.99, shape)
        values = np.clip(low * (1 - share) + high * share, low, high)
        return _inside(values.astype(numpy_type(tensor.dtype)), float(least), float(greatest))

    def _integers(self, tensor: Tensor, shape: tuple[int, ...], kind: Kind) -> Array:
        low, high = _span(tensor)
        if kind in stated_ends(tensor) or high - low > 1:
            low, high = _narrowed(tensor, kind, step=(high - low) // 20)
        wide = np.uint64 if tensor.dtype is DType.UINT64 else np.int64
        values = self._random.integers(math.floor(low), math.floor(high), shape, wide, endpoint=True)
        could_be_a_mask = tensor.values is None and high == 1
        if could_be_a_mask and (shape[-1] > 1 or (len(tensor.shape) > 1 and is_free(tensor.shape[-1]))):
            values[..., :1] = 1
        return np.asarray(values).astype(numpy_type(tensor.dtype))


def _span(tensor: Tensor) -> tuple[float, float]:
    """UINT8 is pixels. Anything else stays in 0..1 unless told: a real BERT crashes on a token type of 2."""
    values = tensor.values or Values()
    width = 255 if tensor.dtype is DType.UINT8 else 1
    low, high = values.min, values.max
    if low is None:
        low = 0 if high is None or high > 0 else high - width
    if high is None:
        high = width if low < width else low + width
    least, greatest = tensor.dtype.limits
    low, high = max(low, least), min(high, greatest)
    return (low, high) if tensor.dtype.is_float else (math.ceil(low), math.floor(high))


def _narrowed(tensor: Tensor, kind: Kind, step: float) -> tuple[float, float]:
    low, high = _span(tensor)
    if kind in stated_ends(tensor):
        return (low, low) if kind is Kind.LEAST else (high, high)
    if kind is Kind.QUIET:
        centre = min(max(low, 0), high)
        return max(low, centre - step), min(high, centre + step)
    if kind is Kind.LOUD:
        return (high - step, high) if abs(high) >= abs(low) else (low, low + step)
    return low, high


def _inside(values: Array, low: float, high: float) -> Array:
    """0.1 rounds up in FP32, which would be just outside a range that ends there."""
    wide = values.astype(np.float64)
    for outside, towards in ((wide < low, np.inf), (wide > high, -np.inf)):
        if low < high and outside.any():
            values[outside] = np.nextafter(values[outside], np.array(towards, values.dtype))
    return values
