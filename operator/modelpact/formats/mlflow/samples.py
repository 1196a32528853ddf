"""Make samples for the probes, from a model's input example or else from made-up values."""

import base64
import json
import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from modelpact.api.contract import FREE, DType
from modelpact.api.verification import Sample, SampleTensor
from modelpact.formats.mlflow.example import Example
from modelpact.formats.mlflow.schema import MADE_UP, Content, Field, Form, Schema

# Samples are written into the resource, so they stay small.
MAX_LENGTH = 32 * 1024

# By tensor, its part of one row, as nested lists. Binary values are in base64, as in MLflow's example.
Row = dict[str, Any]


def example_rows(example: Example, schema: Schema, most: int) -> list[Row]:
    """Return a few rows from all over the example. There are none if it does not fit the schema."""
    count = min(example.count, most)
    fields = [field for field in schema.fields if not (field.optional and _is_absent(example, field))]
    rows: list[Row] = []
    try:
        for index in (position * example.count // count for position in range(count if fields else 0)):
            row = {field.name: _cell(example, schema, field, index) for field in fields}
            if len(json.dumps([*rows, row])) > MAX_LENGTH:
                break
            rows.append(row)
    except (ValueError, LookupError, TypeError):
        return []
    return rows


def made_up_rows(schema: Schema) -> list[Row]:
    """Return one row of values that have the right types, unless that would be large."""
    shapes = [[max(size, 1) for size in field.shape[1:]] for field in schema.fields]
    if sum(map(math.prod, shapes)) > MAX_LENGTH // 4:
        return []
    pairs = zip(schema.fields, shapes, strict=True)
    return [{field.name: _repeat(_element(None, field), shape) for field, shape in pairs}]


def to_samples(rows: Sequence[Row], schema: Schema, name: str, rows_each: int) -> list[Sample]:
    """Put rows of the same shapes together, as requests of at most `rows_each` rows."""
    fields = [field for field in schema.fields if field.name in rows[0]]
    requests: list[list[Row]] = []
    for _, group in groupby(rows, lambda row: list(map(_shape, row.values()))):
        alike = list(group)
        requests += (alike[start : start + rows_each] for start in range(0, len(alike), rows_each))
    return [
        Sample(
            name=f"{name}-{number}" if len(requests) > 1 else name,
            inputs=[_tensor(field, [row[field.name] for row in request]) for field in fields],
        )
        for number, request in enumerate(requests, start=1)
    ]


def by_input(rows: Sequence[Row]) -> dict[str, list[list[Any]]]:
    """Return each input's rows, each as a flat list."""
    return {name: [list(_flatten([row[name]])) for row in rows] for name in (rows[0] if rows else ())}


def _tensor(field: Field, cells: list[Any]) -> SampleTensor:
    if field.content is Content.BINARY:
        return SampleTensor(name=field.name, base64=list(_flatten(cells)), shape=_shape(cells))
    return SampleTensor(name=field.name, data=cells)


def _cell(example: Example, schema: Schema, field: Field, index: int) -> Any:
    """Return a tensor's part of a row. Raises ValueError, LookupError or TypeError if it does not fit."""
    is_whole_row = not field.keys or (schema.columns == (0,) and example.type != "dataframe")
    columns = [example.rows] if is_whole_row else [example.columns[key] for key in field.keys]
    values = [_present(column, index) for column in columns]
    is_nested = field.is_array or schema.form is Form.TENSORS
    if len(values) == 1 and isinstance(values[0], list) and field.content is not Content.JSON:
        is_nested = True
    return _convert(values[0] if is_nested else values, field, field.shape[1:])


def _is_absent(example: Example, field: Field) -> bool:
    return all(value is None for value in example.columns.get(field.keys[0], ()))


def _present(column: list[Any], index: int) -> Any:
    """Return a row's value. A resource cannot say that one is missing, so another row's takes its place."""
    candidates = (column[index], *column)
    return next((value for value in candidates if value is not None and value == value), None)


def _convert(value: Any, field: Field, shape: Sequence[int]) -> Any:
    if not shape:
        return _element(value, field)
    items = [None] if value is None else value
    if not (isinstance(items, list) and items and shape[0] in (FREE, len(items))):
        raise ValueError("it has another shape")
    converted = [_convert(item, field, shape[1:]) for item in items]
    if any(_shape(item) != _shape(converted[0]) for item in converted):
        raise ValueError("its lists are not of one length")
    return converted


def _element(value: Any, field: Field) -> Any:
    """Return an element as a sample states it, and make one up for a missing value."""
    if value is None or value != value:
        value = MADE_UP.get(field.content, field.specimen)
    if field.content is Content.JSON:
        return json.dumps(value, ensure_ascii=False)
    if field.content is Content.BINARY:
        return base64.b64encode(base64.b64decode(value)).decode()
    if field.content is not Content.NUMBER:
        return value if isinstance(value, str) else json.dumps(value)
    least, greatest = field.dtype.limits
    if not least <= value <= greatest or not (field.dtype.is_float or value == int(value)):
        raise ValueError(f"it is no {field.dtype}")
    return float(value) if field.dtype.is_float else bool(value) if field.dtype is DType.BOOL else int(value)


def _repeat(element: Any, shape: list[int]) -> Any:
    return [_repeat(element, shape[1:])] * shape[0] if shape else element


def _shape(nested: Any) -> list[int]:
    return [len(nested), *_shape(nested[0])] if isinstance(nested, list) else []


def _flatten(nested: Any) -> Iterator[Any]:
    for item in nested:
        yield from _flatten(item) if isinstance(item, list) else [item]
