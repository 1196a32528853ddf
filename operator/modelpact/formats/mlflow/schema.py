"""Turn the schemas of an MLflow signature into tensors."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from modelpact.api.contract import FREE, MAX_RANK, MAX_TENSORS, SPELLINGS, DType
from modelpact.contract import catalogue as codes
from modelpact.formats.base import MalformedFileError

# What MLflow calls a column or a tensor. A DataFrame's columns may be numbered.
Key = str | int


class Content(StrEnum):
    """What a tensor's elements stand for. All but numbers travel as BYTES."""

    NUMBER = "number"
    TEXT = "text"
    BINARY = "binary"
    DATETIME = "datetime"  # As ISO 8601 text.
    JSON = "json"


class Form(StrEnum):
    """What `predict` takes or gives."""

    COLUMNS = "columns"  # A DataFrame.
    TENSORS = "tensors"  # An array, or a dict of them if they have names.
    LIST = "list"  # A list with an item for each row.


_SCALARS = {
    "boolean": (DType.BOOL, Content.NUMBER),
    "integer": (DType.INT32, Content.NUMBER),
    "long": (DType.INT64, Content.NUMBER),
    "float": (DType.FP32, Content.NUMBER),
    "double": (DType.FP64, Content.NUMBER),
    "string": (DType.BYTES, Content.TEXT),
    "binary": (DType.BYTES, Content.BINARY),
    "datetime": (DType.BYTES, Content.DATETIME),
}
# A value for each content, and for each type of number.
MADE_UP: dict[str, Any] = {
    Content.TEXT: "text",
    Content.BINARY: "dGV4dA==",
    Content.DATETIME: "2024-01-31T12:00:00",
    **dict.fromkeys((Content.NUMBER, "integer", "long"), 1),
    **dict.fromkeys(("float", "double"), 1.0),
    "boolean": True,
}
_NUMPY_CONTENTS = {
    r"object|str\w*|.?U\d*": Content.TEXT,
    r"bytes\w*|.?S\d*": Content.BINARY,
    r"datetime64.*": Content.DATETIME,
}


@dataclass(frozen=True)
class Field:
    """A tensor, and the column, the tensor or the param of MLflow's that it carries."""

    name: str
    # Empty for a tensor with no name. Several if the tensor has a column at each place of its last axis.
    keys: tuple[Key, ...]
    dtype: DType
    shape: tuple[int, ...] = (FREE, 1)
    content: Content = Content.NUMBER
    # The column holds a list in each row.
    is_array: bool = False
    optional: bool = False
    # The dtype that MLflow insists on, where BYTES does not tell it.
    numpy_type: str = ""
    # A param's value where a request has none.
    default: Any = None
    # For JSON, a value that has the stated structure.
    specimen: Any = None


@dataclass(frozen=True)
class Schema:
    """A model's inputs, or its outputs."""

    form: Form
    fields: tuple[Field, ...]
    # The order of a DataFrame's columns.
    columns: tuple[Key, ...] = ()


def read_schema(text: str, side: str) -> Schema | None:
    """Read a signature's inputs or outputs. `side` is input or output, and names what MLflow does not."""
    try:
        specs = json.loads(text or "[]")
        if not specs:
            return None
        names = [side] if len(specs) == 1 else [f"{side}_{index}" for index in range(len(specs))]
        if all(spec["type"] == "tensor" for spec in specs):
            return Schema(Form.TENSORS, _distinct(list(map(_tensor, specs, names))))
        return table(list(map(_column, specs, names, range(len(specs)))), side)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise MalformedFileError(f"has a signature whose {side}s are not as MLflow writes them") from None


def read_params(text: str) -> tuple[Field, ...]:
    """Read a signature's params, as optional inputs."""
    try:
        return _distinct(list(map(_param, json.loads(text or "[]") or ())))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise MalformedFileError("has a signature whose params are not as MLflow writes them") from None


def table(columns: Sequence[Field], side: str) -> Schema:
    """Make a DataFrame's schema. If a contract cannot list so many, the columns of a type share a tensor."""
    order = tuple(column.keys[0] for column in _distinct(columns))
    if len(columns) <= MAX_TENSORS:
        return Schema(Form.COLUMNS, tuple(columns), order)
    groups: dict[str, list[Field]] = {}
    for column in columns:
        kind = column.dtype.lower() if column.content is Content.NUMBER else column.content
        groups.setdefault(column.name if column.is_array else f"{side}_{kind}", []).append(column)
    fields = [
        group[0] if group[0].is_array else _joined(group, side if len(groups) == 1 else name)
        for name, group in groups.items()
    ]
    return Schema(Form.COLUMNS, tuple(fields), order)


def _joined(columns: list[Field], name: str) -> Field:
    keys = tuple(column.keys[0] for column in columns)
    return Field(name, keys, columns[0].dtype, (FREE, len(keys)), columns[0].content)


def _column(spec: dict[str, Any], default_name: str, position: int) -> Field:
    name, keys = _name_and_keys(spec, default_name)
    optional = spec.get("required") is False or spec.get("optional") is True
    element, depth = spec, 0
    while element["type"] in ("array", "sparkml_vector") and depth < MAX_RANK - 1:
        element, depth = element.get("items", {"type": "double"}), depth + 1
    if element["type"] not in _SCALARS:
        return Field(
            name,
            keys or (position,),
            DType.BYTES,
            content=Content.JSON,
            optional=optional,
            specimen=_specimen(spec),
        )
    dtype, content = _SCALARS[element["type"]]
    shape = (FREE,) * (depth + 1) if depth else (FREE, 1)
    return Field(name, keys or (position,), dtype, shape, content, is_array=depth > 0, optional=optional)


def _specimen(spec: dict[str, Any]) -> Any:
    """Make up a value of a column's type, as MLflow writes one in an example."""
    if spec["type"] == "array":
        return [_specimen(spec["items"])]
    if spec["type"] == "map":
        return {"key": _specimen(spec["values"])}
    if spec["type"] == "object":
        return {
            name: _specimen(inner)
            for name, inner in spec["properties"].items()
            if inner.get("required", True)
        }
    return MADE_UP.get(spec["type"], MADE_UP[Content.TEXT])


def _param(spec: dict[str, Any]) -> Field:
    typed = {"type": "array", "items": spec} if spec.get("shape") else spec
    column = _column(typed | {"name": spec["name"]}, "", 0)
    return replace(column, name=f"params.{column.name}", optional=True, default=spec.get("default"))


def _tensor(spec: dict[str, Any], default_name: str) -> Field:
    name, keys = _name_and_keys(spec, default_name)
    numpy_type = spec["tensor-spec"]["dtype"]
    shape = tuple(max(int(size), FREE) for size in spec["tensor-spec"]["shape"])
    for pattern, content in _NUMPY_CONTENTS.items():
        if re.fullmatch(pattern, numpy_type):
            return Field(name, keys, DType.BYTES, shape, content, numpy_type=numpy_type)
    if numpy_type not in SPELLINGS:
        raise codes.UNSUPPORTED_TENSOR.error(
            f"the signature gives {name} the dtype {numpy_type[:40]}, which Triton cannot carry",
            tensor=name,
            fix="save the model with real numbers or text for it",
        )
    return Field(name, keys, SPELLINGS[numpy_type], shape)


def _name_and_keys(spec: dict[str, Any], default_name: str) -> tuple[str, tuple[Key, ...]]:
    key = spec.get("name")
    if key is None:
        return default_name, ()
    if not isinstance(key, str | int | float):
        raise TypeError(key)
    return tensor_name(key) or default_name, (key,)  # type: ignore[return-value]


def tensor_name(key: object) -> str:
    """Return a column's name without the line breaks and tabs that a spreadsheet may have left in it."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff]+", " ", str(key))[:256]


def _distinct(fields: Sequence[Field]) -> tuple[Field, ...]:
    for name, count in Counter(field.name for field in fields).most_common(1):
        if count > 1:
            raise codes.UNSUPPORTED_TENSOR.error(
                f"the model has {count} columns or tensors called {name}",
                tensor=name,
                fix="give each a name of its own, and save the model again",
            )
    return tuple(fields)
