"""Models that must not be batched."""

import numpy as np

from tests.corpus import models
from tests.corpus.case import fails
from tests.corpus.models import FEATURES, SCORES, spec
from tests.models import node


@fails("BatchAxisFixed")
def exported_with_fixed_batch(folder):
    """Batching is asked of a graph whose first axis is constant."""
    models.traced(folder)
    return spec("onnx", *models.traced_tensors(rows="batch"))


@fails("BatchCrosstalk")
def softmax_over_batch(folder):
    """A caller's answer depends on who shares the batch."""
    models.graph(folder, [node("Softmax", ["features"], ["scores"], axis=0)], [FEATURES], [SCORES])
    return spec("onnx", [FEATURES], [SCORES])


@fails("BatchRowsLost")
def detections_dropped(folder):
    """The output has three rows for each image. Triton keeps one, and says nothing."""
    nodes = [node("MatMul", ["features", "W"], ["flat"]), node("Reshape", ["flat", "shape"], ["boxes"])]
    initializers = {"W": models.weights(4, 12), "shape": np.array([-1, 4], np.int64)}
    models.graph(folder, nodes, [FEATURES], [("boxes", "FP32", ["found", 4])], initializers)
    return spec("onnx", [FEATURES], [("boxes", "FP32", ["batch", 4])])
