"""The contract that a model states for itself."""

import re

from modelpact.api.contract import BATCH, FREE, MAX_RANK, MAX_TENSORS, Batching, Contract, Tensor
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.signature import Signature, Stated, conflicts
from modelpact.contract.terms import Axis, Terms, is_free, spell

# Exporters write these on every free axis. Kept as a name, one would make all those axes the same size.
_PLACEHOLDERS = {"none", "null", "unk", "unknown", "dyn", "dynamic", "any"}


def shares_leading_axis(signature: Signature) -> bool:
    """Whether every tensor starts with a free axis, and none calls it by a name of its own."""
    leading = {each.shape[0] if each.shape else 1 for each in (*signature.inputs, *signature.outputs)}
    return all(map(is_free, leading)) and len(leading - {FREE}) <= 1


def infer_contract(signature: Signature, *, batch_first: bool) -> Contract:
    """With `batch_first`, every leading axis is named batch."""
    if not (0 < len(signature.inputs) <= MAX_TENSORS and 0 < len(signature.outputs) <= MAX_TENSORS):
        raise ViolationError(
            codes.UNSUPPORTED_TENSOR.at(
                f"the model has {len(signature.inputs)} inputs and {len(signature.outputs)} outputs",
                fix=f"export it with 1 to {MAX_TENSORS} of each",
            )
        )
    return Contract(
        inputs=[_tensor(each, batch_first, is_input=True) for each in signature.inputs],
        outputs=[_tensor(each, batch_first, is_input=False) for each in signature.outputs],
    )


def infer_terms(signature: Signature, batching: Batching | None) -> Terms:
    return Terms.of(infer_contract(signature, batch_first=batching is not None), batching)


def served_terms(terms: Terms, signature: Signature) -> Terms:
    """The contract, with the model's own word wherever the two conflict.

    Where nothing conflicts this is the contract. Otherwise it is what can be loaded, which lets a waiver or
    the Warn policy serve the model.
    """

    def merged(tensors: list[Tensor], stated: tuple[Stated, ...], is_input: bool) -> list[Tensor]:
        declared = {tensor.name: tensor for tensor in tensors}
        kept = {}
        for each in stated:
            tensor = declared.get(each.name)
            if tensor and not conflicts(terms, tensor, each, is_input=is_input):
                kept[each.name] = tensor
            elif tensor or (is_input and each.optional is False):
                dtype = each.dtype or (tensor.dtype if tensor else None)
                shape = tuple(tensor.shape) if tensor and each.shape is None else each.shape
                whole = Stated(each.name, dtype, shape, each.optional)
                kept[each.name] = _tensor(whole, terms.batching is not None, is_input=is_input)
        return [kept[name] for name in declared | kept if name in kept]

    inputs = merged(terms.inputs, signature.inputs, True)
    outputs = merged(terms.outputs, signature.outputs, False)
    outputs = outputs or infer_terms(signature, terms.batching).outputs
    return Terms(terms.contract.replace(inputs=inputs, outputs=outputs), terms.batching)


def _tensor(stated: Stated, batch_first: bool, *, is_input: bool) -> Tensor:
    if stated.dtype is None or stated.shape is None:
        raise ViolationError(
            codes.INVALID_SPEC.at(
                f"the model's files do not state the {'shape' if stated.dtype else 'dtype'} of {stated.name}",
                tensor=stated.name,
                field="spec.contract",
                fix="declare the model's inputs and outputs in spec.contract",
            )
        )
    if len(stated.shape) > MAX_RANK or not re.fullmatch(r"[^\x00-\x1f]{1,256}", stated.name):
        raise ViolationError(
            codes.UNSUPPORTED_TENSOR.at(
                f"the tensor {stated.name!r} {spell(stated.shape)} cannot be written in a contract",
                fix=f"export it with a name of 1 to 256 characters and at most {MAX_RANK} axes",
            )
        )
    # Exporters reuse an input's axis names on outputs of another size, so those names promise nothing.
    shape = [_axis(axis, keep_name=is_input) for axis in stated.shape]
    if batch_first and shape and is_free(shape[0]):
        shape = [BATCH, *(FREE if axis == BATCH else axis for axis in shape[1:])]
    return Tensor(name=stated.name, dtype=stated.dtype, shape=shape, optional=bool(stated.optional))


def _axis(axis: Axis, *, keep_name: bool) -> Axis:
    if isinstance(axis, int):
        return axis if 0 < axis < 2**31 else FREE
    name = re.sub(r"[^A-Za-z0-9_]+", "_", axis)[:64]
    named = re.match(r"[A-Za-z]", name) and name.lower() not in _PLACEHOLDERS
    return name if keep_name and named else FREE
