"""Generate seeded inputs: all that the contract promises, and mild values where it states no range."""

import math
import zlib
from collections.abc import Iterator, Mapping
from enum import Enum, auto

import numpy as np

from modelpact.api.contract import FREE, DType, Role, Tensor, Values
from modelpact.contract.arrays import Array, Arrays, from_values, numpy_type
from modelpact.contract.images import made_up_image
from modelpact.contract.interface import ModelInterface, is_free
from modelpact.contract.sizing import Sizes, shape_at, size_at
from modelpact.contract.values import (
    MASKS,
    VECTORS,
    choices_of,
    counted_axis,
    is_image,
    is_padding,
    role_of,
    stated_range,
    text_lengths,
)

_WORDS = "the a good bad small model river city quickly reads writes morning answer never very blue".split()  # noqa: SIM905
_NON_ASCII = ("Grüße aus Köln, ça va?", "模型服务正常运行", "Привет, мир 🙂")
# A larger tensor repeats its texts, which are slow to make. A prime, so that its rows still differ.
_MAX_TEXTS = 509
# What the row search guesses. The mildest come first, since it ends at the first that changes the answer.
_RANGES = ((0, 10), (-1, 1), (-10, 10), (0, 255), (-255, 0))
_RISKY_RANGES = ((0, 1000), (0, 10_000), (-10_000, 10_000))
# Past this many inputs, they are widened only all together.
_MAX_WIDENED_ALONE = 3
# These take their whole range anyway, or have none.
_CLOSED = (DType.BYTES, DType.BOOL, DType.UINT8)


class InputKind(Enum):
    """Which part of its range an input is filled from."""

    ORDINARY = auto()
    SMALL = auto()  # As near zero as the range allows.
    LARGE = auto()  # As far from it.
    LEAST = auto()
    GREATEST = auto()
    NON_ASCII = auto()  # For text only.


_ENDS = (InputKind.LEAST, InputKind.GREATEST)


def stated_ends(tensor: Tensor) -> list[InputKind]:
    """List the ends of its range that a tensor states. Those of a Length are the ends of its axis."""
    if role_of(tensor) is Role.LENGTH:
        return list(_ENDS)
    ends = zip(_ENDS, stated_range(tensor), strict=True)
    return [kind for kind, bound in ends if bound is not None and tensor.dtype is not DType.BYTES]


def plain_value(interface: ModelInterface, tensor: Tensor, sizes: Sizes) -> bytes | float:
    """Return one value that every element of an input may hold, in a request of these sizes."""
    if axis := counted_axis(tensor):
        return min(size_at(interface, axis, sizes), tensor.dtype.limits[1])
    if role_of(tensor) in VECTORS:
        power = 1 if role_of(tensor) is Role.PROBABILITIES else 0.5
        return 1 / math.pow(shape_at(interface, tensor, sizes)[-1] or 1, power)
    if role_of(tensor) in MASKS:
        return 1
    if choices := choices_of(tensor):
        return choices[0].encode() if isinstance(choices[0], str) else choices[0]
    if tensor.dtype is DType.BYTES:
        return _fit_text(tensor, "hello world").encode()
    low, high = _span(tensor)
    return min(max(0.5 if tensor.dtype.is_float and low < 0.5 < high else 1, low), high)


class Synthesizer:
    """Generates requests. The same seed gives the same series."""

    def __init__(self, interface: ModelInterface, seed: str) -> None:
        self._interface = interface
        self._random = np.random.default_rng(zlib.crc32(seed.encode()))

    def request(
        self, sizes: Sizes, kinds: InputKind | Mapping[str, InputKind] = InputKind.ORDINARY
    ) -> Arrays:
        """Generate the inputs of one request, with one kind for all or a kind for each name."""
        inputs = {}
        for tensor in self._interface.inputs:
            kind = kinds if isinstance(kinds, InputKind) else kinds.get(tensor.name, InputKind.ORDINARY)
            shape = shape_at(self._interface, tensor, sizes)
            if axis := counted_axis(tensor):
                inputs[tensor.name] = self._lengths(
                    tensor, shape, kind, size_at(self._interface, axis, sizes)
                )
            else:
                inputs[tensor.name] = self._tensor(tensor, shape, kind)
        return inputs | dict(_masks_from_lengths(self._interface, inputs))

    def _tensor(self, tensor: Tensor, shape: tuple[int, ...], kind: InputKind) -> Array:
        if choices_of(tensor):
            return self._choices(tensor, shape, kind)
        if tensor.dtype is DType.BYTES:
            elements = [
                made_up_image(self._random) if is_image(tensor) else _fit_text(tensor, self._text(kind, at))
                for at in range(min(math.prod(shape), _MAX_TEXTS))
            ]
            return np.resize(from_values(elements, DType.BYTES), shape)
        if role_of(tensor) in MASKS:
            return self._mask(shape, kind).astype(numpy_type(tensor.dtype))
        if role_of(tensor) in VECTORS:
            return self._vectors(tensor, shape, kind).astype(numpy_type(tensor.dtype))
        if tensor.dtype.is_float:
            return self._floats(tensor, shape, kind)
        return self._integers(tensor, shape, kind)

    def _choices(self, tensor: Tensor, shape: tuple[int, ...], kind: InputKind) -> Array:
        choices = listed_values(tensor)
        if kind in stated_ends(tensor):
            return np.full(shape, choices.min() if kind is InputKind.LEAST else choices.max())
        return choices[self._random.integers(len(choices), size=shape)]

    def _mask(self, shape: tuple[int, ...], kind: InputKind) -> Array:
        """Generate ones and then padding, as a tokenizer does."""
        return self._kept((*shape[:-1], 1), kind, 1, shape[-1]) > np.arange(shape[-1])

    def _lengths(self, tensor: Tensor, shape: tuple[int, ...], kind: InputKind, size: int) -> Array:
        greatest = min(size, int(tensor.dtype.limits[1]))
        least = least_length(self._interface, tensor)
        # Where no bound promises a short row, the least is the least of the ordinary ones.
        least = min((greatest + 1) // 2 if least is None else least, greatest)
        lengths = np.maximum(self._kept(shape, kind, least, greatest), least)
        return lengths.astype(numpy_type(tensor.dtype))

    def _kept(self, shape: tuple[int, ...], kind: InputKind, least: int, size: int) -> Array:
        """Choose how many positions of each row are not padding: ordinarily, half of them or more."""
        counts = self._random.integers((size + 1) // 2, size + 1, shape)
        if kind in _ENDS:
            counts[...] = least if kind is InputKind.LEAST else size
        return counts

    def _vectors(self, tensor: Tensor, shape: tuple[int, ...], kind: InputKind) -> Array:
        """Generate probabilities or unit vectors. At an end of the range, all elements but one are 0."""
        is_signed = role_of(tensor) is Role.UNIT_VECTOR
        if kind in _ENDS:
            values = np.zeros(shape)
            values[..., slice(1) if kind is InputKind.LEAST else slice(-1, None)] = 1
            return -values if is_signed and kind is InputKind.LEAST else values
        values = self._random.normal(size=shape) if is_signed else self._random.uniform(0.01, 1, shape)
        return np.asarray(values / np.linalg.norm(values, 2 if is_signed else 1, axis=-1, keepdims=True))

    def _text(self, kind: InputKind, at: int) -> str:
        if kind is InputKind.NON_ASCII:
            return " ".join(_NON_ASCII[at % 3 :])
        length = {InputKind.SMALL: 1, InputKind.LARGE: 16}.get(kind) or self._random.integers(3, 10)
        return " ".join(self._random.choice(_WORDS, length))

    def _floats(self, tensor: Tensor, shape: tuple[int, ...], kind: InputKind) -> Array:
        least, greatest = _span(tensor)
        low, high = map(float, _narrowed(tensor, kind, step=greatest / 20 - least / 20))
        # Never 0 itself, which a contract that is silent has not promised.
        share = self._random.uniform(0.01, 0.99, shape)
        values = np.clip(low * (1 - share) + high * share, low, high)
        return _nudge_inside(values.astype(numpy_type(tensor.dtype)), float(least), float(greatest))

    def _integers(self, tensor: Tensor, shape: tuple[int, ...], kind: InputKind) -> Array:
        low, high = _span(tensor)
        if kind in stated_ends(tensor) or high - low > 1:
            low, high = _narrowed(tensor, kind, step=(high - low) // 20)
        wide = np.uint64 if tensor.dtype is DType.UINT64 else np.int64
        values = self._random.integers(math.floor(low), math.floor(high), shape, wide, endpoint=True)
        could_be_a_mask = tensor.values is None and high == 1
        if could_be_a_mask and (shape[-1] > 1 or (len(tensor.shape) > 1 and is_free(tensor.shape[-1]))):
            values[..., :1] = 1
        return np.asarray(values).astype(numpy_type(tensor.dtype))


def listed_values(tensor: Tensor) -> Array:
    """Return a tensor's `oneOf` in its dtype."""
    choices = choices_of(tensor)
    return from_values(list(map(int, choices)) if tensor.dtype is DType.BOOL else choices, tensor.dtype)


def least_length(interface: ModelInterface, tensor: Tensor) -> int | None:
    """Return the least value that is promised for a Length: its own min, or else that of its axis."""
    if tensor.values and tensor.values.min is not None:
        return math.ceil(tensor.values.min)
    least = interface.extremes(counted_axis(tensor) or FREE)[0]
    return None if least is None else max(least, 1)


def _masks_from_lengths(interface: ModelInterface, inputs: Arrays) -> Iterator[tuple[str, Array]]:
    """Remake each Padding mask whose axis a Length counts, so that the two agree."""
    lengths = {
        counted_axis(tensor): inputs[tensor.name] for tensor in interface.inputs if counted_axis(tensor)
    }
    for tensor in interface.inputs if lengths else ():
        if is_padding(tensor) and (counts := lengths.get(str(tensor.shape[-1]))) is not None:
            mask = inputs[tensor.name]
            if counts.size == math.prod(mask.shape[:-1]):
                kept = np.maximum(counts, 1).reshape(*mask.shape[:-1], 1) > np.arange(mask.shape[-1])
                yield tensor.name, kept.astype(mask.dtype)


def _fit_text(tensor: Tensor, text: str) -> str:
    """Repeat or cut a text until its length is one that the tensor allows."""
    least, greatest = text_lengths(tensor)
    if len(text) < least:
        return (f"{text} " * (least // (len(text) + 1) + 1))[:least]
    # The end is kept, since each text that is not ASCII ends so.
    return text if greatest is None else text[max(len(text) - greatest, 0) :]


def _span(tensor: Tensor) -> tuple[float, float]:
    """Return the range to fill, completing what the contract leaves out.

    UINT8 is pixels. Anything else stays in 0..1 unless told: a real BERT crashes on a token type of 2.
    """
    width = 255 if tensor.dtype is DType.UINT8 else 1
    low, high = stated_range(tensor)
    if low is None:
        low = 0 if high is None or high > 0 else high - width
    if high is None:
        high = width if low < width else low + width
    least, greatest = tensor.dtype.limits
    low, high = max(low, least), min(high, greatest)
    return (low, high) if tensor.dtype.is_float else (math.ceil(low), math.floor(high))


def _narrowed(tensor: Tensor, kind: InputKind, step: float) -> tuple[float, float]:
    low, high = _span(tensor)
    if kind in stated_ends(tensor):
        return (low, low) if kind is InputKind.LEAST else (high, high)
    if kind is InputKind.SMALL:
        centre = min(max(low, 0), high)
        return max(low, centre - step), min(high, centre + step)
    if kind is InputKind.LARGE:
        return (high - step, high) if abs(high) >= abs(low) else (low, low + step)
    return low, high


def _nudge_inside(values: Array, low: float, high: float) -> Array:
    """Move values back into a range that rounding took them out of, as FP32 does with 0.1."""
    wide = values.astype(np.float64)
    for outside, towards in ((wide < low, np.inf), (wide > high, -np.inf)):
        if low < high and outside.any():
            values[outside] = np.nextafter(values[outside], np.array(towards, values.dtype))
    return values


def unbounded_inputs(interface: ModelInterface) -> list[Tensor]:
    """List the numeric inputs that lack a least or a greatest value."""
    numeric = (tensor for tensor in interface.inputs if tensor.dtype not in _CLOSED)
    return [tensor for tensor in numeric if None in stated_range(tensor) and not role_of(tensor)]


def widened_interfaces(interface: ModelInterface, *, risky: bool) -> Iterator[ModelInterface]:
    """Yield the contract with larger and negative values, within any bound that it does state.

    An integer may be an index, and one out of range can crash a server or leave its GPU unusable. A large
    number may be a size or a count. So both are tried only if `risky`.
    """
    tensors = [tensor for tensor in unbounded_inputs(interface) if risky or tensor.dtype.is_float]
    groups = [tensors, *([tensor] for tensor in tensors if 1 < len(tensors) <= _MAX_WIDENED_ALONE)]
    tried = [interface.inputs]
    for low, high in (*_RANGES, *(_RISKY_RANGES if risky else ())):
        for group in groups:
            inputs = [_widened(tensor, low, high) if tensor in group else tensor for tensor in tried[0]]
            if inputs not in tried:
                tried.append(inputs)
                yield ModelInterface(interface.contract.replace(inputs=inputs), interface.batching)


def _widened(tensor: Tensor, low: float, high: float) -> Tensor:
    stated, (least, greatest) = tensor.values or Values(), tensor.dtype.limits
    if stated.min is not None:
        low, high = stated.min, max(stated.min, 0) + high
    elif stated.max is not None:
        low, high = min(stated.max, 0) + low, stated.max
    low, high = max(low, least), min(high, greatest)
    return tensor.replace(values=stated.replace(min=low, max=high)) if high - low >= 1 else tensor
