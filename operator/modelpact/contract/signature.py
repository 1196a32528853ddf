"""The tensors that a model's file or a server's metadata states, held against the contract."""

from collections.abc import Iterator
from dataclasses import dataclass

from modelpact.api.contract import BATCH, Tensor
from modelpact.api.dtypes import DType
from modelpact.api.scalars import nearest
from modelpact.api.status import Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.terms import Axis, Terms, is_free, spell, travelling


@dataclass(frozen=True)
class Stated:
    """One tensor. A dtype or shape of None is one that the source does not state."""

    name: str
    dtype: DType | None
    shape: tuple[Axis, ...] | None
    # None where the source cannot say, as a server's metadata cannot.
    optional: bool | None = False


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Stated, ...]
    outputs: tuple[Stated, ...]


def field_of(terms: Terms, tensor: Tensor, attribute: str) -> str:
    side, tensors = ("inputs", terms.inputs) if tensor in terms.inputs else ("outputs", terms.outputs)
    return f"spec.contract.{side}[{tensors.index(tensor)}].{attribute}"


def compare(terms: Terms, signature: Signature, stage: Stage) -> list[Violation]:
    found = [
        *_names(terms, terms.inputs, signature.inputs, is_input=True),
        *_names(terms, terms.outputs, signature.outputs, is_input=False),
    ]
    for tensors, stated, is_input in (
        (terms.inputs, signature.inputs, True),
        (terms.outputs, signature.outputs, False),
    ):
        by_name = {each.name: each for each in stated}
        for tensor in tensors:
            if tensor.name in by_name:
                found += conflicts(terms, tensor, by_name[tensor.name], is_input=is_input)
    found += (violation for each in signature.outputs for violation in _label_count(terms, each))
    return [violation.replace(stage=stage) for violation in found]


def conflicts(terms: Terms, tensor: Tensor, stated: Stated, *, is_input: bool) -> list[Violation]:
    verb = "takes" if is_input else "gives"
    found = [*_dtype(terms, tensor, stated, verb), *_shape(terms, tensor, stated, verb)]
    if is_input and tensor.optional and stated.optional is False:
        found.append(
            codes.INPUT_UNDECLARED.at(
                f"the contract says {tensor.name} is optional, but the model cannot run without it",
                tensor=tensor.name,
                field=field_of(terms, tensor, "optional"),
                fix="remove optional from this input",
            )
        )
    return found


def _names(
    terms: Terms, tensors: list[Tensor], stated: tuple[Stated, ...], *, is_input: bool
) -> Iterator[Violation]:
    kind = "input" if is_input else "output"
    names = [each.name for each in stated]
    declared = {tensor.name for tensor in tensors}
    spare = [each for each in stated if each.name not in declared]
    for tensor in tensors:
        if tensor.name in names:
            continue
        meant = spare[0].name if len(spare) == 1 else nearest(tensor.name, [each.name for each in spare])
        yield (codes.INPUT_MISSING if is_input else codes.OUTPUT_MISSING).at(
            f"the contract has an {kind} {tensor.name}, but the model has only {', '.join(names) or 'none'}",
            tensor=tensor.name,
            field=field_of(terms, tensor, "name"),
            expected=tensor.name,
            observed=", ".join(names),
            fix=f"rename it to {meant} if that is what it is now called, or export the model with it"
            if meant
            else f"export the model with this {kind}, or remove it from the contract",
        )
    for each in spare:
        if not is_input:
            yield codes.OUTPUT_UNDECLARED.at(
                f"the model has an output {each.name} that the contract does not list", tensor=each.name
            )
        elif each.optional is False:
            yield codes.INPUT_UNDECLARED.at(
                f"the model needs an input {each.name} that the contract does not list",
                tensor=each.name,
                field="spec.contract.inputs",
            )


def _dtype(terms: Terms, tensor: Tensor, stated: Stated, verb: str) -> Iterator[Violation]:
    if stated.dtype not in (None, tensor.dtype):
        yield codes.DTYPE_MISMATCH.at(
            f"the contract says {tensor.name} is {tensor.dtype}, but the model {verb} {stated.dtype}",
            tensor=tensor.name,
            field=field_of(terms, tensor, "dtype"),
            expected=tensor.dtype,
            observed=stated.dtype,
            fix=f"set its dtype to {stated.dtype}, or export the model with {tensor.dtype}",
        )


def _shape(terms: Terms, tensor: Tensor, stated: Stated, verb: str) -> Iterator[Violation]:
    if stated.shape is None:
        return
    batched = terms.batching is not None
    ours, theirs = terms.wire_shape(tensor), travelling(stated.shape, batched)
    if batched and not (stated.shape and is_free(stated.shape[0])) and len(ours) == len(theirs):
        code, fix = codes.BATCH_AXIS_FIXED, None
    elif len(ours) != len(theirs):
        code, fix = codes.RANK_MISMATCH, f"write its whole shape, {spell(stated.shape)}"
    elif not all(_fits(terms, *pair, verb == "takes") for pair in zip(ours, theirs, strict=True)):
        code, fix = codes.SHAPE_MISMATCH, f"set its shape to {spell(stated.shape)}, or export the model again"
    else:
        return
    yield code.at(
        f"the contract says {tensor.name} is {spell(tensor.shape)}, "
        f"but the model {verb} {spell(stated.shape)}",
        tensor=tensor.name,
        field=field_of(terms, tensor, "shape"),
        expected=spell(tensor.shape),
        observed=spell(stated.shape),
        fix=fix,
    )


def _fits(terms: Terms, ours: Axis, theirs: Axis, is_input: bool) -> bool:
    """A model must take every size that the contract allows, and give only such sizes."""
    if is_free(theirs) or (ours == BATCH and terms.batching):
        return True
    return terms.extremes(ours) == (theirs, theirs) if is_input else terms.allows(ours, int(theirs))


def _label_count(terms: Terms, stated: Stated) -> Iterator[Violation]:
    for tensor in terms.outputs:
        if tensor.name == stated.name and stated.shape and not is_free(stated.shape[-1]):
            yield from label_count(terms, tensor, int(stated.shape[-1]))


def label_count(terms: Terms, tensor: Tensor, classes: int) -> Iterator[Violation]:
    # An integer output holds class numbers, not one score a class.
    if tensor.labels and tensor.dtype.is_float and len(tensor.labels) != classes:
        yield codes.LABEL_COUNT_MISMATCH.at(
            f"{tensor.name} has {len(tensor.labels)} labels for {classes} classes",
            tensor=tensor.name,
            field=field_of(terms, tensor, "labels"),
            expected=len(tensor.labels),
            observed=classes,
        )
