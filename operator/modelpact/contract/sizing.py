"""Choosing the sizes of a request's free axes."""

import math
from collections.abc import Iterator, Mapping

from modelpact.api.contract import BATCH, Tensor
from modelpact.contract.terms import Axis, Terms, is_free

Sizes = dict[str, int]

# Tried in turn on an axis with no bounds: short sequences, then common images, then a second of sound.
_ORDINARY = (16, 224, 32, 64, 1, 3, 128, 256, 384, 512, 640, 16000)


def free_axes(terms: Terms) -> dict[str, Axis]:
    """The inputs' free axes. Unnamed ones in the same place get the same size, which is always allowed."""
    return {
        _key(axis, place): axis
        for tensor in terms.inputs
        for place, axis in enumerate(tensor.shape)
        if is_free(axis)
    }


def shape_at(terms: Terms, tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    shape = terms.wire_shape(tensor)
    return tuple(sizes[_key(axis, at)] if is_free(axis) else int(axis) for at, axis in enumerate(shape))


def sizes_of(terms: Terms, shapes: Mapping[str, tuple[int, ...]]) -> Sizes:
    return {
        _key(axis, place): size
        for tensor in terms.inputs
        for place, (axis, size) in enumerate(zip(tensor.shape, shapes.get(tensor.name, ()), strict=False))
        if is_free(axis)
    }


def input_bytes(terms: Terms, sizes: Sizes) -> int:
    return sum(math.prod(shape_at(terms, tensor, sizes)) * tensor.dtype.size for tensor in terms.inputs)


def ordinary_sizes(terms: Terms) -> list[Sizes]:
    """Sizes that a client might send, likeliest first. Only axes that lack a bound vary among them."""
    likely = {key for key in free_axes(terms) if _is_channels(terms, key)}
    guesses = [(size, 1, dict.fromkeys(likely, 3)) for size in _ORDINARY]
    guesses += [(size, 1, dict.fromkeys(likely, 1)) for size in (32, 224)]
    guesses += [(16, 2, dict.fromkeys(likely, 3)), (16, 16, {})]
    # Exporters make up names such as unk__3, which leave an image's channels first or last.
    for keys in filter(None, (_of_images(terms, 1), _of_images(terms, 3))):
        guesses += [(size, 1, dict.fromkeys(keys, count)) for count in (3, 1) for size in (32, 224)]
    candidates: list[Sizes] = []
    for size, leading, channels in guesses:
        sizes = {}
        for key, axis in free_axes(terms).items():
            wish = leading if _leads(terms, key) else channels.get(key, size)
            settled = candidates and None not in terms.extremes(axis)
            sizes[key] = candidates[0][key] if settled else _allowed_near(terms, axis, wish)
        fitted = within_cap(terms, sizes) or sizes
        if fitted not in candidates:
            candidates.append(fitted)
    return candidates


def extreme_sizes(terms: Terms, ordinary: Sizes) -> list[Sizes]:
    """Each stated bound alone, all the least sizes together, all the greatest, and odd ones between."""
    bounds = {key: terms.extremes(axis) for key, axis in free_axes(terms).items()}
    stated = [key for key in bounds if not (key == BATCH and terms.batching)]
    cases: list[Sizes | None] = []
    for end in (0, 1):
        ends = {key: size for key in bounds if (size := bounds[key][end]) is not None}
        for key in filter(ends.__contains__, stated):
            alone = {**ordinary, key: ends[key]}
            cases.append(within_cap(terms, alone, keep=key) or within_cap(terms, alone))
        if ends.keys() & stated:
            cases.append(within_cap(terms, {**ordinary, **ends}))
    # Bounds tend to be powers of two, which would hide a model that takes only multiples of 8.
    closed = [key for key in stated if None not in bounds[key]]
    beside = {key: _beside(terms, free_axes(terms)[key], ordinary[key]) for key in closed}
    cases += [within_cap(terms, ordinary | beside)] if beside else []
    return [case for at, case in enumerate(cases) if case is not None and case not in cases[:at]]


def largest_row(terms: Terms, ordinary: Sizes) -> Sizes:
    """Every axis but the batch at its greatest, where one is stated."""
    greatest = {key: terms.extremes(axis)[1] for key, axis in free_axes(terms).items() if key != BATCH}
    return within_cap(terms, ordinary | {key: size for key, size in greatest.items() if size}) or ordinary


def within_cap(terms: Terms, sizes: Sizes, keep: str | None = None) -> Sizes | None:
    """The sizes, lowered (the batch first) until maxElements holds. None if it cannot."""
    cap = terms.contract.max_elements
    fitted = dict(sizes)
    for tensor in terms.inputs if cap else ():
        for key, axis in _shrinkable(tensor, keep):
            excess = math.prod(shape_at(terms, tensor, fitted)) / (cap or 1)
            if excess > 1:
                fitted[key] = _allowed_near(terms, axis, int(fitted[key] / excess))
        if math.prod(shape_at(terms, tensor, fitted)) > (cap or 1):
            return None
    return fitted


def describe(sizes: Sizes) -> str:
    return ", ".join(f"{key} = {size}" for key, size in sizes.items()) or "the declared shapes"


def _key(axis: Axis, place: int) -> str:
    return axis if isinstance(axis, str) else f"axis {place}"


def _places(terms: Terms, key: str) -> Iterator[tuple[Tensor, int]]:
    for tensor in terms.inputs:
        for place, axis in enumerate(tensor.shape):
            if is_free(axis) and _key(axis, place) == key:
                yield tensor, place


def _leads(terms: Terms, key: str) -> bool:
    return key == BATCH or any(at == 0 and len(tensor.shape) > 1 for tensor, at in _places(terms, key))


def _is_channels(terms: Terms, key: str) -> bool:
    if "channel" in key.lower() or key.lower() == "c":
        return True
    return key == "axis 1" and any(
        len(tensor.shape) == 4 and tensor.shape[-1] not in (1, 3, 4) for tensor, _ in _places(terms, key)
    )


def _of_images(terms: Terms, place: int) -> set[str]:
    shapes = (tensor.shape for tensor in terms.inputs if len(tensor.shape) == 4)
    return {_key(shape[place], place) for shape in shapes if is_free(shape[place])}


def _shrinkable(tensor: Tensor, keep: str | None) -> Iterator[tuple[str, Axis]]:
    for place, axis in enumerate(tensor.shape):
        if is_free(axis) and _key(axis, place) != keep:
            yield _key(axis, place), axis


def _beside(terms: Terms, axis: Axis, size: int) -> int:
    step = terms.bounds(axis).multiple_of
    return _allowed_near(terms, axis, size + step if terms.allows(axis, size + step) else size - step)


def _allowed_near(terms: Terms, axis: Axis, wish: int) -> int:
    least, greatest = terms.extremes(axis)
    step = terms.bounds(axis).multiple_of
    size = max(wish // step * step, least or step)
    return min(size, greatest or size)
