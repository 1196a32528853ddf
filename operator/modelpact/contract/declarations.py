"""Find the faults in a contract's `values` and sums that its schema cannot see."""

import math
from collections.abc import Iterator

from modelpact.api.contract import BATCH, Dimension, DType, Role, Tensor, Values
from modelpact.api.status import Violation
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.interface import ModelInterface, format_shape, format_sum
from modelpact.contract.signature import tensor_field
from modelpact.contract.validation import suggest
from modelpact.contract.values import VECTORS

# What is wrong, and the fix if the message does not imply it.
_Fault = tuple[str, str | None]


def check_values(interface: ModelInterface, tensor: Tensor) -> Iterator[Violation]:
    """Check that a tensor's `values` suit its dtype and its shape."""
    if not (values := tensor.values):
        return
    if tensor.dtype is DType.BYTES:
        fault = _text_fault(tensor, values)
    else:
        fault = _number_fault(tensor, values) or _role_fault(interface, tensor, values)
    if fault:
        yield INVALID_SPEC.at(fault[0], field=tensor_field(interface, tensor, "values"), fix=fault[1])


def _text_fault(tensor: Tensor, values: Values) -> _Fault | None:
    if values.bounds_numbers and values.role is not Role.IMAGE:
        return (
            f"{tensor.name} is BYTES, which has no range",
            "remove it, or use oneOf, minLength or maxLength",
        )
    if numbers := [choice for choice in values.one_of or () if not isinstance(choice, str)]:
        return f"{tensor.name} is BYTES, but its oneOf lists the number {numbers[0]}", "add quotes"
    return None


def _number_fault(tensor: Tensor, values: Values) -> _Fault | None:
    dtype, subject = tensor.dtype, f"{tensor.name} is {tensor.dtype}"
    if values.bounds_text:
        return f"{subject}, and only text has a length in characters", "bound its axes in dimensions instead"
    least, greatest = dtype.limits
    for value in (values.min, values.max, *(values.one_of or ())):
        if isinstance(value, str):
            return f"{subject}, but its oneOf lists the text {value[:40]!r}", "list numbers, without quotes"
        if value is not None and not least <= value <= greatest:
            fix = f"keep the range within {least:g} to {greatest:g}, or use a wider dtype"
            return f"{subject}, which cannot hold {value}", fix
    if dtype.is_float:
        return None
    if fractions := [choice for choice in values.one_of or () if float(choice) % 1]:
        return f"{subject}, which cannot hold {fractions[0]}", "list whole numbers"
    if values.min is not None and values.max is not None and math.ceil(values.min) > values.max:
        return f"{subject}, and no whole number is in its range", None
    return None


def _role_fault(interface: ModelInterface, tensor: Tensor, values: Values) -> _Fault | None:
    role, shape = values.role, format_shape(tensor.shape)
    row = tensor.shape[1:] if interface.batching else tensor.shape
    if role is Role.IMAGE:
        message = f"{tensor.name} is {tensor.dtype}, but the role Image is for image files, which are BYTES"
        return message, "for pixels, use min and max"
    if role in VECTORS and not tensor.dtype.is_float:
        return f"{tensor.name} is {tensor.dtype}, but the role {role} is for floats", "use min and max"
    if role in VECTORS and row[-1:] in ([], [1]):
        message = f"the role {role} is about the last axis, but {tensor.name} is {shape}: one value a row"
        return message, "use min and max"
    if role is Role.PADDING and set(row) <= {1}:
        return f"{tensor.name} is {shape}, which has no axis to pad", "use the role Mask"
    return _length_fault(interface, tensor, values.axis, values.min or 0) if values.axis else None


def _length_fault(interface: ModelInterface, tensor: Tensor, axis: str, least: float) -> _Fault | None:
    if not tensor.dtype.is_integer:
        return f"{tensor.name} is {tensor.dtype}, but a Length is a whole number", "use min and max"
    is_input = any(other is tensor for other in interface.inputs)
    others = interface.inputs if is_input else interface.tensors
    if not any(axis in other.shape for other in others):
        fix = suggest(axis, _axis_names(others), "give that name to the axis, in the padded tensor's shape")
        return f"{tensor.name} counts {axis}, but no {'input' if is_input else 'tensor'} has that axis", fix
    if axis == BATCH and interface.batching:
        return f"{tensor.name} counts batch, which changes as Triton merges requests", "name another axis"
    if least < 0:
        return f"{tensor.name} is a Length, which is never negative", "remove min"
    if is_input and least > max(interface.extremes(axis)[0] or 0, 1):
        message = f"{tensor.name} is at least {least:g}, but {axis} may be shorter than that"
        return message, f"give {axis} a min of {math.ceil(least)} in dimensions"
    return None


def check_sums(interface: ModelInterface) -> Iterator[Violation]:
    """Check that each sum adds up axes that exist, to a size that its bounds allow."""
    if not interface.sums:
        return
    used, sent = _axis_names(interface.tensors), set(_axis_names(interface.inputs))
    for index, dimension in enumerate(interface.contract.dimensions):
        if dimension.sum and (fault := _sum_fault(interface, dimension, used, sent)):
            yield INVALID_SPEC.at(fault[0], field=f"spec.contract.dimensions[{index}].sum", fix=fault[1])


def _sum_fault(
    interface: ModelInterface, dimension: Dimension, used: list[str], sent: set[str]
) -> _Fault | None:
    name, terms = dimension.name, interface.sums[dimension.name]
    subject = f"{name} is {format_sum(terms)}"
    if interface.batching and BATCH in (name, *terms):
        return f"{subject}, but batch changes as Triton merges requests", "leave batch out of sums"
    for term in (term for term in terms if isinstance(term, str)):
        if term == name:
            return f"{subject}, which holds {name} itself", "give the sum a name of its own"
        if term in interface.sums:
            return f"{subject}, but {term} is a sum too", f"write the terms of {term} in its place"
        if term not in used:
            return f"{subject}, but no shape has an axis {term}", suggest(term, used, "use it in a shape")
        if name in sent and term not in sent:
            return f"{subject} in an input, but only outputs have {term}", "add up axes of the inputs"
    least = sum(interface.extremes(term)[0] or 0 for term in terms)
    if dimension.max is not None and least > dimension.max:
        return f"{subject}, which is at least {least}, but its max is {dimension.max}", None
    maxima = [interface.extremes(term)[1] for term in terms]
    if None not in maxima and (greatest := sum(filter(None, maxima))) < (dimension.min or 0):
        return f"{subject}, which is at most {greatest}, but its min is {dimension.min}", None
    return None


def _axis_names(tensors: list[Tensor]) -> list[str]:
    return sorted({axis for tensor in tensors for axis in tensor.shape if isinstance(axis, str)})
