"""Infer a contract from the tensors that a model states."""

import re
from dataclasses import replace

from modelpact.api.contract import BATCH, FREE, MAX_RANK, MAX_TENSORS, Batching, Contract, Tensor
from modelpact.contract import catalogue as codes
from modelpact.contract.axis_names import axis_name, sums_among, with_whole_mask
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.interface import Axis, ModelInterface, format_shape, is_free
from modelpact.contract.signature import Signature, TensorMetadata, conflicts


def shares_leading_axis(signature: Signature) -> bool:
    """Whether every tensor starts with a free axis, and none calls it by a name of its own."""
    leading = {stated.shape[0] if stated.shape else 1 for stated in (*signature.inputs, *signature.outputs)}
    return all(map(is_free, leading)) and len(leading - {FREE}) <= 1


def infer_contract(signature: Signature, *, batch_first: bool) -> Contract:
    """Write a signature as a contract. With `batch_first`, every free leading axis is named batch."""
    if not (0 < len(signature.inputs) <= MAX_TENSORS and 0 < len(signature.outputs) <= MAX_TENSORS):
        message = f"the model has {len(signature.inputs)} inputs and {len(signature.outputs)} outputs"
        fix = f"export it with 1 to {MAX_TENSORS} of each"
        raise codes.UNSUPPORTED_TENSOR.error(message, fix=fix)
    takes_rows = all(stated.shape and is_free(stated.shape[0]) for stated in signature.inputs)
    outputs = map(_with_any_rows, signature.outputs) if takes_rows else signature.outputs
    signature = with_whole_mask(signature)
    inputs = [_tensor(stated, batch_first, is_input=True) for stated in signature.inputs]
    return Contract(
        inputs=inputs,
        outputs=[_tensor(stated, batch_first, is_input=False) for stated in outputs],
        dimensions=sums_among(signature, inputs),
    )


def _with_any_rows(output: TensorMetadata) -> TensorMetadata:
    """Free a first axis of 1. An exporter may have copied it from its example, and a runtime ignores it."""
    return (
        replace(output, shape=(FREE, *output.shape[1:])) if output.shape and output.shape[0] == 1 else output
    )


def infer_interface(signature: Signature, batching: Batching | None) -> ModelInterface:
    """Infer the contract, and combine it with the batching."""
    return ModelInterface.of(infer_contract(signature, batch_first=batching is not None), batching)


def served_interface(interface: ModelInterface, signature: Signature) -> ModelInterface:
    """Return the contract, with the model's own tensors wherever the two conflict.

    Where nothing conflicts this is the contract. Otherwise it is what can be loaded, which lets a waiver or
    the Warn policy serve the model.
    """

    def merged(tensors: list[Tensor], stated: tuple[TensorMetadata, ...], is_input: bool) -> list[Tensor]:
        declared = {tensor.name: tensor for tensor in tensors}
        kept = {}
        for found in stated:
            tensor = declared.get(found.name)
            if tensor and not conflicts(interface, tensor, found, is_input=is_input):
                kept[found.name] = tensor
            elif tensor or (is_input and found.optional is False):
                dtype = found.dtype or (tensor.dtype if tensor else None)
                shape = tuple(tensor.shape) if tensor and found.shape is None else found.shape
                whole = replace(found, dtype=dtype, shape=shape)
                kept[found.name] = _tensor(whole, interface.batching is not None, is_input=is_input)
        return [kept[name] for name in declared | kept if name in kept]

    inputs = merged(interface.inputs, signature.inputs, True)
    outputs = merged(interface.outputs, signature.outputs, False)
    outputs = outputs or infer_interface(signature, interface.batching).outputs
    return ModelInterface(interface.contract.replace(inputs=inputs, outputs=outputs), interface.batching)


def contract_required(message: str, tensor: str | None = None) -> ViolationError:
    """Build the error for a contract that is left out and cannot be inferred."""
    fix = "declare the model's inputs and outputs in spec.contract"
    return codes.INVALID_SPEC.error(message, tensor=tensor, field="spec.contract", fix=fix)


def _tensor(stated: TensorMetadata, batch_first: bool, *, is_input: bool) -> Tensor:
    if stated.dtype is None or stated.shape is None:
        what = f"the {'shape' if stated.dtype else 'dtype'} of {stated.name}"
        raise contract_required(f"the model's files do not state {what}", stated.name)
    if len(stated.shape) > MAX_RANK or not re.fullmatch(r"[^\x00-\x1f]{1,256}", stated.name):
        message = f"the tensor {stated.name!r} {format_shape(stated.shape)} cannot be written in a contract"
        fix = f"export it with a name of 1 to 256 characters and at most {MAX_RANK} axes"
        raise codes.UNSUPPORTED_TENSOR.error(message, fix=fix)
    # Exporters reuse an input's axis names on outputs of another size, so those names promise nothing.
    shape = [_axis(axis, keep_name=is_input) for axis in stated.shape]
    if batch_first and shape and is_free(shape[0]):
        shape = [BATCH, *(FREE if axis == BATCH else axis for axis in shape[1:])]
    return Tensor(
        name=stated.name,
        dtype=stated.dtype,
        shape=shape,
        optional=bool(stated.optional),
        values=stated.values,
        labels=list(stated.labels) or None,
    )


def _axis(axis: Axis, *, keep_name: bool) -> Axis:
    if isinstance(axis, int):
        return axis if 0 < axis < 2**31 else FREE
    return axis_name(axis) if keep_name else FREE
