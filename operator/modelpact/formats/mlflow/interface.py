"""Decide what an MLflow model takes and gives: by its signature, or else by what its other files tell."""

import json
from dataclasses import dataclass, replace
from typing import Any

from modelpact.api.contract import BATCH, FREE, Contract, DType, Values
from modelpact.contract.interface import Axis
from modelpact.contract.signature import Signature, TensorMetadata
from modelpact.formats.mlflow.declared import declared_schema
from modelpact.formats.mlflow.example import Example, schema_of
from modelpact.formats.mlflow.flavors import FlavorFacts
from modelpact.formats.mlflow.mlmodel import MLModel
from modelpact.formats.mlflow.schema import Content, Field, Form, Schema, read_params, read_schema

# These take an array's fractions only as FP32.
_SINGLE_PRECISION = ("pytorch", "tensorflow", "keras", "onnx", "paddle")


@dataclass(frozen=True)
class Interface:
    """How a model is called."""

    inputs: Schema
    # None where only the contract, or a prediction, tells.
    outputs: Schema | None
    params: tuple[Field, ...]
    # What tells the inputs, in a phrase. Empty for the signature.
    guessed_from: str = ""
    # It was saved with one record as its example, and may well answer only the first row of several.
    takes_records: bool = False

    @property
    def takes_rows(self) -> bool:
        return all(field.shape[:1] == (FREE,) for field in self.inputs.fields)


def find_interface(
    model: MLModel, example: Example | None, facts: FlavorFacts, contract: Contract | None
) -> Interface | None:
    """Work out the interface. None if nothing tells the inputs. Raises MalformedFileError."""
    signature = model.section("signature")
    inputs, guessed_from = read_schema(signature.text("inputs"), "input"), ""
    if inputs:
        inputs = _with_column_names(inputs, example)
    else:
        real = DType.FP32 if model.library in _SINGLE_PRECISION else DType.FP64
        inputs = schema_of(example, real) if example else facts.inputs
        guessed_from = "its input example" if example else f"its {model.library} file"
        if contract:
            inputs, guessed_from = declared_schema(contract.inputs, inputs), "the contract"
    if inputs is None:
        return None
    outputs = read_schema(signature.text("outputs"), "output") or (None if contract else facts.outputs)
    takes_records = bool(example and example.is_record)
    # A record's list may be answered with a list, and the answers of two records could not be told apart.
    if takes_records and any(field.is_array for field in inputs.fields):
        inputs = replace(inputs, fields=tuple(map(_with_one_row, inputs.fields)))
    interface = Interface(inputs, outputs, read_params(signature.text("params")), guessed_from, takes_records)
    if interface.takes_rows:
        return interface
    return replace(interface, params=tuple(map(_with_one_row, interface.params)))


def signature_of(interface: Interface, facts: FlavorFacts, contract: Contract | None) -> Signature | None:
    """Return what a contract is held to. None if the files do not say, or only suggest what it declares."""
    if contract and interface.guessed_from:
        return None
    if interface.outputs:
        outputs = [_metadata(field) for field in interface.outputs.fields]
    elif contract:
        outputs = [TensorMetadata(tensor.name, None, None) for tensor in contract.outputs]
    else:
        return None
    inputs = [_metadata(field, categories_of(field, facts)) for field in interface.inputs.fields]
    inputs += (_metadata(param, default_values(param)) for param in interface.params)
    return Signature(tuple(inputs), tuple(outputs))


def default_values(param: Field) -> Values | None:
    """List a param's default as its one value, since no other is known to work. None if it cannot be."""
    default: Any = json.dumps(param.default) if param.content is Content.JSON else param.default
    try:
        return None if default is None else Values(one_of=[default])
    except ValueError:
        return None


def categories_of(field: Field, facts: FlavorFacts) -> Values | None:
    """List the only values that an input takes, where the flavor's file tells them and they fit its dtype."""
    values = facts.restricted.get(field.keys[0]) if len(field.keys) == 1 and not field.is_array else None
    choices = values.one_of or () if values else ()
    if field.content is Content.TEXT:
        return values if all(isinstance(choice, str) for choice in choices) else None
    kinds = int if field.dtype.is_integer else int | float
    return (
        values
        if field.dtype is not DType.BYTES and all(isinstance(choice, kinds) for choice in choices)
        else None
    )


def _metadata(field: Field, values: Values | None = None) -> TensorMetadata:
    shape: tuple[Axis, ...] = (BATCH, *field.shape[1:]) if field.shape[:1] == (FREE,) else field.shape
    return TensorMetadata(field.name, field.dtype, shape, field.optional, values)


def _with_one_row(field: Field) -> Field:
    return replace(field, shape=(1, *field.shape[1:]))


def _with_column_names(schema: Schema, example: Example | None) -> Schema:
    """Give the model the example's names for columns that the signature only counts."""
    names = tuple(example.columns) if example and example.type == "dataframe" else ()
    if schema.form is not Form.COLUMNS or not names or schema.columns != tuple(range(len(names))):
        return schema
    fields = (replace(field, keys=tuple(names[int(key)] for key in field.keys)) for field in schema.fields)
    return Schema(schema.form, tuple(fields), names)
