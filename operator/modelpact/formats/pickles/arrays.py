"""Read NumPy's arrays and scalars from their descriptions in a pickle."""

import math
import re
import struct
from dataclasses import dataclass
from typing import Any

from modelpact.formats.pickles.objects import Instance, Items

JOBLIB_WRAPPER = "NumpyArrayWrapper"
_MAX_RANK = 64
_STRUCT_CODES = {"b1": "?", "f2": "e", "f4": "f", "f8": "d"} | {
    f"{kind}{size}": code if kind == "i" else code.upper()
    for kind in "iu"
    for size, code in ((1, "b"), (2, "h"), (4, "i"), (8, "q"))
}
_HAS_OBJECTS = 1


@dataclass(frozen=True)
class Element:
    """A NumPy dtype. `kind` is NumPy's letter for it, and is O for any that holds objects."""

    kind: str
    size: int
    order: str = "<"


@dataclass(frozen=True)
class Array:
    """An array's shape and dtype, and the start of its data: bytes, or a list of objects."""

    shape: tuple[int, ...]
    element: Element
    data: Any
    is_fortran: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def values(self) -> list[Any]:
        """Return the elements that were kept, in the order of storage. A record is its bytes."""
        if isinstance(self.data, list):
            return [scalar(item) for item in self.data]
        kind, size, order = self.element.kind, self.element.size, self.element.order
        if not (isinstance(self.data, bytes) and size):
            return []
        count = len(self.data) // size
        if code := _STRUCT_CODES.get(f"{kind}{size}"):
            return list(struct.unpack_from(f"{order}{count}{code}", self.data))
        chunks = [self.data[index * size : (index + 1) * size] for index in range(count)]
        if kind not in "US":
            return chunks
        encoding = "utf-8" if kind == "S" else "utf-32-le" if order == "<" else "utf-32-be"
        return [chunk.decode(encoding, "replace").rstrip("\0") for chunk in chunks]

    def columns(self) -> list[list[Any]]:
        """Return what was kept of each column. A vector counts as one row."""
        values, width = self.values(), self.shape[-1] if self.shape else 0
        if not 0 < width <= len(values):
            return []
        if self.is_fortran and (rows := self.size // width):
            return [values[index * rows : (index + 1) * rows] for index in range(width)]
        return [values[index::width] for index in range(width)]


def is_dtype(value: Any) -> bool:
    return (
        isinstance(value, Instance)
        and value.origin.package == "numpy"
        and value.origin.name in ("dtype", "_convert_to_stringdtype_kwargs")
    )


def as_array(value: Any) -> Array | None:
    """Return the array that a value describes, in any of the forms that NumPy and joblib write."""
    if not isinstance(value, Instance):
        return value if isinstance(value, Array) else None
    match value.origin.name, value.arguments, value.state:
        case name, _, {"shape": shape, "dtype": dtype, "order": order} if name == JOBLIB_WRAPPER:
            # An array of objects follows its wrapper as a pickle of its own.
            inner = value.payload.state if isinstance(value.payload, Instance) else None
            data = inner[-1] if type(inner) is tuple and inner else value.payload
        case "_reconstruct", _, (_, shape, dtype, is_fortran, data):
            order = "F" if is_fortran else "C"
        case "_frombuffer", (data, dtype, shape, order, *_), _:
            pass
        case "scalar", (dtype, data), _:
            shape, order = (), "C"
        case _:
            return None
    is_shape = type(shape) is tuple and len(shape) <= _MAX_RANK
    if not (is_shape and all(type(size) is int and 0 <= size < 2**63 for size in shape)):
        return None
    if not (element := _element(dtype)):
        return None
    return Array(shape, element, as_bytes(data) or data, order == "F" and element.kind != "O")


def as_bytes(value: Any) -> bytes:
    """Return the start of a bytes or a bytearray. Older protocols write those as calls."""
    for _ in range(2):
        if isinstance(value, Instance) and value.origin.name in ("encode", "bytearray") and value.arguments:
            value = value.arguments[0]
    if isinstance(value, str):
        return value.encode("latin-1", "replace")
    return value if isinstance(value, bytes) else b""


def scalar(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, and any other value as it is."""
    array = as_array(value)
    is_scalar = array and not array.shape and isinstance(array.data, bytes)
    return next(iter(array.values()), None) if array and is_scalar else value


def as_list(value: Any) -> list[Any]:
    """Return what was kept of a list, a tuple or an array. Anything else is empty."""
    if array := as_array(value):
        return array.values()
    return [scalar(item) for item in value] if type(value) in (Items, tuple) else []


def length(value: Any) -> int | None:
    """Return the whole length of a list, a dict or an array."""
    if array := as_array(value):
        return array.shape[0] if array.shape else None
    return len(value) if type(value) is tuple else getattr(value, "total", None)


def _element(dtype: Any) -> Element | None:
    if not is_dtype(dtype):
        return None
    if dtype.origin.name != "dtype":
        return Element("O", 0)
    match dtype.arguments, dtype.state:
        case (str(code), *_), (_, order, _, _, _, int(size), _, int(flags), *_):
            if parts := re.fullmatch(r"([a-zA-Z])(\d{1,9})", code):
                kind = "O" if flags & _HAS_OBJECTS else parts[1]
                return Element(kind, size if size > 0 else int(parts[2]), ">" if order == ">" else "<")
    return None
