"""What a tensor's `values` state: a range, a role, a list of values or the lengths of text.

`modelpact lint` uses this module, and starts sooner without NumPy.
"""

from modelpact.api.contract import DType, Role, Tensor

# The least and the greatest value of an element. None is a bound that is not stated.
Range = tuple[float | None, float | None]

MASKS = (Role.MASK, Role.PADDING)
# The roles that constrain each vector along the last axis.
VECTORS = (Role.PROBABILITIES, Role.UNIT_VECTOR)

_PADDING_NAME = "attention_mask"
_MOST_QUOTED = 8

# A role that is missing here raises KeyError wherever it is used.
_RANGES: dict[Role, Range] = {
    Role.MASK: (0, 1),
    Role.PADDING: (0, 1),
    Role.LENGTH: (0, None),  # Each request has its own greatest: the size of the axis.
    Role.PROBABILITIES: (0, 1),
    Role.UNIT_VECTOR: (-1, 1),
    Role.IMAGE: (None, None),
}


def role_of(tensor: Tensor) -> Role | None:
    return tensor.values.role if tensor.values else None


def is_padding(tensor: Tensor) -> bool:
    """Whether an input is a mask that promises Padding: by its role, or by the name attention_mask.

    A float of that name with no role may be a mask that is added to scores, so it is not taken for one.
    """
    if role := role_of(tensor):
        return role is Role.PADDING or (
            role is Role.MASK and tensor.name == _PADDING_NAME and bool(tensor.shape)
        )
    is_binary = tensor.dtype is DType.BOOL or tensor.dtype.is_integer
    fits = stated_range(tensor) in ((None, None), (0, 1))
    return tensor.name == _PADDING_NAME and is_binary and fits and bool(tensor.shape)


def is_mask(tensor: Tensor) -> bool:
    return role_of(tensor) in MASKS or is_padding(tensor)


def is_image(tensor: Tensor) -> bool:
    return role_of(tensor) is Role.IMAGE


def is_free_text(tensor: Tensor) -> bool:
    """Whether a tensor holds any text, and not images or only the texts that it lists."""
    return tensor.dtype is DType.BYTES and not (choices_of(tensor) or is_image(tensor))


def choices_of(tensor: Tensor) -> list[str | int | float]:
    """Return the tensor's `oneOf`, or an empty list."""
    return (tensor.values.one_of if tensor.values else None) or []


def describe_choices(tensor: Tensor) -> str:
    """Put the start of the tensor's `oneOf` into words."""
    choices = choices_of(tensor)
    more = f" and {len(choices) - _MOST_QUOTED} more" if choices[_MOST_QUOTED:] else ""
    return f"one of {', '.join(repr(choice)[:40] for choice in choices[:_MOST_QUOTED])}{more}"


def text_lengths(tensor: Tensor) -> tuple[int, int | None]:
    """Return the fewest characters in a text, and the most if that is stated."""
    return (tensor.values.min_length or 0, tensor.values.max_length) if tensor.values else (0, None)


def counted_axis(tensor: Tensor) -> str | None:
    """Return the axis whose positions a Length counts."""
    return tensor.values.axis if tensor.values else None


def stated_range(tensor: Tensor) -> Range:
    """Return the range that a tensor's `values` state: directly, by a role, or by listing numbers.

    With a role or a list, not every tensor within the range is allowed.
    """
    if (values := tensor.values) is None:
        return None, None
    if numbers := [choice for choice in values.one_of or () if not isinstance(choice, str)]:
        return min(numbers), max(numbers)
    return _RANGES[values.role] if values.role and values.min is None else (values.min, values.max)
