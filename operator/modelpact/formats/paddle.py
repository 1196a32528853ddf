"""Paddle, served on Triton's Python backend by paddle_runner.py."""

import json
import os
import re
from importlib import resources
from pathlib import Path

from modelpact.api.deployment import Format, Spec
from modelpact.contract import catalogue as codes
from modelpact.contract import runtimes
from modelpact.formats import paddle_program
from modelpact.formats.base import Artifact, FileContent, FormatSpec, LocalFramework, ModelConfig
from modelpact.formats.contents import read_head, reject_stand_in, require_weights
from modelpact.formats.errors import MalformedFileError, corrupt_error

# The release that the sandbox installs. NVIDIA's images hold no Paddle, so only the user knows theirs.
LOCAL_VERSION = os.environ.get("MODELPACT_PADDLE_VERSION") or "3.3.1"
_PROTOBUF = rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10"


def _matches_name(path: Path) -> bool:
    if path.suffix == ".json":
        return path.with_suffix(".pdiparams").is_file() or _matches_content(read_head(path))
    return path.suffix == ".pdmodel" or path.name == "__model__"


def _matches_content(head: bytes) -> bool:
    return bool(re.match(_PROTOBUF, head) or re.match(rb'\s*\{\s*"base_code"', head))


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    is_json = read_head(path).lstrip().startswith(b"{")
    program = (paddle_program.read_json if is_json else paddle_program.read_protobuf)(path)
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
    files: dict[str, FileContent] = {
        "model.py": resources.files(__package__).joinpath("paddle_runner.py").read_bytes(),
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
        paddle_program.check_parameters(path)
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
    converts_from_kserve=True,
    runs_locally=True,
    local_framework=LocalFramework("paddle", pip=(f"paddlepaddle=={LOCAL_VERSION}", "numpy<2")),
)
