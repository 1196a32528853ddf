"""Recognise what is stored in a model's place: a failed download, an archive, or another type of file."""

import re
from contextlib import suppress
from pathlib import Path

from modelpact.formats import compression
from modelpact.formats.base import corrupt_error, layout_error
from modelpact.formats.compression import DamagedArchiveError

HEAD_BYTES = 4096
# The archives that a fetch unpacks, if the model's address is the archive itself.
_TAR, _ZIP = "a tar archive", "a zip archive"
# PyTorch writes its own files as zip archives, with one of these records.
_PYTORCH_RECORDS = {"data.pkl", "constants.pkl", "archive_format", "serialized_exported_program.json"}

_POINT_AT_MODEL = "point spec.model.uri at the model's own file"
_CONVERT = "no Triton backend reads this format by itself: convert it to ONNX, or add a model.py"
_WHOLE_FOLDER = "point spec.model.uri at the folder that also has its config.json, or convert it to ONNX"
_FETCH_CONTENT = "fetch the file's content, then upload the file again"
# By how the file starts: what it is, and the fix.
_OTHER_FILES = (
    (rb"\x89HDF\r\n", "an HDF5 file, as Keras saves", _CONVERT),
    (
        rb"CBM1",
        "a CatBoost file",
        "save the estimator with joblib.dump, and serve that as the format sklearn",
    ),
    (rb"GGUF", "a GGUF file", _CONVERT),
    (rb".{4}TFL3", "a TensorFlow Lite model", _CONVERT),
    (rb".{4}ORTM", "a model in ONNX Runtime's ORT format", "use the .onnx file that it was made from"),
    (rb'.{4}\0{4}\{"', "a safetensors file, which holds weights and no graph", _WHOLE_FOLDER),
    (rb"\x80[\x02-\x05]", "a Python pickle", _CONVERT),
    (rb"\x93NUMPY", "a NumPy array", _POINT_AT_MODEL),
    (rb"%PDF-", "a PDF document", _POINT_AT_MODEL),
    (rb"\x89PNG|\xff\xd8\xff", "an image", _POINT_AT_MODEL),
    (rb"outs:\r?\n- ", "a DVC pointer", _FETCH_CONTENT),
    (rb"[./]*(git/)?annex/objects/", "a git-annex pointer", _FETCH_CONTENT),
    (rb'\s*(\{\s*"|\[\s*[{"])', "JSON text", _POINT_AT_MODEL),
    (rb"\s*<[?A-Za-z]", "XML or HTML text", _POINT_AT_MODEL),
)


def read_head(path: Path) -> bytes:
    return compression.head(path, HEAD_BYTES)


def packing_of(path: Path) -> str | None:
    """Describe how a file is archived or compressed, by its bytes. None if it is neither."""
    head = compression.head(path)
    if method := compression.method_of(head):
        with suppress(DamagedArchiveError):
            if compression.is_compressed_tar(path):
                return f"{_TAR}, compressed with {method.name}"
        return f"compressed with {method.name}"
    if compression.is_tar(head):
        return _TAR
    if head.startswith(compression.ZIP_MAGIC) and _is_plain_zip(path):
        return _ZIP
    return compression.unsupported_packing(head)


def reject_stand_in(path: Path) -> None:
    """Refuse a placeholder, an archive or a compressed file, where a model's own file is expected."""
    reject_placeholder(path)
    reject_packed(path)


def require_weights(model: Path, name: str, size: int = 0) -> Path:
    """Return the path of a weights file in the model's folder. Refuse one that is missing or under `size`."""
    path = model.parent / name
    if not path.is_file():
        fix = "point spec.model.uri at a folder or an archive that holds both files"
        raise corrupt_error(model, f"keeps its weights in {name}, which is missing", fix)
    # Weights of the right length may start with any bytes.
    if (found := path.stat().st_size) < size:
        reject_stand_in(path)
        raise corrupt_error(path, f"is cut short: it has {found:,} bytes, and {model.name} needs {size:,}")
    return path


def reject_placeholder(path: Path) -> None:
    """Refuse what a failed download or checkout leaves in a file's place."""
    head = read_head(path)
    if not head:
        raise corrupt_error(path, "is empty")
    if head.startswith(b"version https://git-lfs."):
        size = re.search(rb"^size (\d{1,20})", head, re.MULTILINE)
        problem = f"is a Git LFS pointer, not the {f'{int(size[1]):,}-byte ' if size else ''}file itself"
        raise corrupt_error(path, problem, "run `git lfs pull`, then upload the file again")
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if re.match(rb"(<!--.*?-->\s*)?<(!doctype html|html|head|body)\b", text, re.DOTALL):
        fix = "use the address of the raw file, not of its page, and check that it needs no login"
        raise corrupt_error(path, "is an HTML page, not a model", fix)
    if re.match(rb'(<\?xml[^>]*>\s*)?<error>|\{\s*"error"', text):
        fix = "download the model again, then upload it"
        raise corrupt_error(path, "holds a server's error message, not a model", fix)


def reject_packed(path: Path) -> None:
    """Refuse an archive or a compressed file that stands where a model's file is expected."""
    if not (packing := packing_of(path)):
        return
    unpack = "unpack it, and upload what it holds in its place"
    if packing.startswith((_TAR, _ZIP)) and compression.ARCHIVE_NAME.search(path.name):
        raise layout_error(
            f"{path.name} is {packing}, and an archive is unpacked only if the model's address "
            "is the archive itself",
            f"point spec.model.uri at {path.name} itself; or {unpack}",
        )
    raise corrupt_error(path, f"is {packing}, and was not unpacked", unpack)


def reject_other_type(path: Path, expected: str) -> None:
    """Refuse a file that starts as a known kind of file does. `expected` is what it should have been."""
    head = read_head(path).removeprefix(b"\xef\xbb\xbf")
    for magic, kind, fix in _OTHER_FILES:
        if re.match(magic, head, re.DOTALL):
            raise corrupt_error(path, f"is {kind}, not {expected}", fix)


def reject_text_or_zeros(path: Path, expected: str) -> None:
    """Refuse a file that starts with zero bytes or with text, where a binary format is expected."""
    head = read_head(path)
    if not head.strip(b"\0"):
        raise corrupt_error(path, f"starts with {len(head):,} zero bytes, so it is not {expected}")
    if re.fullmatch(rb"[\t\n\r -~]+", head):
        raise corrupt_error(path, f"is plain text, not {expected}", _POINT_AT_MODEL)


def _is_plain_zip(path: Path) -> bool:
    """Return False for a file of PyTorch's, Keras's or NumPy's, and for a zip that cannot be read."""
    try:
        names = compression.zip_names(path)
    except DamagedArchiveError:
        return False
    records = {name.partition("/")[2] for name in names}
    is_pytorch = records & _PYTORCH_RECORDS or {"model.json", "version"} <= records
    return not (is_pytorch or path.suffix in (".keras", ".npz"))
