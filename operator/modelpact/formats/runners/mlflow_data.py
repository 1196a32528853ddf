"""Turns tensors into what an MLflow model's `predict` takes, and its prediction into tensors.

A field and a schema are those of formats/mlflow/schema.py, as JSON.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
from typing import Any, Dict  # noqa: UP035

import numpy as np
import pandas

from .shared import Arrays, RunnerError, Tensor
from .tables import to_tensor, to_values

Field = Dict[str, Any]  # noqa: UP006
Schema = Dict[str, Any]  # noqa: UP006


def to_model_input(inputs: Arrays, schema: Schema) -> Any:
    """Return a DataFrame, an array, a dict of arrays, or a list. An optional column may be absent."""
    fields = [field for field in schema["fields"] if field["name"] in inputs]
    arrays = [decode(field, inputs[field["name"]]) for field in fields]
    if schema["form"] == "list":
        return arrays[0].ravel().tolist()
    if schema["form"] == "tensors":
        typed = [_as_tensor(field, arrays[index]) for index, field in enumerate(fields)]
        named = {field["keys"][0]: typed[index] for index, field in enumerate(fields) if field["keys"]}
        return named or typed[0]
    columns = {}
    for index, field in enumerate(fields):
        array = arrays[index]
        table = _objects(array.tolist())[:, None] if field["is_array"] else array.reshape(len(array), -1)
        if table.shape[1] != len(field["keys"]):
            raise RunnerError(f"the input {field['name']} must have {len(field['keys'])} values a row")
        columns.update({key: table[:, place] for place, key in enumerate(field["keys"])})
    return pandas.DataFrame({key: columns[key] for key in schema["columns"] if key in columns})


def with_missing_values(frame: Any, schema: Schema) -> Any:
    """Return a DataFrame with each column that it lacks, as one of missing values."""
    filled = frame.reindex(columns=schema["columns"])
    for field in schema["fields"]:
        if field["keys"][0] not in frame and (field["dtype"] in ("BYTES", "BOOL") or field["is_array"]):
            filled[field["keys"][0]] = filled[field["keys"][0]].astype(object)
    return filled


def decode(field: Field, array: Any) -> Any:
    """Return an input's elements as the values that they stand for."""
    name, content = field["name"], field["content"]
    values = array if content == "binary" else to_values(name, array)
    try:
        if content == "json":
            return _objects([json.loads(text) for text in values.flat]).reshape(array.shape)
        if content == "datetime":
            return np.array([_parse_time(text) for text in values.flat], "M8[ns]").reshape(array.shape)
    except (ValueError, OverflowError, RecursionError) as error:
        wanted = "JSON" if content == "json" else "a time such as 2024-01-31T12:00:00"
        raise RunnerError(f"each element of the input {name} must be {wanted}: {error}") from None
    return values


def _parse_time(text: str) -> Any:
    """Parse a time. MLflow's have no zone, so one with an offset is given in UTC."""
    return np.datetime64(pandas.Timestamp(text).value, "ns")  # `value` refuses one that would wrap around.


def _as_tensor(field: Field, array: Any) -> Any:
    # With batching, a tensor of one axis travels with two.
    array = array.reshape(array.shape[: len(field["shape"])])
    return array.astype(field["numpy_type"]) if field["numpy_type"] else array


def _objects(items: list[Any]) -> Any:
    """Return a vector of these items, whether or not they are lists."""
    return np.fromiter(items, object, len(items))


def name_parts(prediction: Any) -> dict[Any, Any]:
    """Return the parts of a prediction that have names: a table's columns, or a record's values."""
    prediction = _plain(prediction)
    if isinstance(prediction, list) and prediction and isinstance(_plain(prediction[0]), dict):
        prediction = pandas.DataFrame(map(_plain, prediction))
    return dict(prediction.items()) if isinstance(prediction, (dict, pandas.DataFrame)) else {}


def as_row(prediction: Any) -> Any:
    """Return a record's answer as a list of one, if it is a record too. Its lists are then no columns."""
    return [prediction] if isinstance(_plain(prediction), dict) else prediction


def select(prediction: Any, field: Field, schema: Schema, rows: int) -> Any:
    """Return the part of a prediction that an output carries."""
    parts, keys = name_parts(prediction), field["keys"]
    by_text = {str(key): part for key, part in parts.items()}
    if keys and all(str(key) in by_text for key in keys):
        columns = [by_text[str(key)] for key in keys]
        return columns[0] if len(keys) == 1 else np.stack(columns, axis=1)
    # A signature's one output need not be named by the prediction too, but may not be named otherwise.
    is_renamed = "form" in schema and all(any(isinstance(key, str) for key in side) for side in (keys, parts))
    if len(schema["fields"]) == 1 and not is_renamed:
        is_wrapped = len(parts) == 1 and field["content"] != "json"
        return next(iter(parts.values())) if is_wrapped else prediction
    if parts and field.get("optional") and field["dtype"] == "BYTES":
        return [None] * rows
    # Columns that have no names, in the signature or in the prediction, go by their places.
    places = [schema["columns"].index(key) for key in keys if key in schema["columns"]]
    if places and (not parts or isinstance(keys[0], int)):
        table = pandas.DataFrame(parts or prediction)
        if table.shape[1] == len(schema["columns"]):
            return table.iloc[:, places]
    found = f"only {', '.join(by_text)}" if parts else f"a {type(prediction).__name__} with no names"
    raise RunnerError(f"the MLflow model has no output '{field['name']}', but gives {found}")


def to_output(field: Field, part: Any, tensor: Tensor, batching: bool, rows: int) -> Any:
    """Return part of the prediction for so many rows as a tensor. Raises RunnerError if it does not fit."""
    name, shape = field["name"], (-1,) * batching + tensor.dims
    array = to_array(part, is_whole=field["content"] == "json")
    # A record's list is one row's, where the lists of a column would be one for each.
    if field["is_array"] and array.ndim == len(shape) - 1 and len(array) != rows:
        array = array[None]
    if tensor.dtype.kind == "O" and array.dtype.kind in "biuf" and field["content"] != "json":
        raise RunnerError(f"the MLflow model gives '{name}' as {array.dtype}, and not as text")
    try:
        array = to_tensor(name, array, tensor, batching)
    except (RunnerError, ValueError):
        raise RunnerError(
            f"the MLflow model gives '{name}' as {_kind(array)}, and not as {tensor.dtype}"
        ) from None
    if array.ndim != len(shape) or any(size not in (-1, array.shape[at]) for at, size in enumerate(shape)):
        raise _shape_error(name, array, shape)
    if tensor.dtype.kind != "O":
        return array
    encode = _to_json if field["content"] == "json" else _to_text
    return _objects([encode(element) for element in array.flat]).reshape(array.shape)


def require_rows(outputs: Arrays, rows: int) -> None:
    """Refuse outputs with more or fewer rows, which would reach other requests once they were joined."""
    for name, array in outputs.items():
        if len(array) != rows:
            raise _shape_error(name, array, (rows, *array.shape[1:]))


def _shape_error(name: str, array: Any, wanted: tuple[int, ...]) -> RunnerError:
    return RunnerError(
        f"the MLflow model gives '{name}' the shape {list(array.shape)}, and not {list(wanted)}"
    )


def to_array(part: Any, *, is_whole: bool = False) -> Any:
    """Return part of a prediction as an array with rows. With `is_whole`, a row's lists add no axis."""
    if isinstance(part, pandas.DataFrame) and part.shape[1] == 1:
        part = part.iloc[:, 0]
    if isinstance(part, pandas.Series):
        part = part.tolist() if part.dtype.kind in "OM" else part.to_numpy()
    if not isinstance(part, (list, tuple)) and not np.ndim(part):
        part = [part]
    if is_whole:
        return _objects(part.to_dict("records") if isinstance(part, pandas.DataFrame) else list(part))
    if isinstance(part, (list, tuple)):
        # As objects first, since NumPy's own strings lose the zeros at their end.
        array = np.array(part, object)
        return np.array(part) if all(map(pandas.api.types.is_number, array.flat)) else array
    array = np.asarray(part.toarray() if hasattr(part, "toarray") else part)
    return array.astype("M8[us]").astype(object) if array.dtype.kind == "M" else array


def _kind(array: Any) -> str:
    if array.dtype.kind != "O":
        return "text" if array.dtype.kind in "US" else str(array.dtype)
    kinds = sorted({type(element).__name__ for element in array.flat})
    return "lists of different lengths" if {"list", "ndarray"} & set(kinds) else " or ".join(kinds)


def _to_text(element: Any) -> Any:
    if isinstance(element, (str, bytes, bytearray)):
        return element if isinstance(element, str) else bytes(element)
    if pandas.isna(element) is True:
        return ""
    return element.isoformat() if isinstance(element, datetime.date) else _to_json(element)


def _to_json(element: Any) -> str:
    return json.dumps(element, ensure_ascii=False, default=_to_plain_json)


def _to_plain_json(value: Any) -> Any:
    if isinstance(value, datetime.date):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if (plain := _plain(value)) is value else plain


def _plain(value: Any) -> Any:
    """Return a pydantic model or a dataclass as a dict, and anything else as it is."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump() if hasattr(value, "model_dump") else value
