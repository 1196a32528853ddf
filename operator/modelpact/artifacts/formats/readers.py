"""The formats that have a file of their own. Format triton is a folder of these."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from modelpact.api.deployment import Format, Spec
from modelpact.artifacts.formats import (
    contents,
    onnx,
    openvino,
    paddle,
    python,
    tensorflow,
    tensorrt,
    torchscript,
)
from modelpact.artifacts.formats.artifact import Artifact, corrupt, head_of, reject_placeholder
from modelpact.contract.catalogue import ARTIFACT_CORRUPT, ViolationError


class Reader(Protocol):
    def claims(self, path: Path) -> bool:
        """Whether the file is named as this format's are."""

    def resembles(self, head: bytes) -> bool:
        """Whether a file that starts like this is of this format."""

    def read(self, path: Path, spec: Spec) -> Artifact: ...


READERS: Mapping[Format, Reader] = {
    Format.ONNX: onnx,
    Format.TORCHSCRIPT: torchscript,
    Format.TENSORRT: tensorrt,
    Format.TENSORFLOW: tensorflow,
    Format.OPENVINO: openvino,
    Format.PADDLE: paddle,
    Format.PYTHON: python,
}


def format_by_content(path: Path) -> Format | None:
    head = head_of(path)
    return next((format for format, reader in READERS.items() if reader.resembles(head)), None)


def read(format: Format, path: Path, spec: Spec) -> Artifact:
    """Inspect a model's file. Raises ViolationError, which says what the file is if it is something else."""
    reject_placeholder(path)
    contents.reject_packed(path)
    reader, expected = READERS[format], f"a model of the format {format}"
    if reader.resembles(head_of(path)):
        return reader.read(path, spec)
    if other := format_by_content(path):
        raise corrupt(
            path, f"is not in the format {format}; it looks like {other}", f"set spec.model.format to {other}"
        )
    if format is Format.TENSORRT:  # Its reader cannot tell a plan from anything else.
        contents.reject_other_file(path, expected)
    try:
        return reader.read(path, spec)
    except ViolationError as refusal:
        if refusal.violation.code == ARTIFACT_CORRUPT.name and not _is_own_kind(format, head_of(path)):
            contents.reject_other_file(path, expected)
            contents.reject_filler(path, expected)
        raise


def used_files(path: Path, artifact: Artifact) -> list[Path]:
    """The stored files that make up the model in `path`."""
    sources = [source for source in artifact.files.values() if isinstance(source, Path)]
    # A Python model is staged with all that lies beside it, but Triton runs no other model or config there.
    return [path, *(source for source in sources if source.name not in ("model.py", "config.pbtxt"))]


def _is_own_kind(format: Format, head: bytes) -> bool:
    """Whether the reader's own error says more: of text for a text format, or of PyTorch's pickle."""
    starts = {Format.OPENVINO: b"<", Format.PADDLE: b"{", Format.TORCHSCRIPT: b"\x80"}
    if format is Format.PYTHON:
        return b"\0" not in head
    return format in starts and head.lstrip().startswith(starts[format])
