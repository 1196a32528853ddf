"""Read the input example that is saved with a model, and tell a schema from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic_core

from modelpact.api.contract import FREE, MAX_RANK, DType
from modelpact.formats.mlflow.mlmodel import Section
from modelpact.formats.mlflow.schema import Content, Field, Form, Key, Schema, read_schema

# Of a longer file, which may hold a whole training set, only the rows in this part are read.
MAX_BYTES = 2**19


@dataclass(frozen=True)
class Example:
    """An example's rows, both whole and by column."""

    # As MLmodel says: dataframe, ndarray or json_object.
    type: str
    rows: list[Any]
    columns: dict[Key, list[Any]]
    # It is one dict or one value, and not a collection of rows.
    is_record: bool = False

    @property
    def count(self) -> int:
        return len(self.rows) or min(map(len, self.columns.values()), default=0)


def read_example(path: Path, info: Section) -> Example | None:
    """Read an example that MLmodel describes by `info`. None if it has no rows that can be read."""
    with path.open("rb") as file:
        head = file.read(MAX_BYTES)
        is_cut = bool(file.read(1))
    try:
        data = pydantic_core.from_json(head, allow_partial=is_cut)
        if info.text("params") == "true":
            data = data["inputs"]
        if info.text("format") == "tf-serving":
            data = data["inputs"] if "inputs" in data else data["instances"]
        example = _arrange(data, info.text("type"), -1 if is_cut else None)
    except (ValueError, LookupError, TypeError):
        return None
    return example if example and example.count else None


def _arrange(data: Any, type: str, end: int | None) -> Example | None:
    """Arrange an example's JSON. The rows from `end` on are left out, as one that is cut short must be."""
    if type == "dataframe":
        rows = list(data["data"])[:end]
        return Example("dataframe", rows, _by_position(rows, data.get("columns")))
    if type == "ndarray" and isinstance(data, dict):
        return None if end else Example("ndarray", [], {name: list(rows) for name, rows in data.items()})
    if type == "ndarray":
        return Example("ndarray", rows := list(data)[:end], _by_position(rows))
    if type != "json_object" or (end and not isinstance(data, list)):
        return None
    rows = data[:end] if isinstance(data, list) else [data]
    if all(isinstance(row, dict) for row in rows):
        # The first row's keys stand for all, so that the work is bounded by the file's size.
        columns = {key: [row.get(key) for row in rows[:1024]] for key in list(rows[0])[:1024]}
    else:
        columns = _by_position(rows)
    return Example("json_object", rows[:1024], columns, is_record=not isinstance(data, list))


def _by_position(rows: list[Any], names: list[Key] | None = None) -> dict[Key, list[Any]]:
    columns = list(zip(*(row if isinstance(row, list) else [row] for row in rows), strict=False))
    return dict(zip(names or range(len(columns)), map(list, columns), strict=False))


def schema_of(example: Example, real: DType) -> Schema | None:
    """Tell the inputs of a model with no signature. JSON has one kind of fraction: an array's is `real`."""
    if example.type == "dataframe":
        specs = [{"name": key, **_column_type(values)} for key, values in example.columns.items()]
        return read_schema(json.dumps(specs), "input")
    if example.type == "json_object":
        content = Content.TEXT if all(isinstance(row, str) for row in example.rows) else Content.JSON
        return Schema(Form.LIST, (Field("input", (), DType.BYTES, content=content),))
    arrays = {None: example.rows} if example.rows else example.columns
    specs = [{"name": key, **_tensor_type(rows, real)} for key, rows in arrays.items()]
    return read_schema(json.dumps(specs), "input")


def _column_type(values: list[Any]) -> dict[str, Any]:
    """Describe a column as MLflow would."""
    kinds = {type(value) for value in values} - {type(None)}
    if kinds == {list}:
        return {"type": "array", "items": _column_type([item for value in values for item in value or ()])}
    if kinds == {bool}:
        return {"type": "boolean"}
    if kinds == {int} and None not in values:
        return {"type": "long"}
    return {"type": "double" if kinds <= {int, float} else "string" if kinds == {str} else "any"}


def _tensor_type(rows: list[Any], real: DType) -> dict[str, Any]:
    """Describe an array as MLflow would."""
    shape, elements = [FREE], rows
    while elements and all(isinstance(item, list) for item in elements) and len(shape) < MAX_RANK:
        shape.append(len(elements[0]))
        elements = [element for item in elements for element in item]
    types = {"boolean": "bool", "long": "int64", "double": real.numpy_name}
    dtype = types.get(_column_type(elements)["type"], "object")
    return {"type": "tensor", "tensor-spec": {"dtype": dtype, "shape": shape}}
