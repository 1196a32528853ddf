"""Check the tensors that a model's file or a server's metadata states against the contract."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from modelpact.api.contract import BATCH, FREE, DType, Tensor, Values
from modelpact.api.scalars import closest_match
from modelpact.api.status import MAX_VIOLATIONS, Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.interface import (
    Axis,
    ModelInterface,
    Shape,
    format_shape,
    is_free,
    shape_on_wire,
    triton_shape,
)


@dataclass(frozen=True)
class TensorMetadata:
    """One tensor as a file or a server describes it. A dtype or shape of None is not stated there."""

    name: str
    dtype: DType | None
    shape: tuple[Axis, ...] | None
    # None where the source cannot say, as a server's metadata cannot.
    optional: bool | None = False
    # What the files say of its elements and its classes. An inferred contract repeats both.
    values: Values | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Signature:
    """A model's inputs and outputs, as a file or a server describes them."""

    inputs: tuple[TensorMetadata, ...]
    outputs: tuple[TensorMetadata, ...]


def tensor_field(interface: ModelInterface, tensor: Tensor, attribute: str) -> str:
    """Return the path of one of a tensor's fields, such as spec.contract.inputs[0].dtype."""
    places = (
        f"spec.contract.{side}[{index}].{attribute}"
        for side, tensors in (("inputs", interface.inputs), ("outputs", interface.outputs))
        for index, other in enumerate(tensors)
        if other.name == tensor.name and other == tensor  # Names are much quicker to compare.
    )
    return next(places)


def compare_signature(interface: ModelInterface, signature: Signature, stage: Stage) -> list[Violation]:
    """Check names, dtypes, shapes and labels. The violations get the given stage."""
    sides = (interface.inputs, signature.inputs, True), (interface.outputs, signature.outputs, False)
    found = [violation for side in sides for violation in _check_names(interface, *side)]
    for tensors, stated, is_input in sides:
        by_name = {item.name: item for item in stated}
        for tensor in tensors:
            if tensor.name in by_name:
                found += conflicts(interface, tensor, by_name[tensor.name], is_input=is_input)
    found += (violation for item in signature.outputs for violation in _check_stated_labels(interface, item))
    return [violation.replace(stage=stage) for violation in found]


def conflicts(
    interface: ModelInterface, tensor: Tensor, stated: TensorMetadata, *, is_input: bool
) -> list[Violation]:
    """Check one tensor's dtype, shape and `optional` against what the model states."""
    verb = "takes" if is_input else "gives"
    found = [*_check_dtype(interface, tensor, stated, verb), *_check_shape(interface, tensor, stated, verb)]
    if is_input and tensor.optional and stated.optional is False:
        found.append(
            codes.INPUT_UNDECLARED.at(
                f"the contract says {tensor.name} is optional, but the model cannot run without it",
                tensor=tensor.name,
                field=tensor_field(interface, tensor, "optional"),
                fix="remove optional from this input",
            )
        )
    return found


def _check_names(
    interface: ModelInterface, tensors: list[Tensor], stated: tuple[TensorMetadata, ...], is_input: bool
) -> Iterator[Violation]:
    kind = "input" if is_input else "output"
    names, listed = {item.name for item in stated}, ", ".join(item.name for item in stated)
    declared = {tensor.name for tensor in tensors}
    spare = [item for item in stated if item.name not in declared]
    # A report holds no more than this, and each costs a suggestion.
    for tensor in [tensor for tensor in tensors if tensor.name not in names][:MAX_VIOLATIONS]:
        meant = (
            spare[0].name if len(spare) == 1 else closest_match(tensor.name, [item.name for item in spare])
        )
        yield (codes.INPUT_MISSING if is_input else codes.OUTPUT_MISSING).at(
            f"the contract has an {kind} {tensor.name}, but the model has only {listed or 'none'}",
            tensor=tensor.name,
            field=tensor_field(interface, tensor, "name"),
            expected=tensor.name,
            observed=listed,
            fix=f"rename it to {meant} if that is what it is now called, or export the model with it"
            if meant
            else f"export the model with this {kind}, or remove it from the contract",
        )
    for item in spare:
        if not is_input:
            yield codes.OUTPUT_UNDECLARED.at(
                f"the model has an output {item.name} that the contract does not list", tensor=item.name
            )
        elif item.optional is False:
            yield codes.INPUT_UNDECLARED.at(
                f"the model needs an input {item.name} that the contract does not list",
                tensor=item.name,
                field="spec.contract.inputs",
                fix=_declaring_fix(item, interface.batching is not None),
            )


def _declaring_fix(stated: TensorMetadata, batched: bool) -> str | None:
    if stated.dtype is None or stated.shape is None:
        return None
    name, shape = json.dumps(stated.name, ensure_ascii=False), _contract_shape(stated, (), batched)
    return f"add `{{name: {name}, dtype: {stated.dtype}, shape: {shape}}}` to spec.contract.inputs"


def _check_dtype(
    interface: ModelInterface, tensor: Tensor, stated: TensorMetadata, verb: str
) -> Iterator[Violation]:
    if stated.dtype not in (None, tensor.dtype):
        yield codes.DTYPE_MISMATCH.at(
            f"the contract says {tensor.name} is {tensor.dtype}, but the model {verb} {stated.dtype}",
            tensor=tensor.name,
            field=tensor_field(interface, tensor, "dtype"),
            expected=tensor.dtype,
            observed=stated.dtype,
            fix=f"set its dtype to {stated.dtype}, or export the model with {tensor.dtype}",
        )


def _check_shape(
    interface: ModelInterface, tensor: Tensor, stated: TensorMetadata, verb: str
) -> Iterator[Violation]:
    if stated.shape is None:
        return
    batched = interface.batching is not None
    ours, theirs = interface.wire_shape(tensor), shape_on_wire(stated.shape, batched)
    is_fixed = batched and not (stated.shape and is_free(stated.shape[0]))
    if is_fixed and len(ours) == len(theirs):
        code, fix = codes.BATCH_AXIS_FIXED, _unbatching_fix(stated, is_input=verb == "takes")
    elif len(ours) != len(theirs):
        code, fix = codes.RANK_MISMATCH, f"write its whole shape, {_contract_shape(stated, ours, batched)}"
        fix = _unbatching_fix(stated, is_input=verb == "takes") if is_fixed else fix
    elif not all(_fits(interface, *pair, verb == "takes") for pair in zip(ours, theirs, strict=True)):
        code = codes.SHAPE_MISMATCH
        fix = f"set its shape to {_contract_shape(stated, ours, batched)}, or export the model again"
    else:
        return
    yield code.at(
        f"the contract says {tensor.name} is {format_shape(tensor.shape)}, "
        f"but the model {verb} {format_shape(stated.shape)}",
        tensor=tensor.name,
        field=tensor_field(interface, tensor, "shape"),
        expected=format_shape(tensor.shape),
        observed=format_shape(stated.shape),
        fix=fix,
    )


def _contract_shape(stated: TensorMetadata, declared: Shape, batched: bool) -> str:
    """Write a stated shape as a contract can have it. A file's names for its axes may not be valid there."""
    shape: list[Axis] = list(triton_shape(stated.shape or ()))
    if len(shape) == len(declared):
        shape = [ours if theirs == FREE else theirs for ours, theirs in zip(declared, shape, strict=True)]
    return format_shape([BATCH, *shape[1:]] if batched else shape)


def _unbatching_fix(stated: TensorMetadata, *, is_input: bool) -> str:
    """Say how to serve a model whose file gives a tensor no free first axis.

    An output may have more rows than its file states, so only -1 is sure to be true.
    """
    shape = triton_shape(stated.shape or ())
    written = shape if is_input or not shape else (FREE, *shape[1:])
    return (
        f"export the model with a free first axis on {stated.name}, or remove spec.batching and write its "
        f"shape as {format_shape(written)}"
    )


def _fits(interface: ModelInterface, ours: Axis, theirs: Axis, is_input: bool) -> bool:
    """Whether the model takes every size that the contract allows, or gives only such sizes."""
    if is_free(theirs) or (ours == BATCH and interface.batching):
        return True
    return interface.extremes(ours) == (theirs, theirs) if is_input else interface.allows(ours, int(theirs))


def _check_stated_labels(interface: ModelInterface, stated: TensorMetadata) -> Iterator[Violation]:
    for tensor in interface.outputs:
        if tensor.name == stated.name and stated.shape and not is_free(stated.shape[-1]):
            yield from check_label_count(interface, tensor, int(stated.shape[-1]))
            yield from _check_label_order(interface, tensor, stated.labels)


def _check_label_order(interface: ModelInterface, tensor: Tensor, own: Sequence[str]) -> Iterator[Violation]:
    """Find a contract that has the model's own labels in another order. It is free to rename them."""
    declared, stated = ([label.casefold() for label in labels] for labels in (tensor.labels or (), own))
    if declared != stated and sorted(declared) == sorted(stated):
        place = next(place for place, label in enumerate(declared) if label != stated[place])
        yield codes.CONFIG_MISMATCH.at(
            f"the contract calls class {place} of {tensor.name} {declared[place]}, but the model calls it "
            f"{stated[place]}",
            tensor=tensor.name,
            field=tensor_field(interface, tensor, "labels"),
            fix="list the labels in the model's order, or train the model with the contract's",
        )


def check_label_count(interface: ModelInterface, tensor: Tensor, classes: int) -> Iterator[Violation]:
    """Check that an output with labels has one for each class."""
    # An integer output holds class numbers, not one score a class.
    if tensor.labels and tensor.dtype.is_float and len(tensor.labels) != classes:
        yield codes.LABEL_COUNT_MISMATCH.at(
            f"{tensor.name} has {len(tensor.labels)} labels for {classes} classes",
            tensor=tensor.name,
            field=tensor_field(interface, tensor, "labels"),
            expected=len(tensor.labels),
            observed=classes,
        )
