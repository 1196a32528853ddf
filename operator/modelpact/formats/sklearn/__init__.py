"""scikit-learn: a pickle or a joblib file of a fitted estimator. runners/sklearn.py serves it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelpact.api.contract import Batching, DType, DynamicBatching
from modelpact.api.deployment import Format, Spec
from modelpact.api.status import Severity
from modelpact.contract import catalogue as codes
from modelpact.contract.signature import Signature
from modelpact.formats.base import Artifact, FormatSpec, ModelConfig
from modelpact.formats.folders import list_names
from modelpact.formats.pickles import streams
from modelpact.formats.pickles.objects import Instance
from modelpact.formats.pickles.reading import Pickle, read_pickle
from modelpact.formats.pickles.skops import read_skops
from modelpact.formats.runners import runner_files
from modelpact.formats.sklearn import detection, imports, tensors
from modelpact.formats.sklearn.contents import find_estimator
from modelpact.formats.sklearn.estimators import final_step, steps_of
from modelpact.formats.sklearn.features import Features, features_of
from modelpact.formats.sklearn.neighbours import unapplied_transformers
from modelpact.formats.sklearn.outputs import outputs_of

# `init` writes the most rows that keep a batch within so many numbers.
_MAX_ROWS, _MAX_BATCH_ELEMENTS = 1024, 2**20
_TREE_PACKAGES = ("sklearn.tree", "sklearn.ensemble._hist", "xgboost", "lightgbm", "catboost")
# These give one answer for every row that is far from their data.
_RADIAL = ("sklearn.svm", "sklearn.gaussian_process", "sklearn.kernel_", "sklearn.semi_supervised._label")


def read_objects(path: Path) -> Pickle:
    """Describe what a pickle, a joblib file or a file of skops holds. Raises MalformedFileError."""
    return read_skops(path) if detection.is_skops(path) else read_pickle(path)


def has_trees(pickle: Pickle) -> bool:
    return any(named.module.startswith(_TREE_PACKAGES) for named in pickle.globals)


def has_radial_kernel(pickle: Pickle) -> bool:
    return any(named.module.startswith(_RADIAL) for named in pickle.globals)


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    pickle = read_objects(path)
    plan: dict[str, Any] = {}
    if pickle.exceeded:
        artifact = Artifact(f"a pickle that is over the limit of {pickle.exceeded} for reading", {})
    else:
        artifact, plan = _describe(path, pickle, spec)
    return _with_runner(artifact, plan, path, pickle, spec)


def _describe(path: Path, pickle: Pickle, spec: Spec) -> tuple[Artifact, dict[str, Any]]:
    """Describe the estimator in a pickle, and say how the runner is to call it."""
    held = find_estimator(path, pickle)
    features, usual = features_of(held.estimator), outputs_of(final_step(held.estimator))
    prepares_input = detection.holds_transformer(path) or len(steps_of(held.estimator)) > 1
    unapplied = () if prepares_input else unapplied_transformers(path)
    artifact = Artifact(
        _phrase(held.estimator, pickle),
        {},
        warnings=tuple(filter(None, (held.warning, *unapplied))),
        has_trees=has_trees(pickle),
        has_radial_kernel=has_radial_kernel(pickle),
    )
    plan: dict[str, Any] = {"key": held.key}
    if not features or not (usual or spec.contract):
        what = "inputs" if usual else "outputs, which are named after its methods, such as predict"
        return replace(artifact, description=f"{artifact.description}, which does not state its {what}"), plan
    features = tensors.with_declared_columns(features, spec.contract) if spec.contract else features
    inputs = tensors.inputs_of(features, spec.contract)
    signature = Signature(inputs.tensors, tensors.outputs_for(usual, spec.contract))
    warnings = artifact.warnings
    if not spec.contract and (assumed := tensors.assumptions(features)):
        fix = (
            "check the inputs against the data that the model was fitted on, and state them in spec.contract"
        )
        warnings += (codes.ARTIFACT_LAYOUT.at(assumed, fix=fix, severity=Severity.WARNING),)
    artifact = replace(
        artifact,
        signature=signature,
        warnings=warnings,
        comments=tuple(tensors.comments_on(features, inputs)),
        batching=_batching(signature),
        typical_rows=inputs.typical_rows(),
    )
    return artifact, plan | _call_plan(features, inputs)


def _call_plan(features: Features, inputs: tensors.Inputs) -> dict[str, Any]:
    """Return what the runner needs to know of the columns. runners/sklearn.py describes the keys."""
    columns = features.columns if inputs.is_by_column or features.form == "frame" else []
    return {
        "form": features.form,
        "columns": [column.name for column in columns],
        "categorical": {
            column.name: column.categories if column.dtype is DType.BYTES else []
            for column in columns
            if column.is_categorical
        },
        "missing": {
            column.name: column.missing[0]
            for column in columns
            if column.missing and "" not in column.categories
        },
    }


def _with_runner(
    artifact: Artifact, plan: dict[str, Any], path: Path, pickle: Pickle, spec: Spec
) -> Artifact:
    """Add the files to stage, and the packages to install."""
    modules = imports.other_modules(path, pickle)
    lacking = [module for module in modules if not imports.is_beside(path, module)]
    code = imports.own_code(path) if len(lacking) < len(modules) else {}
    comments = artifact.comments
    if lacking:
        comments += (
            f"The model imports {list_names(lacking)}. List each one's package in model.requirements, or put "
            "the module beside the model.",
        )
    is_skops, is_lz4 = detection.is_skops(path), streams.method_of(path) is streams.LZ4
    # With no form, the runner makes a DataFrame if the loaded model turns out to have named columns.
    extras = {"pandas": plan.get("form") in (None, "frame", "series"), "skops": is_skops, "lz4": is_lz4}
    versions = imports.distributions(path, pickle, spec.model)
    return replace(
        artifact,
        files={
            **runner_files("sklearn", "tables", "unpickling"),
            "plan.json": json.dumps(plan | {"version": pickle.sklearn_version}).encode(),
            "model.skops" if is_skops else "model.joblib": path,
            **{f"code/{name}": file for name, file in code.items()},
        },
        requirements=tuple(sorted({*versions, *(name for name in extras if extras[name])})),
        preferred_versions=tuple(f"{name}=={version}" for name, version in versions.items() if version),
        comments=comments,
    )


def _phrase(estimator: Instance, pickle: Pickle) -> str:
    name, steps = estimator.origin.name, [step.origin.name for step in steps_of(estimator)]
    parts = "" if steps in ([], [name]) else f" of {list_names(steps)}"
    saved = f", saved with scikit-learn {pickle.sklearn_version}" if pickle.sklearn_version else ""
    return f"a pickled {name}{parts}{saved}"


def _batching(signature: Signature) -> Batching:
    shapes = [tensor.shape or () for tensor in (*signature.inputs, *signature.outputs)]
    widest = max([1, *(size for shape in shapes for size in shape if isinstance(size, int))])
    rows = min(max(_MAX_BATCH_ELEMENTS // widest, 1), _MAX_ROWS)
    return Batching(max_batch_size=1 << (rows.bit_length() - 1), dynamic=DynamicBatching())


SPEC = FormatSpec(
    format=Format.SKLEARN,
    is_fallback=True,
    suffixes=detection.SUFFIXES,
    name_test=detection.matches_name,
    matches_content=detection.matches_content,
    is_export=detection.holds_predictor,
    may_load=detection.holds_estimator,
    reads_packed=lambda path: detection.is_skops(path) or detection.is_compressed_pickle(path),
    read=_read,
    explains=lambda head: head.startswith(b"\x80"),
    backend="python",
    default_files=("model.joblib",),
    reads_requirements=True,
    runs_locally=True,
)
