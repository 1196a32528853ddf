"""The formats that have a file of their own. Format triton is a folder of these."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from modelpact.api.deployment import Format, Spec
from modelpact.artifacts.formats import onnx, openvino, paddle, python, tensorflow, tensorrt, torchscript
from modelpact.artifacts.formats.artifact import Artifact, corrupt, head_of, reject_placeholder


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
    reject_placeholder(path)
    if not READERS[format].resembles(head_of(path)) and (other := format_by_content(path)):
        raise corrupt(
            path, f"is not in the format {format}; it looks like {other}", f"set spec.model.format to {other}"
        )
    return READERS[format].read(path, spec)
