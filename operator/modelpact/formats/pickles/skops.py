"""Describe a file of skops as a pickle is described. It is a zip archive of JSON and of arrays."""

import json
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import IO, Any

from modelpact.formats import compression
from modelpact.formats.base import MalformedFileError
from modelpact.formats.compression import DamagedArchiveError
from modelpact.formats.pickles.arrays import Array, Element
from modelpact.formats.pickles.objects import Entries, Global, Instance, Items
from modelpact.formats.pickles.reading import (
    KEPT_BYTES,
    KEPT_BYTES_WHEN_FULL,
    KEPT_INSTANCES,
    KEPT_ITEMS,
    MAX_MEMORY,
    Pickle,
)
from modelpact.zips import MAX_NPZ_INDEX, open_zip

# Of the JSON, without its indentation.
MAX_SCHEMA_BYTES = 8 * 2**20
_SCHEMA = "schema.json"
_NAMED = re.compile(rb'"__class__": "(\w{1,200})","__module__": "([\w.]{1,200})"')
_VERSION = re.compile(rb'"_sklearn_version": \{[^{}]{0,200}"content": "\\"([^"\\]{1,40})')
_NPY_HEADER = re.compile(
    rb"\{'descr': (?:'([<>|])(\w)(\d{1,9})'|\[.*\]), 'fortran_order': (\w+), "
    rb"'shape': \(([\d, ]{0,200})\).*?\n"
)


def read_skops(path: Path, max_bytes: int = MAX_SCHEMA_BYTES) -> Pickle:
    """Read a file of skops. Raises MalformedFileError."""
    try:
        with compression.catch_damage("its zip archive"), path.open("rb") as file:
            archive = open_zip(file, MAX_NPZ_INDEX * 4)
            if _SCHEMA not in archive.namelist():
                raise MalformedFileError(f"is a zip archive without {_SCHEMA}, so skops did not write it")
            with archive.open(_SCHEMA) as member:
                text, is_whole = _unindented(member, max_bytes)
            root = json.loads(text, object_hook=_Describer(archive)) if is_whole else None
    except DamagedArchiveError as error:
        raise MalformedFileError(f"cannot be read: {error}") from None
    named = dict.fromkeys(Global(found[2].decode(), found[1].decode()) for found in _NAMED.finditer(text))
    stamp = _VERSION.search(text)
    exceeded = None if is_whole else f"{max_bytes // 2**20} MiB of JSON"
    return Pickle(root, tuple(named), stamp[1].decode(errors="replace") if stamp else None, exceeded)


def _unindented(member: IO[bytes], max_bytes: int) -> tuple[bytearray, bool]:
    """Return the JSON without its indentation, which is most of it, and whether that is all of it."""
    text, blocks = bytearray(), 0
    while block := member.read(compression.BLOCK):
        text += re.sub(rb"\n *", b"", block)
        if len(text) > max_bytes or (blocks := blocks + 1) * compression.BLOCK > 32 * max_bytes:
            return text, False
    return text, True


class _Describer:
    """Replaces each node of the JSON, from the innermost on, with a description of its object."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._counts: Counter[Global] = Counter()
        self._bytes = 0

    def __call__(self, node: dict[str, Any]) -> Any:
        match node:
            case {"__loader__": str(loader), "__module__": str(module), "__class__": str(name)}:
                return self._describe(loader, Global(module[:200], name[:200]), node)
        return node

    def _describe(self, loader: str, origin: Global, node: dict[str, Any]) -> Any:
        match loader, node.get("content"):
            case "JsonNode", str(text):
                value = json.loads(text)
                return None if isinstance(value, list | dict) else value
            case "DictNode", dict(content):
                entries = Entries(zip(content, list(content.values())[:KEPT_ITEMS], strict=False))
                entries.total = len(content)
                return entries
            case "ListNode" | "SetNode", list(content):
                items = Items(content[:KEPT_ITEMS])
                items.total = len(content)
                return items
            case "TupleNode", list(content):
                return tuple(content)
            case "SliceNode", dict(content):
                return Instance(origin, tuple(content.values()))
            case "TypeNode" | "FunctionNode", _:
                return origin
            case "BytesNode" | "BytearrayNode", _:
                return self._member(node)
            case "NdArrayNode", list(content):
                return Array((len(content),), Element("O", 0), content[:KEPT_ITEMS])
            case "NdArrayNode", _:
                return _npy_array(self._member(node))
        self._counts[origin] += 1
        return Instance(origin, state=node.get("content") if self._counts[origin] <= KEPT_INSTANCES else None)

    def _member(self, node: dict[str, Any]) -> bytes:
        """Return the start of the archive's member that a node names."""
        if self._bytes > MAX_MEMORY // 2:
            return b""
        is_full = self._bytes > MAX_MEMORY // 8
        try:
            with self._archive.open(str(node.get("file"))) as member:
                data = member.read(KEPT_BYTES_WHEN_FULL if is_full else KEPT_BYTES)
        except KeyError:
            raise MalformedFileError(f"lacks its member {node.get('file')!r:.80}") from None
        self._bytes += len(data)
        return data


def _npy_array(start: bytes) -> Array | None:
    """Describe the array in an .npy file. One of records keeps its shape, and none of its data."""
    if not (header := _NPY_HEADER.search(start, 0, KEPT_BYTES_WHEN_FULL)):
        return None
    order, kind, count = (part.decode() for part in header.groups(b"0")[:3])
    element = Element(kind, int(count) * (4 if kind == "U" else 1), ">" if order == ">" else "<")
    shape = tuple(map(int, re.findall(rb"\d+", header[5])))
    return Array(shape, element, start[header.end() :], header[4] == b"True")
