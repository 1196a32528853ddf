"""Reconcile the signature that a model's files state with the contract and the config of its resource."""

from dataclasses import dataclass, replace
from typing import Any, Self

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.contract import BATCH, Batching, Contract, DType, Role, Values
from modelpact.api.deployment import Spec
from modelpact.api.status import Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.inference import infer_interface, served_interface
from modelpact.contract.interface import ModelInterface, format_shape, is_free
from modelpact.contract.signature import Signature, TensorMetadata, compare_signature
from modelpact.formats.triton import server_fed_inputs

_ABOUT_NAME_OR_DTYPE = {
    code.name
    for code in (codes.INPUT_MISSING, codes.INPUT_UNDECLARED, codes.OUTPUT_MISSING, codes.DTYPE_MISMATCH)
}


@dataclass(frozen=True)
class SignatureCheck:
    """The declared or inferred interface, the one that can be served, and how the model departs from it."""

    signature: Signature | None
    interface: ModelInterface | None
    served: ModelInterface | None
    violations: tuple[Violation, ...] = ()

    def with_tensor_fix(self, fix: str | None) -> Self:
        """Replace the fix of each violation that is about a tensor's name or dtype."""
        violations = (
            violation.replace(fix=fix) if fix and violation.code in _ABOUT_NAME_OR_DTYPE else violation
            for violation in self.violations
        )
        return replace(self, violations=tuple(violations))


def check_signature(
    contract: Contract | None, batching: Batching | None, signature: Signature | None
) -> SignatureCheck:
    """Compare a model's signature with the contract, or infer the contract from it.

    A model that cannot batch is served without batching, so that a waiver or the Warn policy can admit it.
    """
    if not signature:
        interface = ModelInterface.of(contract, batching) if contract else None
        return SignatureCheck(signature, interface, interface)
    if not contract:
        fixed = _without_batch_axis((*signature.inputs, *signature.outputs)) if batching else []
        interface = infer_interface(signature, None if fixed else batching)
        return SignatureCheck(signature, interface, interface, tuple(map(_cannot_batch, fixed)))
    interface = ModelInterface.of(_with_image_roles(contract, signature), batching)
    served = served_interface(interface, signature)
    names = {tensor.name for tensor in (*served.inputs, *served.outputs)}
    if batching and _without_batch_axis(
        tuple(tensor for tensor in (*signature.inputs, *signature.outputs) if tensor.name in names)
    ):
        served = served_interface(ModelInterface(interface.contract, None), signature)
    return SignatureCheck(
        signature, interface, served, tuple(compare_signature(interface, signature, Stage.ARTIFACT))
    )


def _with_image_roles(contract: Contract, signature: Signature) -> Contract:
    """Give the role Image to inputs that the model takes images in. The probes would send them text."""
    image = Values(role=Role.IMAGE)
    names = {stated.name for stated in signature.inputs if stated.values == image}
    inputs = [
        tensor.replace(values=image)
        if tensor.name in names and tensor.dtype is DType.BYTES and not tensor.values
        else tensor
        for tensor in contract.inputs
    ]
    return contract.replace(inputs=inputs)


def client_signature(signature: Signature, extra: ModelConfig, spec: Spec) -> Signature:
    """Return a file's signature without the tensors that Triton feeds itself, and before it reshapes any."""
    fed = server_fed_inputs(extra)
    wanted = {tensor.name for tensor in spec.contract.outputs} if spec.contract else set()
    internal = {state.output_name for state in extra.sequence_batching.state} - wanted
    scattered = {name for batch_output in extra.batch_output for name in batch_output.target_name}

    def client_view(stated: TensorMetadata, entries: Any) -> TensorMetadata:
        entry = next((entry for entry in entries if entry.name == stated.name), None)
        reshaped = entry is not None and (
            entry.HasField("reshape") or getattr(entry, "allow_ragged_batch", False)
        )
        if not (reshaped or stated.name in scattered):
            return stated
        dims = entry.dims if entry is not None else ()
        return replace(stated, shape=(*[BATCH] * bool(spec.batching), *dims) if dims else None)

    return Signature(
        tuple(client_view(tensor, extra.input) for tensor in signature.inputs if tensor.name not in fed),
        tuple(
            client_view(tensor, extra.output) for tensor in signature.outputs if tensor.name not in internal
        ),
    )


def _without_batch_axis(tensors: tuple[TensorMetadata, ...]) -> list[TensorMetadata]:
    return [
        tensor
        for tensor in tensors
        if tensor.shape is not None and not (tensor.shape and is_free(tensor.shape[0]))
    ]


def _cannot_batch(tensor: TensorMetadata) -> Violation:
    shape = format_shape(tensor.shape or ())
    return codes.BATCH_AXIS_FIXED.at(
        f"spec.batching is set, but {tensor.name} is {shape} in the model, with no free first axis",
        tensor=tensor.name,
        field="spec.batching",
        expected="a free first axis",
        observed=shape,
        fix=f"export the model with a free first axis on {tensor.name}, or remove spec.batching",
    )
