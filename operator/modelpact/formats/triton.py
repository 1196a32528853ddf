"""A Triton model folder or repository. Each model in it is read as the format of its own backend."""

from modelpact.api.deployment import Format
from modelpact.formats.base import FormatSpec, ModelConfig

CONFIG = "config.pbtxt"


def server_fed_inputs(config: ModelConfig) -> set[str]:
    """Return the inputs that Triton supplies itself, and that no client sends."""
    sequence = config.sequence_batching
    return {
        *(control.name for control in sequence.control_input),
        *(state.input_name for state in sequence.state),
        *(name for batch_input in config.batch_input for name in batch_input.target_name),
    }


SPEC = FormatSpec(format=Format.TRITON)
