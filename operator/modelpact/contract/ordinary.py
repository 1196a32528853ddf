"""Build the ordinary inputs that random ones never are: zeros, constants, odd texts and images. No I/O."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from modelpact.api.contract import BATCH, DType, Tensor
from modelpact.contract.arrays import Array, Arrays
from modelpact.contract.images import made_up_image, plain_image
from modelpact.contract.interface import ModelInterface, is_free
from modelpact.contract.sizing import sizes_of
from modelpact.contract.synthesis import plain_value
from modelpact.contract.values import choices_of, is_free_text, is_image, role_of, stated_range, text_lengths

# Integers of these types are pixels or sound. Wider ones may be ids, lengths or masks.
_SIGNAL_INTEGERS = (DType.UINT8, DType.INT8, DType.INT16)
# An input with such a word in its name steers the model, and zero is no ordinary value for it.
_SETTING = re.compile(
    r"length|size|shape|scale|weight|temperature|rate|speed|sigma|(?<![a-z])(lens?|sr|std|num|top|temp)(?![a-z])"
)
# So does one with no more numbers than this in a row, beside an input that has more.
_FEW_NUMBERS = 3

# Short words, so that a text has many for its length.
_SENTENCE = "we sat by the old red door and saw a dog run up to it "
# With no maxLength: lengths of more than 512 words, and of more than 4,096.
GUESSED_LENGTHS = (2_000, 16_000)
# Past this many inputs of text, the others are not varied.
MAX_TEXT_INPUTS = 8


class Kind(Enum):
    """What a case holds."""

    ZEROS = auto()
    CONSTANT = auto()
    SHORT_TEXT = auto()
    LONG_TEXT = auto()
    BLACK_IMAGE = auto()
    OTHER_CHANNELS = auto()


@dataclass(frozen=True)
class Case:
    """Some inputs of a request, which take the place of random ones."""

    kind: Kind
    what: str
    inputs: Arrays
    # Whether the contract says that the model takes them.
    promised: bool
    fix: str

    @property
    def tensor(self) -> str | None:
        """The input's name, if there is only one."""
        return next(iter(self.inputs)) if len(self.inputs) == 1 else None

    @property
    def text_bytes(self) -> int:
        return sum(sum(map(len, array.flat)) for array in self.inputs.values() if array.dtype == object)


def number_cases(interface: ModelInterface, request: Arrays) -> Iterator[Case]:
    """Yield a request's measurements as zeros and as a constant: those with a stated range, and then all."""
    measured = [tensor for tensor in interface.inputs if _holds_measurements(interface, tensor)]
    stated = [tensor for tensor in measured if None not in stated_range(tensor)]
    sizes = sizes_of(interface, request)
    for tensors in filter(None, [stated] if stated == measured else [stated, measured]):
        if zeros := list(filter(_allows_zero, tensors)):
            yield Case(
                Kind.ZEROS,
                f"only zeros in {_names(zeros)}",
                {tensor.name: np.zeros_like(request[tensor.name]) for tensor in zeros},
                promised=tensors == stated,
                fix="make the model take zeros, as by adding a small number to what it divides by or takes "
                f"the logarithm of; if clients send only positive {_names(zeros)}, set values.min above 0",
            )
        yield Case(
            Kind.CONSTANT,
            f"one value throughout {_names(tensors)}",
            {
                tensor.name: np.full_like(request[tensor.name], plain_value(interface, tensor, sizes))
                for tensor in tensors
            },
            promised=tensors == stated,
            fix="make the model take a constant row, as by adding a small number to the deviation or the "
            "range that it divides by",
        )


def _holds_measurements(interface: ModelInterface, tensor: Tensor) -> bool:
    """Whether all zeros is ordinary for an input, as silence is, and a mask or an id of zeros is not."""
    (least, greatest), name = stated_range(tensor), tensor.name.lower()
    is_signed = tensor.dtype.is_integer and (least or 0) < 0 < (greatest or 0)
    if not (tensor.dtype.is_float or tensor.dtype in _SIGNAL_INTEGERS or is_signed):
        return False
    if role_of(tensor) or choices_of(tensor) or "mask" in name:
        return False
    if None not in (least, greatest) or not interface.inputs[1:]:
        return True
    is_small = _row_size(tensor) <= _FEW_NUMBERS < max(map(_row_size, interface.inputs))
    return not is_small and not _SETTING.search(name)


def _row_size(tensor: Tensor) -> float:
    has_rows = tensor.shape[1:] or tensor.shape == [BATCH]
    return math.prod(math.inf if is_free(axis) else int(axis) for axis in tensor.shape[bool(has_rows) :])


def _allows_zero(tensor: Tensor) -> bool:
    least, greatest = stated_range(tensor)
    return (least or 0) <= 0 <= (greatest or 0)


def _names(tensors: list[Tensor]) -> str:
    return " and ".join(tensor.name for tensor in tensors)


def text_cases(interface: ModelInterface, request: Arrays) -> Iterator[Case]:
    """Yield each input of free text at its shortest and at its longest."""
    for tensor in list(filter(is_free_text, interface.inputs))[:MAX_TEXT_INPUTS]:
        name, values = tensor.name, tensor.values
        least, greatest = (values.min_length, values.max_length) if values else (None, None)
        yield Case(
            Kind.SHORT_TEXT,
            f"a text of {_characters(least)} in {name}" if least else f"empty text in {name}",
            {name: np.full_like(request[name], _text(least or 0))},
            promised=least is not None,
            fix=f"make the model take {'so short a' if least else 'empty'} text; if no client sends it, set "
            f"values.minLength of {name} to {(least or 0) + 1}{' or more' if least else ''}",
        )
        for length in [greatest] if greatest else (n for n in GUESSED_LENGTHS if n > (least or 0)):
            yield Case(
                Kind.LONG_TEXT,
                f"a text of {_characters(length)} in {name}",
                {name: _with_first(request[name], _text(length))},
                promised=greatest is not None,
                fix="make the model cut a text to what it can take, as a tokenizer's truncation does; if no "
                f"client sends so much, set values.maxLength of {name} to the most characters that it takes",
            )


def image_cases(interface: ModelInterface, request: Arrays) -> Iterator[Case]:
    """Yield the inputs of images as all black, in grey, and with an alpha channel."""
    if not (tensors := list(filter(is_image, interface.inputs))):
        return
    random, to_rgb = np.random.default_rng(0), "convert each image to RGB before the model sees it"
    for kind, what, file, fix in (
        (Kind.BLACK_IMAGE, "a black image", plain_image(0), "make the model take an image of one colour"),
        (Kind.OTHER_CHANNELS, "a grey image", made_up_image(random, channels=1), to_rgb),
        (Kind.OTHER_CHANNELS, "an image with an alpha channel", made_up_image(random, channels=4), to_rgb),
    ):
        files = {tensor.name: np.full_like(request[tensor.name], file) for tensor in tensors}
        yield Case(kind, f"{what} in {_names(tensors)}", files, promised=True, fix=fix)


def shorter_texts(tensor: Tensor, texts: Array) -> Iterator[tuple[int, Array]]:
    """Halve the long text of a case again and again. Yield each length that is allowed, and the input."""
    length = len(texts.flat[0])
    while (length := length // 2) >= max(text_lengths(tensor)[0], 1):
        yield length, _with_first(texts, _text(length))


def _text(length: int) -> bytes:
    return (_SENTENCE * (length // len(_SENTENCE) + 1))[:length].encode()


def _with_first(texts: Array, text: bytes) -> Array:
    changed = texts.copy()
    changed.flat[:1] = [text]
    return changed


def _characters(count: int | None) -> str:
    return "1 character" if count == 1 else f"{count} characters"
