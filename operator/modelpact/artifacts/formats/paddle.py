"""Paddle, served on Triton's Python backend by paddle_runner.py."""

import json
import re
from importlib import resources
from pathlib import Path

from modelpact.api.deployment import Spec
from modelpact.artifacts.formats import paddle_program
from modelpact.artifacts.formats.artifact import Artifact, Source, corrupt, head_of, reject_placeholder
from modelpact.artifacts.formats.contents import reject_packed
from modelpact.artifacts.formats.wire import Malformed
from modelpact.contract import catalogue as codes
from modelpact.contract import runtimes
from modelpact.contract.catalogue import ViolationError

_PROTOBUF = rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10"


def claims(path: Path) -> bool:
    if path.suffix == ".json":
        return path.with_suffix(".pdiparams").is_file() or resembles(head_of(path))
    return path.suffix == ".pdmodel" or path.name == "__model__"


def resembles(head: bytes) -> bool:
    return bool(re.match(_PROTOBUF, head) or re.match(rb'\s*\{\s*"base_code"', head))


def read(path: Path, spec: Spec) -> Artifact:
    is_json = head_of(path).lstrip().startswith(b"{")
    try:
        program = (paddle_program.read_json if is_json else paddle_program.read_protobuf)(path)
    except Malformed as error:
        raise corrupt(path, str(error)) from None
    if not (program.signature.inputs and program.signature.outputs):
        raise corrupt(
            path, "has no inputs or no outputs", "export the model with paddle.jit.save and an input_spec"
        )
    export = runtimes.paddle_export(program.stamp, program.revision)
    if export.beyond_any:
        raise ViolationError(
            codes.RUNTIME_TOO_OLD.at(
                f"{path.name} was exported by Paddle {export.exporter}, far beyond Paddle "
                f"{runtimes.NEWEST_PADDLE}, the newest known, so no runtime reads it",
                observed=export.exporter,
                fix="export the model with a released Paddle",
            )
        )
    files: dict[str, Source] = {
        "model.py": resources.files(__package__).joinpath("paddle_runner.py").read_bytes(),
        "model.json" if is_json else "model.pdmodel": path,
    }
    if program.has_parameters:
        files["model.pdiparams"] = _parameters(path)
    parameters = {"paddle_exporter": export.exporter, "paddle_required": export.required}
    if scalars := [each.name for each in program.signature.inputs if each.shape == ()]:
        parameters["paddle_scalars"] = json.dumps(scalars)
    exporter = f"Paddle {export.exporter}" if export.exporter else "an unknown release"
    return Artifact(
        f"a Paddle program, exported by {exporter}", files, program.signature, parameters=parameters
    )


def _parameters(program: Path) -> Path:
    path = (
        program.with_name("__params__") if program.name == "__model__" else program.with_suffix(".pdiparams")
    )
    if not path.is_file():
        raise corrupt(
            program,
            f"keeps its weights in {path.name}, which is missing",
            "point spec.model.uri at a folder or an archive that holds both files",
        )
    reject_placeholder(path)
    reject_packed(path)
    try:
        paddle_program.check_parameters(path)
    except Malformed as error:
        raise corrupt(path, str(error)) from None
    return path
