"""Tensors on the wire, held against the contract. Triton checks none of this in a response."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from modelpact.api.contract import BATCH, FREE, Role, Tensor
from modelpact.api.dtypes import DType
from modelpact.api.status import Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array, Arrays, dtype_of, numpy_type
from modelpact.contract.signature import label_count
from modelpact.contract.terms import Terms, spell

# A softmax may round to a hair over 1.
_RANGE_SLACK = {DType.FP16: 1e-3, DType.BF16: 8e-3, DType.FP32: 1e-6, DType.FP64: 1e-6}


@dataclass(frozen=True)
class Sent:
    dtype: DType
    shape: tuple[int, ...]


def check_request(terms: Terms, inputs: Mapping[str, Sent], sender: str) -> Iterator[Violation]:
    """The faults in a request that a sample or a client makes."""
    declared = {tensor.name: tensor for tensor in terms.inputs}
    for name in inputs:
        if name not in declared:
            yield codes.INPUT_UNDECLARED.at(
                f"{sender} sends {name}, but the inputs are {', '.join(declared)}",
                tensor=name,
                fix="send only the contract's inputs, by their exact names",
            )
    axes: dict[str, int] = {}
    for name, tensor in declared.items():
        if name in inputs:
            yield from _form(terms, tensor, inputs[name], axes, f"{sender} sends")
            yield from _element_count(terms, name, inputs[name], sender)
        elif not tensor.optional:
            yield codes.INPUT_MISSING.at(f"{sender} does not send {name}", tensor=name, fix="send it too")


def check_response(terms: Terms, inputs: Arrays, outputs: Arrays, *, whole: bool = True) -> list[Violation]:
    """`whole` is false for one of a stream's responses, which need not hold every output."""
    axes = axis_sizes(terms, inputs)
    found: list[Violation] = []
    for tensor in terms.outputs:
        if (array := outputs.get(tensor.name)) is not None:
            form = list(_form(terms, tensor, sent(array), axes, "the model answered with"))
            found += form or _contents(terms, tensor, array)
        elif whole:
            found += missing_output(tensor, outputs)
    return [violation.replace(stage=Stage.INFERENCE) for violation in found]


def missing_output(tensor: Tensor, outputs: Arrays) -> Iterator[Violation]:
    if not tensor.optional:
        yield codes.OUTPUT_MISSING.at(
            f"the contract has an output {tensor.name}, but the answer holds only "
            f"{', '.join(outputs) or 'nothing'}",
            tensor=tensor.name,
            expected=tensor.name,
            observed=", ".join(outputs),
            fix="make the model return it, or remove it from the contract",
            stage=Stage.INFERENCE,
        )


def sent(array: Array) -> Sent:
    return Sent(dtype_of(array), array.shape)


def axis_sizes(terms: Terms, inputs: Arrays) -> dict[str, int]:
    return {
        axis: size
        for tensor in terms.inputs
        if tensor.name in inputs
        for axis, size in zip(tensor.shape, inputs[tensor.name].shape, strict=False)
        if isinstance(axis, str)
    }


def out_of_range(tensor: Tensor, array: Array) -> str | None:
    """What is wrong with the values, if anything."""
    if tensor.values is None or tensor.dtype is DType.BYTES or not array.size:
        return None
    least, greatest = (0, 1) if tensor.values.role is Role.MASK else (tensor.values.min, tensor.values.max)
    low, high = array.min().item(), array.max().item()
    slack = _RANGE_SLACK.get(tensor.dtype, 0)
    if least is not None and low < least - slack * max(abs(least), 1):
        return f"{low:.6g}, below its minimum of {least}"
    if greatest is not None and high > greatest + slack * max(abs(greatest), 1):
        return f"{high:.6g}, above its maximum of {greatest}"
    return None


def _form(terms: Terms, tensor: Tensor, got: Sent, axes: dict[str, int], who: str) -> Iterator[Violation]:
    """Dtype, rank and sizes. `axes` holds the size of each named axis, and gains those first seen here."""
    name, shape = tensor.name, terms.wire_shape(tensor)
    if got.dtype != tensor.dtype:
        yield codes.DTYPE_MISMATCH.at(
            f"the contract says {name} is {tensor.dtype}, but {who} {got.dtype}",
            tensor=name,
            expected=tensor.dtype,
            observed=got.dtype,
            fix=f"convert it to {tensor.dtype}, or change the contract",
        )
    if got.shape == () and not tensor.shape:
        return
    if len(got.shape) != len(shape):
        code, why = codes.RANK_MISMATCH, ""
    elif (wrong := _wrong_size(terms, shape, got.shape, axes)) is not None:
        over = terms.batching and got.shape[0] > terms.max_batch and BATCH not in axes
        code, why = codes.BATCH_LIMIT_MISMATCH if over else codes.SHAPE_MISMATCH, wrong
    else:
        return
    yield code.at(
        f"the contract says {name} is {spell(shape)}, but {who} {spell(got.shape)}{why}",
        tensor=name,
        expected=spell(shape),
        observed=spell(got.shape),
        fix=f"give it the shape {spell(shape)}, or change the contract",
    )


def _wrong_size(
    terms: Terms, shape: list[int | str], got: tuple[int, ...], axes: dict[str, int]
) -> str | None:
    """None if the sizes conform. Otherwise, whatever the two shapes do not say by themselves."""
    for axis, size in zip(shape, got, strict=True):
        if isinstance(axis, int):
            if axis not in (FREE, size):
                return ""
        elif axis in axes:
            if axes[axis] != size:
                return f", where {axis} is {axes[axis]}"
        elif terms.allows(axis, size):
            axes[axis] = size
        else:
            return f", where {axis} is {terms.describe(axis)}"
    return None


def _element_count(terms: Terms, name: str, got: Sent, sender: str) -> Iterator[Violation]:
    cap, count = terms.contract.max_elements, math.prod(got.shape)
    if cap and count > cap:
        yield codes.SHAPE_MISMATCH.at(
            f"{sender} sends {count} elements in {name}, but maxElements is {cap}",
            tensor=name,
            fix="send less at once, or raise maxElements",
        )


def _contents(terms: Terms, tensor: Tensor, array: Array) -> Iterator[Violation]:
    name = tensor.name
    if tensor.dtype.is_float and not (finite := np.isfinite(array)).all():
        value = array[~finite].astype(numpy_type(DType.FP64)).flat[0]
        yield codes.NON_FINITE_OUTPUT.at(
            f"{name} holds {value} in {finite.size - finite.sum()} of {finite.size} elements",
            tensor=name,
            expected="finite values",
            observed=value,
        )
    elif fault := out_of_range(tensor, array):
        yield codes.OUTPUT_OUT_OF_RANGE.at(f"{name} holds {fault}", tensor=name, observed=fault)
    if tensor.labels and array.size:
        yield from label_count(terms, tensor, array.shape[-1])
