"""The table of formats, and the look-ups and the reading that go through it."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from modelpact.api.deployment import Format, Model, Spec
from modelpact.contract.catalogue import ARTIFACT_CORRUPT, ViolationError
from modelpact.formats import (
    huggingface,
    lightgbm,
    mlflow,
    onnx,
    openvino,
    paddle,
    python,
    sklearn,
    tensorflow,
    tensorrt,
    torchscript,
    triton,
    xgboost,
)
from modelpact.formats.base import Artifact, FormatSpec, MalformedFileError, ModelConfig, corrupt_error
from modelpact.formats.contents import read_head, reject_other_type, reject_stand_in, reject_text_or_zeros

# Where several formats match a file, the first wins.
SPECS: tuple[FormatSpec, ...] = (
    onnx.SPEC,
    torchscript.SPEC,
    tensorrt.SPEC,
    tensorflow.SPEC,
    openvino.SPEC,
    paddle.SPEC,
    python.SPEC,
    triton.SPEC,
    xgboost.SPEC,
    lightgbm.SPEC,
    sklearn.SPEC,
    mlflow.SPEC,
    huggingface.SPEC,
)
FORMATS = {spec.format: spec for spec in SPECS}
# Only these have a say in how files are fetched and hashed, and in a folder where one of them finds a model.
PRIMARY = tuple(spec for spec in SPECS if not spec.is_fallback)
FALLBACK = tuple(spec for spec in SPECS if spec.is_fallback)


def rivals_of(*specs: FormatSpec) -> tuple[FormatSpec, ...]:
    """Return the formats whose files count as models beside a model of these."""
    return SPECS if any(spec.is_fallback for spec in specs) else PRIMARY


def format_by_backend(backend: str) -> Format | None:
    """Return the format that a Triton backend reads by itself."""
    return next((spec.format for spec in SPECS if spec.is_native and spec.backend == backend), None)


def format_by_default_file(name: str) -> Format | None:
    """Return the format whose backend opens a file or folder of this name by default."""
    return next((spec.format for spec in SPECS if spec.is_native and name in spec.default_files), None)


def format_by_name(path: Path, among: Iterable[FormatSpec] = PRIMARY) -> Format | None:
    return next((spec.format for spec in among if spec.matches_name(path)), None)


def format_by_content(path: Path, among: Iterable[FormatSpec] = PRIMARY) -> Format | None:
    head = read_head(path)
    return next((spec.format for spec in among if spec.matches_content(head)), None)


def format_by_uri(model: Model) -> Format | None:
    """Return the format as far as the resource tells it: the stated one, or else that of the URI's suffix."""
    suffix = PurePosixPath(model.uri.partition("?")[0]).suffix.lower()
    return model.stated_format or next((spec.format for spec in SPECS if spec.uri_suffix == suffix), None)


def is_model(path: Path) -> bool:
    """Return whether a file has the name or the first bytes of a primary format."""
    return bool(format_by_name(path) or format_by_content(path))


def read_model(format: Format, path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    """Read a model's file. Raises ViolationError, which says what the file is if it is something else."""
    if not FORMATS[format].reads_packed(path):
        reject_stand_in(path)
    reader, head, expected = FORMATS[format], read_head(path), f"a model of the format {format}"
    if reader.matches_content(head):
        return _read(reader, path, spec, config)
    _reject_other_format(path, format, PRIMARY)
    if reader.is_opaque:
        reject_other_type(path, expected)
    try:
        return _read(reader, path, spec, config)
    except ViolationError as error:
        if error.violation.code == ARTIFACT_CORRUPT.name and not reader.explains(head):
            _reject_other_format(path, format, FALLBACK)
            reject_other_type(path, expected)
            reject_text_or_zeros(path, expected)
        raise


def _reject_other_format(path: Path, format: Format, among: Iterable[FormatSpec]) -> None:
    if other := format_by_content(path, among):
        message = f"is not in the format {format}; it looks like {other}"
        raise corrupt_error(path, message, f"set spec.model.format to {other}")


def _read(reader: FormatSpec, path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    assert reader.read, f"format {reader.format} has no file of its own"
    try:
        return reader.read(path, spec, config)
    except MalformedFileError as error:
        raise corrupt_error(path, str(error)) from None
