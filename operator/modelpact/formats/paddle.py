"""Paddle: a program in either of its two forms, and its parameters. runners/paddle.py serves it."""

import json
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelpact.api.contract import FREE, DType
from modelpact.api.deployment import Format, Spec
from modelpact.contract import catalogue as codes
from modelpact.contract import runtimes
from modelpact.contract.signature import Signature, TensorMetadata
from modelpact.formats import base, wire
from modelpact.formats.base import Artifact, FormatSpec, MalformedFileError, ModelConfig, corrupt_error
from modelpact.formats.contents import read_head, reject_stand_in, require_weights
from modelpact.formats.runners import runner_files
from modelpact.formats.wire import WireMessage

MAX_JSON_BYTES = 64 * 1024 * 1024
MAX_PARAMETERS = 100_000
_DTYPES = {
    0: DType.BOOL,
    1: DType.INT16,
    2: DType.INT32,
    3: DType.INT64,
    4: DType.FP16,
    5: DType.FP32,
    6: DType.FP64,
    20: DType.UINT8,
    21: DType.INT8,
    22: DType.BF16,
}
_JSON_DTYPES = {
    "t_bool": DType.BOOL,
    "t_ui8": DType.UINT8,
    "t_bf16": DType.BF16,
    **{f"t_i{bits}": DType(f"INT{bits}") for bits in (8, 16, 32, 64)},
    **{f"t_f{bits}": DType(f"FP{bits}") for bits in (16, 32, 64)},
}

# The release that the sandbox installs. NVIDIA's images hold no Paddle, so only the user knows theirs.
LOCAL_VERSION = os.environ.get("MODELPACT_PADDLE_VERSION") or "3.3.1"
_PROTOBUF = rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10"


@dataclass(frozen=True)
class Program:
    """What a Paddle program states about itself."""

    signature: Signature
    has_parameters: bool
    # A .pdmodel is stamped with its exporter's release, or 0. A .json has only its format's revision.
    stamp: int = 0
    revision: int | None = None


def read_protobuf(path: Path) -> Program:
    """Read a .pdmodel. Field numbers are those of Paddle's framework.proto."""
    with wire.open_message(path) as program:
        if not (blocks := list(program.messages(1))):
            raise MalformedFileError("holds no Paddle program")
        variables = {variable.text(1): variable for variable in blocks[0].messages(3)}
        ports: dict[str, list[tuple[int, str]]] = {"feed": [], "fetch": []}
        for op in blocks[0].messages(4):
            if (kind := op.text(3)) in ports:
                column = next(
                    (attribute.integer(3) for attribute in op.messages(4) if attribute.text(1) == "col"), 0
                )
                argument = op.message(2 if kind == "feed" else 1)
                ports[kind].append((column, argument.text(2) if argument else ""))
        sides = [dict.fromkeys(name for _, name in sorted(side)) for side in ports.values()]
        if unknown := [name for side in sides for name in side if name not in variables]:
            raise MalformedFileError(f"feeds or fetches {unknown[0]!r}, which it does not define")
        signature = Signature(*(tuple(_variable(name, variables[name]) for name in side) for side in sides))
        version = program.message(4)
        return Program(
            signature,
            has_parameters=any(
                variable.integer(3) and variable.message(2, 3) for variable in variables.values()
            ),
            stamp=max(version.integer(1), 0) if version else 0,
        )


def _variable(name: str, variable: WireMessage) -> TensorMetadata:
    tensor = variable.message(2, 3, 1)
    if not tensor:
        return TensorMetadata(name, None, None)
    return TensorMetadata(
        name, _DTYPES.get(tensor.integer(1)), tuple(max(size, FREE) for size in tensor.integers(2))
    )


def read_json(path: Path) -> Program:
    """Read the .json form, which Paddle writes from release 3.0."""
    if path.stat().st_size > MAX_JSON_BYTES:
        raise MalformedFileError(f"is over the limit of {MAX_JSON_BYTES:,} bytes for a Paddle program")
    try:
        document = json.loads(path.read_bytes(), object_hook=_only_ports)
    except (ValueError, RecursionError) as error:
        raise MalformedFileError(f"is cut short or is not JSON: {error}") from None
    try:
        ops = [op for op in document["program"]["regions"][0]["blocks"][0]["ops"] if op]
        sides = (
            {port.name: port for port in (_port(op) for op in ops if _kind(op) in kinds)}
            for kinds in (("data", "feed"), ("fetch",))
        )
        return Program(
            Signature(*(tuple(side.values()) for side in sides)),
            has_parameters=any(_kind(op) in ("p", "parameter") for op in ops),
            revision=int(document["base_code"]["version"]),
        )
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise MalformedFileError("is JSON, but not a Paddle program") from None


def _kind(item: dict[str, Any]) -> str:
    """Return the name of an op or a type, whose tag is its dialect's number, a dot and that name."""
    return str(item.get("#")).rpartition(".")[2]


def _only_ports(item: dict[str, Any]) -> dict[str, Any] | None:
    """Drop all but inputs, outputs and parameters, as the rest would take many times the file's size."""
    return None if "O" in item and _kind(item) not in ("data", "feed", "fetch", "p", "parameter") else item


def _port(op: dict[str, Any]) -> TensorMetadata:
    name = str({attribute["N"]: attribute["AT"] for attribute in op["A"]}["name"]["D"]).encode().decode()
    tensor = op["O"][0]["TT"]
    if _kind(tensor) != "t_dtensor":
        return TensorMetadata(name, None, None)
    element, shape = tensor["D"][:2]
    return TensorMetadata(
        name, _JSON_DTYPES.get(_kind(element)), tuple(max(int(size), FREE) for size in shape)
    )


def check_parameters(path: Path) -> None:
    """Raise MalformedFileError if the file is cut short. It holds tensors end to end, each after its size."""
    with wire.open_message(path) as whole:
        stream, position = whole.stream, 0

        def number(size: int) -> int:
            nonlocal position
            position += size
            return int.from_bytes(stream.read(min(position - size, whole.size), size), "little")

        for _ in range(MAX_PARAMETERS):
            if position >= whole.size:
                break
            version, levels = number(4), number(8)
            if position == 12 and stream.read(0, 1) == b"\x80":
                raise MalformedFileError("is a pickled checkpoint, not the parameters of an exported model")
            if version or levels:
                return  # Not a plain tensor, so its size is unknown.
            number(4)
            length = number(4)
            start, position = position, position + length
            if position <= whole.size:
                description = WireMessage(stream, start, start + length)
                if not (dtype := _DTYPES.get(description.integer(1, -1))):
                    return
                position += dtype.size * math.prod(max(size, 0) for size in description.integers(2)[:16])
        if position > whole.size:
            raise MalformedFileError(f"is cut short: it has {whole.size:,} bytes of at least {position:,}")


def _matches_name(path: Path) -> bool:
    if path.suffix == ".json":
        return path.with_suffix(".pdiparams").is_file() or _matches_content(read_head(path))
    return path.suffix == ".pdmodel" or path.name == "__model__"


def _matches_content(head: bytes) -> bool:
    return bool(re.match(_PROTOBUF, head) or re.match(rb'\s*\{\s*"base_code"', head))


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    is_json = read_head(path).lstrip().startswith(b"{")
    program = (read_json if is_json else read_protobuf)(path)
    if not (program.signature.inputs and program.signature.outputs):
        raise corrupt_error(
            path, "has no inputs or no outputs", "export the model with paddle.jit.save and an input_spec"
        )
    export = runtimes.paddle_export(program.stamp, program.revision)
    if export.beyond_any:
        raise codes.RUNTIME_TOO_OLD.error(
            f"{path.name} was exported by Paddle {export.exporter}, far beyond Paddle "
            f"{runtimes.NEWEST_PADDLE}, the newest known, so no runtime reads it",
            observed=export.exporter,
            fix="export the model with a released Paddle",
        )
    files: dict[str, base.FileContent] = {
        **runner_files("paddle"),
        "model.json" if is_json else "model.pdmodel": path,
    }
    if program.has_parameters:
        files["model.pdiparams"] = _parameters(path)
    parameters = {"paddle_exporter": export.exporter, "paddle_required": export.required}
    if scalars := [tensor.name for tensor in program.signature.inputs if tensor.shape == ()]:
        parameters["paddle_scalars"] = json.dumps(scalars)
    exporter = f"Paddle {export.exporter}" if export.exporter else "an unknown release"
    return Artifact(
        f"a Paddle program, exported by {exporter}", files, program.signature, parameters=parameters
    )


def _parameters(program: Path) -> Path:
    path = require_weights(
        program, "__params__" if program.name == "__model__" else f"{program.stem}.pdiparams"
    )
    reject_stand_in(path)
    try:
        check_parameters(path)
    except MalformedFileError as error:
        raise corrupt_error(path, str(error)) from None
    return path


SPEC = FormatSpec(
    format=Format.PADDLE,
    suffixes=(".pdmodel",),
    name_test=_matches_name,
    matches_content=_matches_content,
    weights_only=(".pdparams",),
    weight_files=lambda path: [path.with_suffix(".pdiparams")],
    read=_read,
    explains=lambda head: head.lstrip().startswith(b"{"),
    backend="python",
    default_files=("model.pdmodel",),
    runs_locally=True,
    local_framework=base.LocalFramework(
        "paddle",
        pip=(f"paddlepaddle=={LOCAL_VERSION}", "numpy<2"),
        provides=(f"paddlepaddle=={LOCAL_VERSION}",),
    ),
)
