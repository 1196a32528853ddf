"""Faults that show in a spec alone, with no model at hand."""

import math
from collections.abc import Iterator

from modelpact.api.contract import BATCH, Tensor
from modelpact.api.deployment import Format, Spec
from modelpact.api.dtypes import DType
from modelpact.api.scalars import nearest
from modelpact.api.status import Violation
from modelpact.api.verification import Verification
from modelpact.contract import catalogue as codes
from modelpact.contract.signature import field_of, label_count
from modelpact.contract.sizing import ordinary_sizes, within_cap
from modelpact.contract.terms import Terms, carries, is_free, spell

_MIB = 2**20
_GRPC_LIMIT = 2**31 - 1


def check_terms(terms: Terms) -> Iterator[Violation]:
    yield from _batch_axes(terms)
    yield from _dimensions(terms)
    yield from _encodings(terms)
    for tensor in (*terms.inputs, *terms.outputs):
        yield from _axis_names(terms, tensor)
        yield from _values(terms, tensor)
        yield from _labels(terms, tensor)
    yield from _message_sizes(terms)


def check_verification(verification: Verification) -> Iterator[Violation]:
    for index, waiver in enumerate(verification.waive):
        field = f"spec.verification.waive[{index}].code"
        if waiver.code not in codes.CODES:
            meant = nearest(waiver.code, list(codes.CODES))
            fix = f"did you mean {meant}?" if meant else "use a code that status reports"
            yield codes.INVALID_SPEC.at(f"{waiver.code} is not a violation code", field=field, fix=fix)
        elif codes.CODES[waiver.code].fatal:
            message = f"{waiver.code} cannot be waived, since it leaves no model to serve"
            yield codes.INVALID_SPEC.at(message, field=field, fix="remove the waiver")


def check_waived_tensors(terms: Terms, spec: Spec) -> Iterator[Violation]:
    names = [tensor.name for tensor in (*terms.inputs, *terms.outputs)]
    for index, waiver in enumerate(spec.verification.waive):
        if waiver.tensor is None or waiver.tensor in names or _may_name_a_stranger(waiver.code, spec):
            continue
        meant = nearest(waiver.tensor, names)
        yield codes.SETTING_IGNORED.at(
            f"the waiver of {waiver.code} is for {waiver.tensor}, and the contract has no such tensor",
            field=f"spec.verification.waive[{index}].tensor",
            fix=f"did you mean {meant}?"
            if meant
            else "name one of the contract's tensors, or leave tensor out",
        )


def _may_name_a_stranger(code: str, spec: Spec) -> bool:
    """Some violations are of a tensor that only the model, a client or the revision before has."""
    strangers = [codes.INPUT_UNDECLARED, codes.OUTPUT_UNDECLARED, codes.BREAKING_CHANGE]
    if spec.verification.requests:
        strangers.append(codes.OUTPUT_MISSING)
    if spec.model.format is Format.TRITON:  # Between the steps of an ensemble.
        strangers += [codes.DTYPE_MISMATCH, codes.RANK_MISMATCH, codes.SHAPE_MISMATCH, codes.BATCH_ROWS_LOST]
    return any(each.name == code for each in strangers)


def _batch_axes(terms: Terms) -> Iterator[Violation]:
    for tensor in (*terms.inputs, *terms.outputs) if terms.batching else ():
        field, shape = field_of(terms, tensor, "shape"), spell(tensor.shape)
        if tensor.shape[:1] != [BATCH]:
            renamed = tensor.shape and is_free(tensor.shape[0])
            whole = spell([BATCH, *(axis for axis in tensor.shape[1 if renamed else 0 :] if axis != BATCH)])
            yield codes.BATCH_AXIS_MISSING.at(
                f"batching is on, but the shape of {tensor.name}, {shape}, does not start with batch",
                tensor=tensor.name,
                field=field,
                expected=whole,
                observed=shape,
                fix=f"write the whole shape with batch first, such as {whole}, or remove spec.batching",
            )
        elif BATCH in tensor.shape[1:]:
            message = f"{tensor.name} is {shape}, but Triton joins and splits only the first axis"
            yield codes.INVALID_SPEC.at(message, field=field, fix="name only the first axis batch")


def _dimensions(terms: Terms) -> Iterator[Violation]:
    tensors = (*terms.inputs, *terms.outputs)
    used = sorted({axis for tensor in tensors for axis in tensor.shape if isinstance(axis, str)})
    for index, dimension in enumerate(terms.contract.dimensions):
        name, field = dimension.name, f"spec.contract.dimensions[{index}]"
        least, greatest = terms.extremes(name)
        if name not in used:
            meant = nearest(name, used)
            fix = f"did you mean {meant}?" if meant else "use it in a shape, or remove it"
            yield codes.INVALID_SPEC.at(f"no shape has an axis {name}", field=f"{field}.name", fix=fix)
        elif name == BATCH and terms.batching:
            if (dimension.min or 1, dimension.max or greatest, dimension.multiple_of) != (1, greatest, 1):
                message = f"with batching on, a batch has 1 to {greatest} rows, which this contradicts"
                yield codes.INVALID_SPEC.at(
                    message, field=field, fix="remove it; maxBatchSize sets the bound"
                )
        elif greatest is not None and max(least or 0, 1) > greatest:
            yield codes.INVALID_SPEC.at(f"no size of {name} is {terms.describe(name)}", field=field)
    cap = terms.contract.max_elements
    if cap and within_cap(terms, ordinary_sizes(terms)[0]) is None:
        yield codes.INVALID_SPEC.at(
            f"even the smallest input that the shapes allow has more than {cap} elements",
            field="spec.contract.maxElements",
            fix="raise it, or remove it",
        )


def _encodings(terms: Terms) -> Iterator[Violation]:
    for index, encoding in enumerate(terms.contract.encodings or ()):
        for tensors, is_input in ((terms.inputs, True), (terms.outputs, False)):
            for tensor in tensors:
                if not carries(encoding, tensor, is_input=is_input):
                    yield codes.ENCODING_UNSUPPORTED.at(
                        f"{encoding} cannot carry {tensor.name}, which is {tensor.dtype}",
                        tensor=tensor.name,
                        field=f"spec.contract.encodings[{index}]",
                        fix=f"remove {encoding}; GrpcRaw and HttpBinary carry every dtype",
                    )


def _axis_names(terms: Terms, tensor: Tensor) -> Iterator[Violation]:
    if "None" in tensor.shape:
        yield codes.INVALID_SPEC.at(
            f"in {tensor.name}, None would be a name, and every axis of that name would have one size",
            field=field_of(terms, tensor, "shape"),
            fix="write -1 for a free axis",
        )


def _values(terms: Terms, tensor: Tensor) -> Iterator[Violation]:
    if not (values := tensor.values):
        return
    field, dtype = field_of(terms, tensor, "values"), tensor.dtype
    if dtype is DType.BYTES:
        yield codes.INVALID_SPEC.at(
            f"{tensor.name} is BYTES, which has no range", field=field, fix="remove it"
        )
        return
    least, greatest = dtype.limits
    for bound in (values.min, values.max):
        if bound is not None and not least <= bound <= greatest:
            fix = f"keep the range within {least:g} to {greatest:g}, or use a wider dtype"
            yield codes.INVALID_SPEC.at(
                f"{tensor.name} is {dtype}, which cannot hold {bound}", field=field, fix=fix
            )
            return
    if (
        not dtype.is_float
        and None not in (values.min, values.max)
        and math.ceil(values.min or 0) > (values.max or 0)
    ):
        yield codes.INVALID_SPEC.at(
            f"{tensor.name} is {dtype}, and no whole number is in its range", field=field
        )


def _labels(terms: Terms, tensor: Tensor) -> Iterator[Violation]:
    if not tensor.labels:
        return
    if tensor not in terms.outputs:
        field = field_of(terms, tensor, "labels")
        yield codes.INVALID_SPEC.at(f"{tensor.name} is an input", field=field, fix="put labels on an output")
    elif tensor.shape and not is_free(tensor.shape[-1]):
        yield from label_count(terms, tensor, int(tensor.shape[-1]))


def _message_sizes(terms: Terms) -> Iterator[Violation]:
    over_grpc = any(encoding.is_grpc for encoding in terms.encodings)
    over_http = any(not encoding.is_grpc for encoding in terms.encodings)
    request, reply = largest_messages(terms)
    limits = (
        (over_grpc, "request", request, _GRPC_LIMIT, "gRPC", "lower the bounds, or set maxElements"),
        (over_http, "request", request, 64 * _MIB, "Triton over HTTP", "lower the bounds, or use only gRPC"),
        (over_grpc, "reply", reply, _GRPC_LIMIT, "gRPC", "lower the bounds, or set maxElements"),
        (
            over_grpc,
            "reply",
            reply,
            4 * _MIB,
            "a stock gRPC client",
            "set grpc.max_receive_message_length in clients (tritonclient does), or lower the bounds",
        ),
    )
    for applies, what, size, limit, whose, fix in limits:
        if applies and size > limit:
            yield codes.MESSAGE_TOO_LARGE.at(
                f"the largest {what} is {size / _MIB:.1f} MiB, "
                f"and the limit of {whose} is {limit / _MIB:.0f} MiB",
                field=f"spec.contract.{'inputs' if what == 'request' else 'outputs'}",
                expected=limit,
                observed=size,
                fix=fix,
            )


def largest_messages(terms: Terms) -> tuple[int, int]:
    """Bytes in the largest request and reply, counting an axis with no upper bound at its least."""
    tensors = (*terms.inputs, *terms.outputs)
    sizes = {axis: max(size or 1 for size in terms.extremes(axis)) for each in tensors for axis in each.shape}
    named = {axis: size for axis, size in sizes.items() if isinstance(axis, str)}
    unnamed = {f"axis {place}": 1 for place in range(max(len(each.shape) for each in tensors))}
    capped = within_cap(terms, named | unnamed) or {}
    sizes |= {axis: capped[axis] for axis in named if axis in capped}

    def total(side: list[Tensor]) -> int:
        return sum(math.prod(sizes[axis] for axis in each.shape) * each.dtype.size for each in side)

    return total(terms.inputs), total(terms.outputs)
