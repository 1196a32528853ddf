"""Read XGBoost's JSON and UBJSON, one tree at a time."""

import json
import struct
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from itertools import count
from typing import Any, BinaryIO

from modelpact.api.schema import Json
from modelpact.formats.base import MalformedFileError
from modelpact.formats.fil import MAX_TREE_BYTES, MAX_TREES

# The objects on the way to the trees, which may be too large to hold.
_OUTER = ("Model", "learner", "gradient_booster", "gbtree", "model")
_MAX_KEYS = 32
# By marker: the code of `struct` for a number, and the value of a constant.
_UBJSON_NUMBERS = dict(zip(b"iUIlLdDC", "bBhiqfdB", strict=True))
_UBJSON_CONSTANTS = dict(zip(b"TFZ", (True, False, None), strict=True))


class Decoder(ABC):
    """Reads one of XGBoost's formats, into the fields of its JSON."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    @abstractmethod
    def outline(self) -> Json:
        """Read the file. In place of each tree is its offset."""

    @abstractmethod
    def tree(self, offset: int) -> Json: ...

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= MAX_TREE_BYTES:
            raise too_large_error()
        if len(data := self._file.read(size)) < size:
            raise cut_short_error()
        return data


def too_large_error() -> MalformedFileError:
    return MalformedFileError(f"is damaged, or has a tree over the limit of {MAX_TREE_BYTES:,} bytes")


def cut_short_error() -> MalformedFileError:
    return MalformedFileError("is cut short")


class _DocumentDecoder(Decoder):
    """Walks nested objects and arrays."""

    @abstractmethod
    def _value(self) -> Any:
        """Read the next value whole."""

    @abstractmethod
    def _members(self, opening: bytes, closing: bytes) -> Iterator[None]:
        """Stop before each member of an object or an array, for the caller to read it."""

    @abstractmethod
    def _key(self) -> str: ...

    def outline(self) -> Json:
        return self._object(_OUTER)

    def tree(self, offset: int) -> Json:
        self._file.seek(offset)
        return dict(self._value())

    def _object(self, outer: tuple[str, ...]) -> Json:
        fields: Json = {}
        for index, _ in enumerate(self._members(b"{", b"}")):
            if index == _MAX_KEYS:
                raise ValueError("too many fields")
            if (key := self._key()) in outer:
                fields[key] = self._object(outer[outer.index(key) + 1 :])
            else:
                fields[key] = self._offsets() if key == "trees" else self._value()
        return fields

    def _offsets(self) -> "array[int]":
        offsets = array("q")
        for _ in self._members(b"[", b"]"):
            if len(offsets) == MAX_TREES:
                raise MalformedFileError(f"has more than the limit of {MAX_TREES:,} trees")
            offsets.append(self._file.tell())
            self._value()
        return offsets


class JsonDecoder(_DocumentDecoder):
    """Reads JSON. Each value is parsed from a stretch of the file, which grows until it holds the value."""

    _LEAST_STRETCH = 4096

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._stretch = self._LEAST_STRETCH

    def _value(self) -> Any:
        self._peek()
        start = self._file.tell()
        while True:
            data = self._file.read(self._stretch)
            text = data.decode(errors="surrogateescape")
            try:
                value, end = json.JSONDecoder().raw_decode(text)
            except json.JSONDecodeError as error:
                if len(data) < self._stretch:
                    raise MalformedFileError(
                        f"is cut short, or is not valid JSON near byte {start + error.pos:,}"
                    ) from None
                if self._stretch >= MAX_TREE_BYTES:
                    raise too_large_error() from None
                self._stretch = min(4 * self._stretch, MAX_TREE_BYTES)
                self._file.seek(start)
            else:
                size = len(text[:end].encode(errors="surrogateescape"))
                self._file.seek(start + size)
                # One tree is much like the next.
                self._stretch = min(max(2 * size, self._LEAST_STRETCH), MAX_TREE_BYTES)
                return value

    def _members(self, opening: bytes, closing: bytes) -> Iterator[None]:
        self._expect(opening)
        for index in count():
            if self._peek() == closing:
                break
            if index:
                self._expect(b",")
            yield
        self._expect(closing)

    def _key(self) -> str:
        key = str(self._value())
        self._expect(b":")
        return key

    def _peek(self) -> bytes:
        """Step over white space, and return the next byte."""
        while data := self._file.read(256):
            rest = data.removeprefix(b"\xef\xbb\xbf").lstrip()
            self._file.seek(-len(rest), 1)
            if rest:
                return rest[:1]
        raise cut_short_error()

    def _expect(self, byte: bytes) -> None:
        if self._peek() != byte:
            raise MalformedFileError(f"is not valid JSON at byte {self._file.tell():,}")
        self._take(1)


class UbjsonDecoder(_DocumentDecoder):
    """Reads Universal Binary JSON, whose numbers are big-endian."""

    def _value(self) -> Any:
        return self._value_before(self._file.tell() + MAX_TREE_BYTES)

    def _value_before(self, limit: int) -> Any:
        if self._file.tell() > limit:
            raise too_large_error()
        marker = self._take(1)
        if marker[0] in _UBJSON_CONSTANTS:
            return _UBJSON_CONSTANTS[marker[0]]
        if marker == b"S":
            return self._key()
        if marker not in b"{[":
            return self._numbers(marker, 1)[0]
        if marker == b"[" and self._accept(b"$"):
            kind = self._take(2)[:1]
            return self._numbers(kind, self._size())
        self._file.seek(-1, 1)
        if marker == b"[":
            return [self._value_before(limit) for _ in self._members(b"[", b"]")]
        return {self._key(): self._value_before(limit) for _ in self._members(b"{", b"}")}

    def _members(self, opening: bytes, closing: bytes) -> Iterator[None]:
        if self._take(1) != opening:
            raise self._invalid_error()
        if self._accept(b"#"):
            yield from (None for _ in range(self._size()))
        else:
            while not self._accept(closing):
                yield

    def _key(self) -> str:
        return self._take(self._size()).decode(errors="replace")

    def _size(self) -> int:
        return int(self._numbers(self._take(1), 1)[0])

    def _numbers(self, marker: bytes, length: int) -> list[float]:
        if not (code := _UBJSON_NUMBERS.get(marker[0])):
            raise self._invalid_error()
        data = self._take(length * struct.calcsize(f">{code}"))
        return list(struct.unpack(f">{length}{code}", data))

    def _accept(self, byte: bytes) -> bool:
        if (found := self._take(1)) != byte:
            self._file.seek(-1, 1)
        return found == byte

    def _invalid_error(self) -> MalformedFileError:
        return MalformedFileError(f"is not valid UBJSON at byte {self._file.tell() - 1:,}")
