"""Read what the file of a scikit-learn, XGBoost or LightGBM flavor tells, as those formats do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelpact.api.contract import FREE, DType, Values
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.interface import triton_shape
from modelpact.formats import lightgbm, sklearn, xgboost
from modelpact.formats.base import MalformedFileError
from modelpact.formats.contents import read_head
from modelpact.formats.fil import Forest, Prediction
from modelpact.formats.mlflow.example import Example
from modelpact.formats.mlflow.mlmodel import MLModel
from modelpact.formats.mlflow.schema import Content, Field, Form, Key, Schema, table, tensor_name
from modelpact.formats.pickles.objects import Instance
from modelpact.formats.pickles.reading import Pickle
from modelpact.formats.sklearn import detection
from modelpact.formats.sklearn.estimators import final_step
from modelpact.formats.sklearn.features import MAX_FOLLOWED, Column, Features, features_of
from modelpact.formats.sklearn.outputs import outputs_of
from modelpact.formats.sklearn.typical import ROWS
from modelpact.formats.sklearn.values import one_of

_FOREST_READERS = {"xgboost": xgboost.read_forest, "lightgbm": lightgbm.read_forest}


@dataclass(frozen=True)
class FlavorFacts:
    """What a flavor's file tells. Only the first two are in a signature too."""

    inputs: Schema | None = None
    outputs: Schema | None = None
    # The columns that take only some values, with those values if a contract can list them.
    restricted: Mapping[Key, Values | None] = field(default_factory=dict)
    # Every other column is known to take any value of its type.
    is_complete: bool = False
    # Rows like those that the model was fitted on.
    typical: Example | None = None
    has_trees: bool = False
    has_radial_kernel: bool = False


def read_facts(model: MLModel, files: Mapping[str, Path]) -> FlavorFacts:
    """Read the flavor's file. One that cannot be read here tells nothing, and is left for MLflow to load."""
    path = files.get(model.flavor.text("pickled_model") or model.flavor.text("data"))
    if path is None or model.library not in ("sklearn", *_FOREST_READERS):
        return FlavorFacts()
    try:
        if (
            model.library == "sklearn"
            or detection.is_skops(path)
            or detection.matches_content(read_head(path))
        ):
            return _from_pickle(sklearn.read_objects(path), model.pyfunc.text("predict_fn") or "predict")
        return _from_forest(_FOREST_READERS[model.library](path), model)
    except (ViolationError, MalformedFileError, RecursionError):
        return FlavorFacts()


def _from_pickle(pickle: Pickle, method: str) -> FlavorFacts:
    if pickle.exceeded or not isinstance(pickle.root, Instance) or not (features := features_of(pickle.root)):
        return FlavorFacts()
    output = next((found for found in outputs_of(final_step(pickle.root)) if found.name == method), None)
    columns = dict(enumerate(features.columns))
    by_key: dict[Key, Column] = {
        column.name if features.form == "frame" else index: column for index, column in columns.items()
    }
    return FlavorFacts(
        inputs=_estimator_inputs(features),
        outputs=_one_tensor("output", output.dtype, triton_shape(output.shape))
        if output and output.dtype and output.shape
        else None,
        restricted={
            key: None if column.has_more_categories else one_of(column.categories)
            for key, column in by_key.items()
            if column.refuses_others
        },
        is_complete=not (features.silent_step or any(column.is_assumed for column in features.columns)),
        typical=_typical({key: column.categories or column.typical for key, column in by_key.items()}),
        has_trees=sklearn.has_trees(pickle),
        has_radial_kernel=sklearn.has_radial_kernel(pickle),
    )


def _estimator_inputs(features: Features) -> Schema | None:
    if features.form == "texts":
        return _one_tensor("input", DType.BYTES, [FREE])
    dtypes = [column.dtype or features.float_dtype for column in features.columns]
    if features.form == "frame":
        return _frame([column.name for column in features.columns], dtypes)
    if features.form == "array" and DType.BYTES in dtypes:
        return _frame(range(features.count), dtypes)
    return (
        _one_tensor("input", features.float_dtype, [FREE, features.count])
        if features.form == "array"
        else None
    )


def _from_forest(forest: Forest, model: MLModel) -> FlavorFacts:
    # A DataFrame would need pandas' dtype `category` for a column that an array gives as codes.
    is_frame = len(forest.feature_names) == forest.features <= MAX_FOLLOWED and not forest.splits.categorical
    keys: Sequence[Key] = forest.feature_names if is_frame else range(min(forest.features, MAX_FOLLOWED))
    inputs = (
        _frame(keys, [DType.FP64] * len(keys))
        if is_frame
        else _one_tensor("input", DType.FP64, [FREE, forest.features])
    )
    if model.flavor.text("model_class").endswith("Classifier") or forest.prefers_class:
        dtype, width = DType.BYTES if forest.labels else DType.INT64, 1
    else:
        is_number = forest.prediction in (Prediction.NUMBER, Prediction.BINARY)
        dtype, width = (
            DType.FP32 if model.library == "xgboost" else DType.FP64,
            1 if is_number else forest.classes,
        )
    rows = forest.splits.typical_rows(forest.features) if forest.features <= MAX_FOLLOWED else []
    typical = {key: [row[index] for row in rows] for index, key in enumerate(keys)}
    outputs = _one_tensor("output", dtype, [FREE, width])
    return FlavorFacts(inputs, outputs, is_complete=True, typical=_typical(typical), has_trees=True)


def _typical(known: Mapping[Key, list[Any]]) -> Example | None:
    """Make rows from some values of each column. A column with none has a missing value in each."""
    columns = {
        key: [values[row % len(values)] if values else None for row in range(ROWS)]
        for key, values in known.items()
    }
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return Example("dataframe", rows, columns) if any(known.values()) else None


def _frame(keys: Sequence[Key], dtypes: Sequence[DType]) -> Schema:
    pairs = zip(keys, dtypes, strict=True)
    return table(
        [Field(tensor_name(key), (key,), dtype, content=_content(dtype)) for key, dtype in pairs], "input"
    )


def _one_tensor(name: str, dtype: DType, shape: Sequence[int]) -> Schema:
    return Schema(Form.TENSORS, (Field(name, (), dtype, tuple(shape), _content(dtype)),))


def _content(dtype: DType) -> Content:
    return Content.TEXT if dtype is DType.BYTES else Content.NUMBER
