"""Choose the sizes of a request's free axes."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from modelpact.api.contract import BATCH, DType, Tensor
from modelpact.contract.interface import Axis, ModelInterface, Shape, is_free
from modelpact.contract.values import choices_of, is_image, text_lengths

if TYPE_CHECKING:  # `modelpact lint` uses this module, and starts sooner without NumPy.
    from modelpact.contract.arrays import Arrays

# The size of each free axis, by its name or, if it has none, as "axis N". A sum follows from its terms.
Sizes = dict[str, int]

# Tried in turn on an axis with no bounds: short sequences, then common images, then a second of sound.
_ORDINARY = (16, 224, 32, 64, 1, 3, 128, 256, 384, 512, 640, 16000)
# The bytes that one made-up element of a BYTES tensor may take.
_TEXT_BYTES, _IMAGE_BYTES = 64, 8192
_CHARACTER_BYTES = 4
# How many sizes of a sum are tried on each side of the nearest, for terms that have a multipleOf.
_NEARBY_SUMS = 8


def free_axes(interface: ModelInterface) -> dict[str, Axis]:
    """Return the inputs' free axes but sums. Unnamed ones in one position may always share a size."""
    axes = {key: axis for tensor in interface.inputs for _, key, axis in _free_axes_of(tensor)}
    return {key: axis for key, axis in axes.items() if key not in interface.request_sums}


def leading_axes(interface: ModelInterface) -> set[str]:
    """Return the axes that may count rows: the batch, and each free first axis that others follow."""
    firsts = (tensor.shape[0] for tensor in interface.inputs if len(tensor.shape) > 1)
    return {BATCH, *(key_of(axis, 0) for axis in firsts if is_free(axis))}


def size_at(interface: ModelInterface, key: str, sizes: Sizes) -> int:
    """Return the size of an input's free axis, which may be a sum."""
    return sum_at(terms, sizes) if (terms := interface.request_sums.get(key)) else sizes[key]


def sum_at(terms: Shape, sizes: Sizes) -> int:
    return sum(sizes[term] if isinstance(term, str) else term for term in terms)


def shape_at(interface: ModelInterface, tensor: Tensor, sizes: Sizes) -> tuple[int, ...]:
    """Return a tensor's shape on the wire at these sizes."""
    shape = interface.wire_shape(tensor)
    if interface.request_sums:
        sizes = {key: size_at(interface, key, sizes) for _, key, _ in _free_axes_of(tensor)}
    return tuple(sizes[key_of(axis, at)] if is_free(axis) else int(axis) for at, axis in enumerate(shape))


def sizes_of(interface: ModelInterface, inputs: "Arrays") -> Sizes:
    """Read the sizes of the free axes from a request's inputs."""
    return {
        key_of(axis, place): size
        for tensor in interface.inputs
        if tensor.name in inputs
        for place, (axis, size) in enumerate(zip(tensor.shape, inputs[tensor.name].shape, strict=False))
        if is_free(axis) and axis not in interface.request_sums
    }


def input_bytes(interface: ModelInterface, sizes: Sizes) -> int:
    return sum(
        math.prod(shape_at(interface, tensor, sizes)) * _element_bytes(tensor) for tensor in interface.inputs
    )


def _element_bytes(tensor: Tensor) -> int:
    if tensor.dtype is not DType.BYTES:
        return tensor.dtype.size
    if is_image(tensor):
        return _IMAGE_BYTES
    longest = max((len(str(choice)) for choice in choices_of(tensor)), default=text_lengths(tensor)[0])
    return max(_TEXT_BYTES, _CHARACTER_BYTES * longest)


def ordinary_sizes(interface: ModelInterface) -> list[Sizes]:
    """List sizes that a client might send, likeliest first. Only axes that lack a bound vary among them."""
    return list(_ordinary_sizes(interface))


def likeliest_sizes(interface: ModelInterface) -> Sizes:
    """Return the first of `ordinary_sizes`, without working out the others."""
    return next(_ordinary_sizes(interface))


def _ordinary_sizes(interface: ModelInterface) -> Iterator[Sizes]:
    axes = free_axes(interface)
    likely = {key for key in axes if _is_channels(interface, key)}
    leading_keys = leading_axes(interface)
    guesses = [(size, 1, dict.fromkeys(likely, 3)) for size in _ORDINARY]
    guesses += [(size, 1, dict.fromkeys(likely, 1)) for size in (32, 224)]
    guesses += [(16, 2, dict.fromkeys(likely, 3)), (16, 16, {})]
    # Exporters make up names such as unk__3, which leave an image's channels first or last.
    for keys in filter(None, (_image_axes(interface, 1), _image_axes(interface, 3))):
        guesses += [(size, 1, dict.fromkeys(keys, count)) for count in (3, 1) for size in (32, 224)]
    candidates: list[Sizes] = []
    for size, leading, channels in guesses:
        sizes = {}
        for key, axis in axes.items():
            wanted = leading if key in leading_keys else channels.get(key, size)
            settled = candidates and None not in interface.extremes(axis)
            sizes[key] = candidates[0][key] if settled else _allowed_near(interface, axis, wanted)
        if (fitted := within_cap(interface, sizes)) is None and not candidates:
            fitted = sizes  # The spec is invalid, which another check reports.
        if fitted is not None and fitted not in candidates:
            candidates.append(fitted)
            yield fitted


def extreme_sizes(interface: ModelInterface, ordinary: Sizes) -> list[Sizes]:
    """List each stated bound alone, all the least sizes together, all the greatest, and odd ones between."""
    axes = free_axes(interface)
    bounds = {key: interface.extremes(axis) for key, axis in axes.items()}
    stated = [key for key in bounds if not (key == BATCH and interface.batching)]
    cases: list[Sizes | None] = []
    for end in (0, 1):
        ends = {key: size for key in bounds if (size := bounds[key][end]) is not None}
        for key in filter(ends.__contains__, stated):
            alone = {**ordinary, key: ends[key]}
            cases.append(within_cap(interface, alone, keep=key) or within_cap(interface, alone))
        if ends.keys() & stated:
            cases.append(within_cap(interface, {**ordinary, **ends}))
        for name in interface.request_sums:
            if (total := interface.extremes(name)[end]) is not None:
                cases.append(within_cap(interface, _with_sum_near(interface, name, total, ordinary)))
    # Bounds tend to be powers of two, which would hide a model that takes only multiples of 8.
    closed = [key for key in stated if None not in bounds[key]]
    beside = {key: _next_size(interface, axes[key], ordinary[key]) for key in closed}
    cases += [within_cap(interface, ordinary | beside)] if beside else []
    # A model that rounds an image's sides may confuse them, which shows only if one is odd and the other not.
    cases += [within_cap(interface, ordinary | {key: beside[key]}) for key in closed if closed[1:]]
    return [case for at, case in enumerate(cases) if case is not None and case not in cases[:at]]


def largest_row(interface: ModelInterface, ordinary: Sizes) -> Sizes:
    """Put every axis but the batch at its greatest size, where one is stated."""
    greatest = {
        key: interface.extremes(axis)[1] for key, axis in free_axes(interface).items() if key != BATCH
    }
    return within_cap(interface, ordinary | {key: size for key, size in greatest.items() if size}) or ordinary


def within_cap(interface: ModelInterface, sizes: Sizes, keep: str | None = None) -> Sizes | None:
    """Change the sizes, but never `keep`, until maxElements and the bounds of sums hold. None if they cannot.

    For maxElements, the batch is lowered first.
    """
    fitted = _within_sums(interface, sizes, keep)
    if cap := interface.contract.max_elements:
        for tensor in interface.inputs:
            fitted = _within_elements(interface, tensor, cap, fitted, keep)
        fitted = _within_sums(interface, fitted, keep)
        if any(math.prod(shape_at(interface, tensor, fitted)) > cap for tensor in interface.inputs):
            return None
    return None if sums_out_of_bounds(interface, fitted) else fitted


def sums_out_of_bounds(interface: ModelInterface, sizes: Sizes) -> list[str]:
    sums = interface.request_sums
    return [name for name in sums if not interface.allows(name, sum_at(sums[name], sizes))]


def _within_elements(
    interface: ModelInterface, tensor: Tensor, cap: int, sizes: Sizes, keep: str | None
) -> Sizes:
    count = math.prod(shape_at(interface, tensor, sizes))
    for _, key, axis in _free_axes_of(tensor):
        if count > cap and key != keep:
            wanted = int(size_at(interface, key, sizes) / (count / cap))
            if key in interface.request_sums:
                sizes = _with_sum_near(interface, key, wanted, sizes, keep)
            else:
                sizes[key] = _allowed_near(interface, axis, wanted)
            count = math.prod(shape_at(interface, tensor, sizes))
    return sizes


def _within_sums(interface: ModelInterface, sizes: Sizes, keep: str | None) -> Sizes:
    fitted = dict(sizes)
    for name in sums_out_of_bounds(interface, sizes):
        fitted = _with_sum_near(interface, name, size_at(interface, name, fitted), fitted, keep)
    return fitted


def _with_sum_near(
    interface: ModelInterface, name: str, wanted: int, sizes: Sizes, keep: str | None = None
) -> Sizes:
    """Move the terms of a sum, in proportion, until it has an allowed size near the one wanted."""
    terms, step = interface.request_sums[name], interface.bounds(name).multiple_of
    movable = [term for term in dict.fromkeys(terms) if isinstance(term, str) and term != keep]
    coarsest = max((interface.bounds(term).multiple_of * terms.count(term) for term in movable), default=1)
    nearest, before, moved = _allowed_near(interface, name, wanted), sum_at(terms, sizes), dict(sizes)
    for offset in (*sorted(range(-_NEARBY_SUMS * step, _NEARBY_SUMS * step + 1, step), key=abs), coarsest):
        total = _allowed_near(interface, name, nearest + offset)
        for term in movable:
            moved[term] = _allowed_near(interface, term, sizes[term] * total // max(before, 1))
        # Coarse steps first, so that finer ones can make up the rest.
        for term in sorted(movable, key=lambda term: -interface.bounds(term).multiple_of):
            missing = (total - sum_at(terms, moved)) // terms.count(term)
            moved[term] = _allowed_near(interface, term, moved[term] + missing)
        if interface.allows(name, sum_at(terms, moved)):
            break
    return moved


def describe(sizes: Sizes) -> str:
    """Put sizes into words for a message."""
    return ", ".join(f"{key} = {size}" for key, size in sizes.items()) or "the declared shapes"


def key_of(axis: Axis, place: int) -> str:
    """Return the key in `Sizes` of a free axis at this position."""
    return axis if isinstance(axis, str) else f"axis {place}"


def _free_axes_of(tensor: Tensor) -> Iterator[tuple[int, str, Axis]]:
    """Yield each free axis of a tensor, with its position and its key in `Sizes`."""
    return ((place, key_of(axis, place), axis) for place, axis in enumerate(tensor.shape) if is_free(axis))


def _places(interface: ModelInterface, key: str) -> Iterator[tuple[Tensor, int]]:
    for tensor in interface.inputs:
        yield from ((tensor, place) for place, found, _ in _free_axes_of(tensor) if found == key)


def _is_channels(interface: ModelInterface, key: str) -> bool:
    if "channel" in key.lower() or key.lower() == "c":
        return True
    return key == "axis 1" and any(
        len(tensor.shape) == 4 and tensor.shape[-1] not in (1, 3, 4) for tensor, _ in _places(interface, key)
    )


def _image_axes(interface: ModelInterface, place: int) -> set[str]:
    shapes = (tensor.shape for tensor in interface.inputs if len(tensor.shape) == 4)
    return {key_of(shape[place], place) for shape in shapes if is_free(shape[place])}


def _next_size(interface: ModelInterface, axis: Axis, size: int) -> int:
    step = interface.bounds(axis).multiple_of
    return _allowed_near(interface, axis, size + step if interface.allows(axis, size + step) else size - step)


def _allowed_near(interface: ModelInterface, axis: Axis, wanted: int) -> int:
    least, greatest = interface.extremes(axis)
    step = interface.bounds(axis).multiple_of
    # Only a term of a sum, such as an empty cache, is lowered to a stated minimum of 0.
    may_be_empty = least == 0 and any(axis in terms for terms in interface.request_sums.values())
    size = max(wanted // step * step, 0 if may_be_empty else least or step)
    return min(size, greatest or size)
