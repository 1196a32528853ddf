"""The tensors that a config keeps from clients, or shows them in another shape."""

from dataclasses import replace
from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.contract import BATCH
from modelpact.api.deployment import Spec
from modelpact.contract.signature import Signature, Stated


def fed_inputs(config: ModelConfig) -> set[str]:
    """The inputs of a model that Triton feeds, and no client sends."""
    sequence = config.sequence_batching
    fed = {control.name for control in sequence.control_input} | {
        state.input_name for state in sequence.state
    }
    return fed | {name for each in config.batch_input for name in each.target_name}


def as_clients_see(signature: Signature, extra: ModelConfig, spec: Spec) -> Signature:
    """A file's signature, less the tensors that Triton feeds itself, and before it reshapes the others."""
    sequence, fed = extra.sequence_batching, fed_inputs(extra)
    wanted = {tensor.name for tensor in spec.contract.outputs} if spec.contract else set()
    kept = {state.output_name for state in sequence.state} - wanted
    scattered = {name for each in extra.batch_output for name in each.target_name}

    def seen(stated: Stated, entries: Any) -> Stated:
        entry = next((each for each in entries if each.name == stated.name), None)
        reshaped = entry is not None and (
            entry.HasField("reshape") or getattr(entry, "allow_ragged_batch", False)
        )
        if not (reshaped or stated.name in scattered):
            return stated
        dims = entry.dims if entry is not None else ()
        return replace(stated, shape=(*[BATCH] * bool(spec.batching), *dims) if dims else None)

    return Signature(
        tuple(seen(each, extra.input) for each in signature.inputs if each.name not in fed),
        tuple(seen(each, extra.output) for each in signature.outputs if each.name not in kept),
    )
