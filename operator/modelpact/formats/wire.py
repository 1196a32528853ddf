"""Protobuf's wire format, read in place: a field that is not asked for is never loaded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from modelpact.formats.base import MalformedFileError

MAX_FIELDS = 5_000_000
MAX_TEXT_BYTES = 64 * 1024
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


@dataclass
class _WireFile:
    file: BinaryIO
    size: int
    fields_left: int = MAX_FIELDS

    def read(self, start: int, count: int) -> bytes:
        self.file.seek(start)
        return self.file.read(count)

    def spend(self, fields: int) -> None:
        self.fields_left -= fields
        if self.fields_left < 0:
            raise MalformedFileError(f"has more than the limit of {MAX_FIELDS:,} fields")


@dataclass(frozen=True, slots=True)
class WireMessage:
    """A stretch of the file: a message, a string or packed numbers. `tag` is where its field starts."""

    stream: _WireFile
    start: int
    end: int
    tag: int = 0

    @property
    def size(self) -> int:
        return self.end - self.start

    def __iter__(self) -> Iterator[tuple[int, "int | WireMessage"]]:
        """Yield each field's number and value. Fixed-width fields, which hold floats, are skipped."""
        stream, position = self.stream, self.start
        while position < self.end:
            stream.spend(1)
            window = stream.read(position, min(20, self.end - position))
            key, used = _varint(window, 0)
            number, kind, value, tag = key >> 3, key & 7, 0, position
            if not number or not (kind in (_VARINT, _DELIMITED) or kind in _FIXED_SIZES):
                raise MalformedFileError(f"is not a valid protobuf at byte {position:,}")
            if kind not in _FIXED_SIZES:
                value, used = _varint(window, used)
            start = position + used
            position = start + (value if kind == _DELIMITED else _FIXED_SIZES.get(kind, 0))
            if position > self.end:
                if self.size == stream.size:
                    raise MalformedFileError(
                        f"is cut short: it has {stream.size:,} bytes of at least {position:,}"
                    )
                raise MalformedFileError(f"is not a valid protobuf at byte {tag:,}")
            if kind == _VARINT:
                yield number, _signed(value)
            elif kind == _DELIMITED:
                yield number, WireMessage(stream, start, position, tag)

    def messages(self, *numbers: int) -> Iterator["WireMessage"]:
        return (value for number, value in self if number in numbers and isinstance(value, WireMessage))

    def message(self, *path: int) -> "WireMessage | None":
        """Return the message that these field numbers lead to, one level each."""
        found = next(self.messages(path[0]), None)
        return found.message(*path[1:]) if found and path[1:] else found

    def integer(self, number: int, default: int = 0) -> int:
        return next((value for field, value in self if field == number and isinstance(value, int)), default)

    def integers(self, number: int) -> list[int]:
        """Return a repeated field, packed or not."""
        found = []
        for field, value in self:
            if field == number and isinstance(value, int):
                found.append(value)
            elif field == number and isinstance(value, WireMessage):
                data, used = value.data(), 0
                self.stream.spend(len(data))
                while used < len(data):
                    packed, used = _varint(data, used)
                    found.append(_signed(packed))
        return found

    def text(self, number: int) -> str:
        found = self.message(number)
        return found.decode() if found else ""

    def data(self) -> bytes:
        if self.size > MAX_TEXT_BYTES:
            raise MalformedFileError(f"has a name or a shape of {self.size:,} bytes at byte {self.start:,}")
        return self.stream.read(self.start, self.size)

    def decode(self) -> str:
        try:
            return self.data().decode()
        except UnicodeDecodeError:
            raise MalformedFileError(f"has a name that is not UTF-8 at byte {self.start:,}") from None


@contextmanager
def open_message(path: Path) -> Iterator[WireMessage]:
    """Open a file that is one message."""
    with path.open("rb") as file:
        size = file.seek(0, 2)
        yield WireMessage(_WireFile(file, size), 0, size)


def count_field_bytes(data: bytes, path: tuple[int, ...], most_fields: int) -> int:
    """Count the bytes in all the fields that these numbers lead to, one level each."""
    level = [WireMessage(_WireFile(io.BytesIO(data), len(data), most_fields), 0, len(data))]
    for number in path:
        level = [inner for message in level for inner in message.messages(number)]
    return sum(message.size for message in level)


def _varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (2**64 - 1), start + index + 1
    raise MalformedFileError("is cut short or damaged: a number in it has no end")


def _signed(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value
