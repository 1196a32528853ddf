"""Offer an estimator's columns and methods as tensors, in the way that the contract asks for."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

from modelpact.api.contract import FREE, MAX_CHOICES, MAX_TENSORS, Contract, DType, Tensor, Values
from modelpact.contract.signature import TensorMetadata
from modelpact.formats.folders import list_names
from modelpact.formats.sklearn.features import Column, Features
from modelpact.formats.sklearn.typical import ROWS
from modelpact.formats.sklearn.values import one_of

# The names that KServe's clients use. MLServer's send any name, and ask for a method by its name.
ONE_INPUT, MAIN_OUTPUT = "input-0", "output-0"
METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples", "transform")
_COMMENT_WIDTH = 100


@dataclass(frozen=True)
class Inputs:
    """The input tensors, and for each of them the columns that it holds."""

    tensors: tuple[TensorMetadata, ...]
    columns: dict[str, list[Column]]
    # Each tensor is the column of its name. Otherwise the only tensor is the whole table.
    is_by_column: bool = False

    def typical_rows(self) -> dict[str, list[list[Any]]]:
        return {
            name: [[_typical(column, row) for column in columns] for row in range(ROWS)]
            for name, columns in self.columns.items()
            if any(column.typical or column.categories for column in columns)
        }


def needs_columns(features: Features) -> bool:
    """Return whether one matrix of numbers would not do, or would hide what a column may hold."""
    used = [column for column in features.columns if column.is_used]
    is_table = not features.is_text and 0 < len(used) <= MAX_TENSORS
    has_unused = features.form == "frame" and len(used) < features.count
    is_mixed = any(column.dtype is DType.BYTES or column.refuses_others for column in used)
    return is_table and (is_mixed or has_unused or features.form == "records")


def with_declared_columns(features: Features, contract: Contract) -> Features:
    """Take the columns from the contract, where the files do not name them or do not know them."""
    names, known = (
        [tensor.name for tensor in contract.inputs],
        {column.name: column for column in features.columns},
    )
    is_named = not features.is_text and any(name in known for name in names)
    if not features.silent_step:
        if is_named or features.form != "array" or not 1 < len(names) == len(features.columns):
            return features
        renamed = [replace(column, name=name) for column, name in zip(features.columns, names, strict=True)]
        return replace(features, columns=renamed)
    if is_named or len(names) > 1:
        columns = [replace(known.get(name) or Column(name), is_used=True) for name in names]
        return replace(features, count=len(names), columns=columns, form="frame")
    width = contract.inputs[0].shape[-1] if contract.inputs[0].shape[1:] else 1
    if width == features.count:
        return features
    return replace(features, count=width if isinstance(width, int) else FREE, columns=[], form="array")


def inputs_of(features: Features, contract: Contract | None) -> Inputs:
    """Return one tensor for each column, or one for the table. A contract's inputs choose between the two."""
    declared = {tensor.name: tensor for tensor in contract.inputs} if contract else {}
    names_columns = not features.is_text and any(column.name in declared for column in features.columns)
    # A table that holds both text and numbers cannot be one tensor.
    is_mixed = len({column.dtype is DType.BYTES for column in features.columns if column.is_used}) > 1
    if names_columns or (needs_columns(features) and (len(declared) != 1 or is_mixed)):
        served = [column for column in features.columns if column.is_used or column.name in declared]
        tensors = tuple(_column_tensor(column, features, declared.get(column.name)) for column in served)
        return Inputs(tensors, {column.name: [column] for column in served}, is_by_column=True)
    name = next(iter(declared), ONE_INPUT)
    is_text = any(column.dtype is DType.BYTES for column in features.columns)
    table = TensorMetadata(name, DType.BYTES if is_text else features.float_dtype, (FREE, features.count))
    table = replace(table, values=Values(min_length=0)) if features.is_text else table
    is_assumed = bool(features.silent_step) or any(column.is_assumed for column in features.columns)
    if name in declared:
        table = _as_declared(table, declared[name], is_assumed=is_assumed)
    return Inputs((table,), {name: features.columns})


def outputs_for(usual: list[TensorMetadata], contract: Contract | None) -> tuple[TensorMetadata, ...]:
    """Return the outputs that the contract asks for. Whether the model has a further method shows at load."""
    if not contract:
        return tuple(usual)
    known = {tensor.name: tensor for tensor in usual}
    known |= {MAIN_OUTPUT: replace(usual[0], name=MAIN_OUTPUT)} if usual else {}
    served = [
        _as_declared(known[tensor.name], tensor, is_output=True)
        if tensor.name in known
        else TensorMetadata(tensor.name, None, None)
        for tensor in contract.outputs
        if tensor.name in (*METHODS, MAIN_OUTPUT)
    ]
    if len(served) == len(contract.outputs):
        return tuple(served)
    # The rest are there for the error to suggest.
    others = usual or [TensorMetadata("predict", None, None)]
    return (*served, *(tensor for tensor in others if all(tensor.name != other.name for other in served)))


def comments_on(features: Features, inputs: Inputs) -> list[str]:
    """Say what clients need to know of the inputs, beyond their tensors."""
    comments = []
    if features.is_named and not inputs.is_by_column:
        names = ", ".join(column.name[:64] for column in features.columns[:MAX_TENSORS])
        more = ", ..." if features.count > MAX_TENSORS else ""
        comments += textwrap.wrap(f"The columns of {ONE_INPUT} are, in order: {names}{more}.", _COMMENT_WIDTH)
    if coded := [column.name for index, column in enumerate(features.columns) if index in features.coded]:
        comments.append(f"For a category, send the code that it had in training: {list_names(coded)}.")
    if not inputs.is_by_column:
        what = "name" if features.is_text else "name and the dtype"
        comments.append(f"Give the input the {what} that your clients send.")
    elif unused := [column.name for column in features.columns if not column.is_used]:
        comments.append(f"The model drops {list_names(unused)}. If clients send them, add them as inputs.")
    if long := [
        column.name for column in features.columns if column.refuses_others and _has_too_many(column)
    ]:
        comments.append(f"Only the first {MAX_CHOICES - 1:,} categories are listed for {list_names(long)}.")
    comments.append(f"Outputs are named after methods. For KServe's clients, rename the first {MAIN_OUTPUT}.")
    return comments


def assumptions(features: Features) -> str | None:
    """Say what the files leave open about the inputs, and the contract has to settle."""
    if features.silent_step:
        return f"{features.silent_step} does not state what it takes, so the input is that of a later step"
    assumed = [column.name for column in features.columns if column.is_assumed]
    return f"the files do not settle the dtype of {list_names(assumed)}" if assumed else None


def _column_tensor(column: Column, features: Features, declared: Tensor | None) -> TensorMetadata:
    dtype = features.float_dtype if column.dtype in (None, DType.FP64) else column.dtype
    assert dtype
    choices = column.categories
    if _has_too_many(column):
        choices = choices[: MAX_CHOICES - 1] if column.refuses_others else []
    if choices and dtype is DType.BYTES and column.missing:
        choices = [*choices, ""]
    values = Values(min_length=0) if dtype is DType.BYTES and not column.categories else None
    values = one_of([int(choice) for choice in choices] if dtype is DType.BOOL else choices) or values
    tensor = TensorMetadata(column.name, dtype, (FREE, 1), values=values)
    is_assumed = column.is_assumed or not column.is_used or bool(features.silent_step)
    return _as_declared(tensor, declared, is_assumed=is_assumed) if declared else tensor


def _has_too_many(column: Column) -> bool:
    return column.has_more_categories or len(column.categories) >= MAX_CHOICES


def _as_declared(
    tensor: TensorMetadata, declared: Tensor, *, is_assumed: bool = False, is_output: bool = False
) -> TensorMetadata:
    """Give a tensor the contract's dtype and rank, where the runner can convert between the two."""
    is_text, wants_text = tensor.dtype is DType.BYTES, declared.dtype is DType.BYTES
    if is_output:
        # A label may be sent as text. Only a float holds a float.
        is_label = bool(tensor.values and tensor.values.one_of)
        is_float = tensor.dtype is DType.FP64 and not is_label
        converts = declared.dtype.is_float if is_float else wants_text or not is_text
    else:
        converts = is_text == wants_text
    dtype = declared.dtype if (converts or is_assumed) and declared.dtype is not DType.BF16 else tensor.dtype
    is_vector = len(declared.shape) == 1 and tensor.shape in ((FREE, 1), (FREE, FREE))
    return replace(tensor, dtype=dtype, shape=(FREE,) if is_vector else tensor.shape, values=None)


def _typical(column: Column, row: int) -> Any:
    values = column.categories or column.typical or ["" if column.dtype is DType.BYTES else 0.5]
    return values[row % len(values)]
