"""Recognise files that are stored in a model's place: archives, compressed files and other formats."""

import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelpact.artifacts.formats.artifact import corrupt, head_of, misplaced
from modelpact.artifacts.storage import compression
from modelpact.artifacts.storage.faults import Damaged

_ARCHIVE_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst|zip)$", re.IGNORECASE)
_OTHER_PACKINGS = {
    "a 7-Zip archive": b"7z\xbc\xaf\x27\x1c",
    "a RAR archive": b"Rar!\x1a\x07",
    "compressed with lz4": b"\x04\x22\x4d\x18",
}
# PyTorch writes its own files as zip archives, with one of these records.
_PYTORCH_RECORDS = {"data.pkl", "constants.pkl", "archive_format", "serialized_exported_program.json"}

_POINT_AT_MODEL = "point spec.model.uri at the model's own file"
_CONVERT = "no backend of Triton's reads this format by itself: convert it to ONNX, or add a model.py"
_FETCH_CONTENT = "fetch the file's content, then upload the file again"
# By how the file starts: what it is, and the fix.
_OTHER_FILES = (
    (rb"\x89HDF\r\n", "an HDF5 file, as Keras saves", _CONVERT),
    (rb"GGUF", "a GGUF file", _CONVERT),
    (rb".{4}TFL3", "a TensorFlow Lite model", _CONVERT),
    (rb".{4}ORTM", "a model in ONNX Runtime's ORT format", "use the .onnx file that it was made from"),
    (rb'.{4}\0{4}\{"', "a safetensors file, which holds weights and no graph", _CONVERT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _CONVERT),
    (rb"\x93NUMPY", "a NumPy array", _POINT_AT_MODEL),
    (rb"%PDF-", "a PDF document", _POINT_AT_MODEL),
    (rb"\x89PNG|\xff\xd8\xff", "an image", _POINT_AT_MODEL),
    (rb"outs:\r?\n- ", "a DVC pointer", _FETCH_CONTENT),
    (rb"[./]*(git/)?annex/objects/", "a git-annex pointer", _FETCH_CONTENT),
    (rb'\s*(\{\s*"|\[\s*[{"])', "JSON text", _POINT_AT_MODEL),
    (rb"\s*<[?A-Za-z]", "XML or HTML text", _POINT_AT_MODEL),
)


@dataclass(frozen=True)
class Packing:
    description: str
    # Whether fetching unpacks such a file when the model's address is the file itself.
    is_supported_archive: bool = False


def packing_of(path: Path) -> Packing | None:
    """How a file is archived or compressed, by its bytes. None if it is neither."""
    head = compression.head(path)
    if method := compression.method_of(head):
        with suppress(Damaged):
            if compression.is_tar(compression.inner_head(path, method)):
                return Packing(f"a tar archive, compressed with {method.name}", is_supported_archive=True)
        return Packing(f"compressed with {method.name}")
    if compression.is_tar(head):
        return Packing("a tar archive", is_supported_archive=True)
    if head.startswith(b"PK\x03\x04") and _is_plain_zip(path):
        return Packing("a zip archive", is_supported_archive=True)
    return next((Packing(kind) for kind, magic in _OTHER_PACKINGS.items() if head.startswith(magic)), None)


def reject_packed(path: Path) -> None:
    """Refuse an archive or a compressed file that stands where a model's file is expected."""
    if not (packing := packing_of(path)):
        return
    unpack = "unpack it, and upload what it holds in its place"
    if packing.is_supported_archive and _ARCHIVE_NAME.search(path.name):
        raise misplaced(
            f"{path.name} is {packing.description}, and an archive is unpacked only if the model's address "
            "is the archive itself",
            f"point spec.model.uri at {path.name} itself; or {unpack}",
        )
    raise corrupt(path, f"is {packing.description}, and was not unpacked", unpack)


def reject_other_file(path: Path, expected: str) -> None:
    """Refuse a file that starts as a known kind of file does. `expected` is what it should have been."""
    head = head_of(path).removeprefix(b"\xef\xbb\xbf")
    for magic, kind, fix in _OTHER_FILES:
        if re.match(magic, head, re.DOTALL):
            raise corrupt(path, f"is {kind}, not {expected}", fix)


def reject_filler(path: Path, expected: str) -> None:
    """Refuse a file that starts with zero bytes or with text, where a binary format is expected."""
    head = head_of(path)
    if not head.strip(b"\0"):
        raise corrupt(path, f"starts with {len(head):,} zero bytes, so it is not {expected}")
    if re.fullmatch(rb"[\t\n\r -~]+", head):
        raise corrupt(path, f"is plain text, not {expected}", _POINT_AT_MODEL)


def _is_plain_zip(path: Path) -> bool:
    """False for a file of PyTorch's, Keras's or NumPy's, and for a zip archive that cannot be read."""
    try:
        with compression.readable(), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except Damaged:
        return False
    records = {name.partition("/")[2] for name in names}
    is_pytorch = records & _PYTORCH_RECORDS or {"model.json", "version"} <= records
    return not (is_pytorch or path.suffix in (".keras", ".npz"))
