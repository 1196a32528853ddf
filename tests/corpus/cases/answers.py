"""Models that load, and then fail or answer wrongly."""

from onnx import TensorProto

from tests.corpus import models
from tests.corpus.case import fails
from tests.corpus.models import FEATURES, SCORES, spec
from tests.models import node


@fails("InferenceFailed")
def loads_then_fails(folder):
    """It is ready, and every request raises."""
    models.program(folder, "raise ValueError('axis 2 is out of range for rank 2')")
    return spec("python", [FEATURES], [SCORES])


@fails("InferenceFailed")
def sequence_longer_than_model(folder):
    """The contract allows 128 tokens, and the table of positions holds 64."""
    return models.encoder(folder, positions=64)


@fails("NonFiniteOutput")
def half_precision_overflow(folder):
    """Values that the contract allows overflow FP16 inside the graph."""
    nodes = [
        node("Cast", ["features"], ["halves"], to=TensorProto.FLOAT16),
        node("Cast", ["halves"], ["scores"], to=TensorProto.FLOAT),
    ]
    models.graph(folder, nodes, [FEATURES], [SCORES])
    return spec("onnx", [(*FEATURES, {"values": {"min": 0, "max": 70000}})], [SCORES])


@fails("SampleMismatch")
def inputs_swapped(folder):
    """Two inputs of one type changed places at export."""
    inputs = [(name, "FP32", ["batch", 4]) for name in ("left", "right")]
    models.graph(folder, [node("Sub", ["right", "left"], ["scores"])], inputs, [SCORES])
    sample = {
        "name": "known-answer",
        "inputs": [{"name": "left", "data": [[5, 6, 7, 8]]}, {"name": "right", "data": [[1, 1, 1, 1]]}],
        "outputs": [{"name": "scores", "data": [[4, 5, 6, 7]]}],
    }
    return spec("onnx", inputs, [SCORES], verification={"samples": [sample]})
