"""MLflow: a folder with an MLmodel file, of any flavor that MLflow can predict with."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from modelpact.api.deployment import Format, Spec
from modelpact.formats.base import Artifact, FileContent, FormatSpec, ModelConfig
from modelpact.formats.folders import files_under
from modelpact.formats.mlflow import environment, mlmodel
from modelpact.formats.mlflow.example import Example, read_example
from modelpact.formats.mlflow.flavors import read_facts
from modelpact.formats.mlflow.interface import Interface, find_interface, signature_of
from modelpact.formats.mlflow.mlmodel import NAME, MLModel
from modelpact.formats.mlflow.probing import comments_on, suggest_verification
from modelpact.formats.mlflow.samples import Row, by_input, example_rows, made_up_rows
from modelpact.formats.runners import runner_files

# Where the runner finds the model's own files.
_SAVED = "saved"
_EXAMPLE_ROWS = 8


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    model, files = mlmodel.read_mlmodel(path), files_under(path.parent)
    mlmodel.require_files(model, files)
    example, facts = _example(model, files), read_facts(model, files)
    description = _describe(model)
    interface = find_interface(model, example, facts, spec.contract)
    if interface is None:
        return Artifact(f"{description}, and has no signature or input example", {})
    examples = example_rows(example, interface.inputs, _EXAMPLE_ROWS) if example else []
    typical = example_rows(facts.typical, interface.inputs, facts.typical.count) if facts.typical else []
    rows = examples or typical[:_EXAMPLE_ROWS] or made_up_rows(interface.inputs)
    signature = signature_of(interface, facts, spec.contract)
    staged: dict[str, FileContent] = {
        **runner_files("mlflow", "mlflow_data", "tables", "unpickling"),
        "schemas.json": _schemas(model, interface, rows),
        **{f"{_SAVED}/{name}": file for name, file in files.items()},
        f"{_SAVED}/{NAME}": mlmodel.with_posix_paths(model) or path,
    }
    return Artifact(
        description + (", with no signature" if interface.guessed_from else ""),
        staged,
        signature,
        stated_at_load=not (signature or spec.contract),
        requirements=environment.runner_requirements(model, files),
        preferred_versions=environment.preferred_versions(model),
        saved_requirements=environment.saved_requirements(model, files)
        if spec.model.requirements is None
        else (),
        saved_python=environment.saved_python(model),
        comments=tuple(comments_on(interface)),
        verification=suggest_verification(interface, facts, rows, spec.batching, is_example=bool(examples)),
        typical_rows=by_input(typical),
        has_trees=facts.has_trees,
        has_radial_kernel=facts.has_radial_kernel,
    )


def _example(model: MLModel, files: Mapping[str, Path]) -> Example | None:
    info = model.section("saved_input_example_info")
    path = files.get(info.text("artifact_path"))
    return read_example(path, info) if path else None


def _describe(model: MLModel) -> str:
    what = f"an MLflow model of the flavor {model.library[:64] or mlmodel.PYFUNC}"
    version = model.text("mlflow_version")[:32]
    return f"{what}, saved by MLflow {version}" if version else what


def _schemas(model: MLModel, interface: Interface, rows: list[Row]) -> bytes:
    """Write what the runner must know to call the model."""
    known = {"saved_with": environment.saved_with(model), "row": rows[0] if rows else None}
    return json.dumps(asdict(interface) | known).encode()


SPEC = FormatSpec(
    format=Format.MLFLOW,
    is_fallback=True,
    name_test=lambda path: path.name == NAME,
    matches_content=lambda head: bool(re.search(rb"^flavors:\s*^ +\w+:", head, re.MULTILINE)),
    owns_folder=True,
    read=_read,
    backend="python",
    default_files=(NAME,),
    reads_requirements=True,
    runs_locally=True,
)
