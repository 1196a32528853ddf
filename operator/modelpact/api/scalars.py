"""The small value types that many fields share."""

import re
from bisect import bisect
from difflib import get_close_matches
from fractions import Fraction
from typing import Annotated, Any
from unicodedata import normalize

from pydantic import AfterValidator, Field, PlainValidator, Strict, WithJsonSchema

from modelpact.api.schema import Json, Keywords

INT32_MAX = 2**31 - 1
INT_OR_STRING: Json = {"x-kubernetes-int-or-string": True}
QUOTE_IT = "YAML reads a bare y, n, yes, no, on or off as a boolean: add quotes"

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_SPAN = r"([0-9]+(?:\.[0-9]+)?)(ns|us|µs|ms|s|m|h)"
DURATION = f"({_SPAN})+"
_SCALES = {"": 1, "m": 1e-3, "k": 10**3} | {
    prefix + binary: (1024 if binary else 1000) ** power
    for power, prefix in enumerate("KMGTPE", start=1)
    for binary in ("", "i")
}
_LONGEST_QUANTITY = 32
_QUANTITY = r"^([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE])?$"
# difflib takes more than quadratic time, so it gets only a short word, and only so many pairs of characters.
_LONGEST_COMPARED, _MOST_PAIRS = 64, 40_000
_MOST_CHOICES = 1024
_LEAST_LIKENESS = 0.6
_NO_PUNCTUATION = str.maketrans("", "", "_-./: ")


def closest_match(word: str, choices: list[str]) -> str | None:
    """Return the choice that a misspelt word probably meant. Among very many, none is sought."""
    if len(choices) > _MOST_CHOICES:
        return None
    lowered = {choice.lower(): choice for choice in choices}
    word = normalize("NFKC", word[:256]).lower()
    if len(word) <= _LONGEST_COMPARED and len(word) * sum(map(len, lowered)) <= _MOST_PAIRS:
        matches = get_close_matches(word, lowered, n=1, cutoff=_LEAST_LIKENESS)
        return lowered[matches[0]] if matches else None
    bare = {text.translate(_NO_PUNCTUATION): choice for text, choice in lowered.items()}
    match = _with_same_ends(word.translate(_NO_PUNCTUATION), list(bare))
    return None if match is None else bare[match]


def _with_same_ends(word: str, choices: list[str]) -> str | None:
    """Find the choice that starts and ends most like the word, as it does after one slip.

    Only the word's neighbours are compared, in alphabetical order from the front and from the back.
    """

    def likeness(choice: str) -> float:
        shared = common_start(word, choice) + common_start(word[::-1], choice[::-1])
        return min(shared, len(word), len(choice)) / max(len(word), len(choice), 1)

    neighbours: list[str] = []
    for step in (1, -1):
        ordered = sorted(choice[::step] for choice in choices)
        at = bisect(ordered, word[::step])
        neighbours += (choice[::step] for choice in ordered[max(at - 1, 0) : at + 1])
    return max(
        (choice for choice in neighbours if likeness(choice) >= _LEAST_LIKENESS), key=likeness, default=None
    )


def common_start(one: str, other: str) -> int:
    """Count the characters that both start with."""
    differences = (at for at, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(differences, min(len(one), len(other)))


def seconds(duration: str) -> float:
    """Convert a Go duration such as 1m30s to seconds."""
    # Parsers that give a timedelta lose nanoseconds, and overflow on durations that the CRDs accept.
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_SPAN, duration))


def parse_quantity(quantity: int | str) -> int:
    """Parse a Kubernetes quantity, rounded down. Raises ValueError."""
    number, scale = _split_quantity(quantity)
    # Pod templates hold this float's rounding, so `parse_exact_quantity` cannot replace it.
    return int(float(number) * scale)


def parse_exact_quantity(quantity: int | str) -> Fraction:
    """Parse a Kubernetes quantity with no rounding."""
    number, scale = _split_quantity(quantity)
    return Fraction(number) * Fraction(str(scale))


def _split_quantity(quantity: int | str) -> tuple[str, float]:
    # The `kubernetes` package has a parser, but is too large for the agent and for `lint` to import.
    match = re.fullmatch(_QUANTITY, str(quantity))
    if not match or len(match[0]) > _LONGEST_QUANTITY:
        raise ValueError(f"{str(quantity)[:40]} is not a quantity such as 500m, 2 or 4Gi")
    return match[1], _SCALES[match[2] or ""]


def format_bytes(size: int) -> str:
    """Format bytes as a short quantity such as 1.5Gi."""
    unit = next((unit for unit in ("Ti", "Gi", "Mi", "Ki") if size >= _SCALES[unit]), "")
    return f"{round(size / _SCALES[unit], 2):g}{unit}"


def matching(pattern: str, expected: str, longest: int) -> tuple[Any, ...]:
    """Return annotations that hold a string to a pattern, with an error that says what is expected."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {expected}")
        return text

    rule = {"rule": f"self.matches(r'^({pattern})$')", "message": f"must be {expected}"}
    return Field(max_length=longest), AfterValidator(check), Keywords({"x-kubernetes-validations": [rule]})


def _word(value: Any) -> str:
    if isinstance(value, bool):
        raise ValueError(QUOTE_IT)
    if not isinstance(value, int | str):
        raise ValueError("must be text or a whole number: add quotes")
    if not re.fullmatch(r"[^\x00-\x1f]{1,256}", str(value)):
        raise ValueError("must be 1 to 256 characters on one line")
    return str(value)


def _quantity(value: Any) -> int | str:
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError('must be a quantity such as 500m, 2 or 4Gi; a fraction needs quotes, as in "0.5"')
    parse_quantity(value)
    return value


def _number(value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < float("inf"):
        raise ValueError("must be a finite number")
    return value


def _positive(duration: str) -> str:
    if not seconds(duration):
        raise ValueError("must be longer than zero")
    return duration


Flag = Annotated[bool, Strict()]
Natural = Annotated[int, Strict(), Field(ge=0, le=INT32_MAX)]
Count = Annotated[int, Strict(), Field(ge=1, le=INT32_MAX)]
Number = Annotated[int | float, PlainValidator(_number), WithJsonSchema({"type": "number"})]
Text = Annotated[str, Field(min_length=1, max_length=1024)]
Duration = Annotated[str, *matching(DURATION, "a duration such as 500us, 5ms, 30s or 10m", 32)]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
ObjectName = Annotated[
    str, *matching(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "the name of a Kubernetes object", 253)
]
ImageReference = Annotated[str, *matching(r"\S+", "an image reference", 512)]
Quantity = Annotated[
    int | str,
    PlainValidator(_quantity),
    WithJsonSchema(INT_OR_STRING | {"pattern": _QUANTITY, "maxLength": _LONGEST_QUANTITY, "minimum": 0}),
]
# Exporters call tensors 1643 and classes 0, and people leave the quotes out.
NameOrNumber = Annotated[
    str,
    PlainValidator(_word),
    WithJsonSchema(INT_OR_STRING | {"pattern": r"^[^\x00-\x1f]+$", "maxLength": 256}),
]
# A Kubernetes type that is passed on whole. Spelling out PodSpec would outgrow client-side apply.
Passthrough = Annotated[
    dict[str, Any], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]
