"""Models that must raise no false alarm."""

from tests.corpus import models
from tests.corpus.case import passes
from tests.corpus.models import FEATURES, SCORES, spec


@passes
def healthy_linear(folder):
    """It batches, and each row stands alone."""
    models.linear(folder)
    return spec("onnx", [FEATURES], [SCORES])


@passes
def healthy_encoder(folder):
    """The contract gives no ranges of values, and a token type above 1 would make it fail."""
    return models.encoder(folder, positions=128)


@passes
def healthy_fixed_shape(folder):
    """It has no batching, odd tensor names and a correct recorded request."""
    models.traced(folder)
    client = models.traced_client("int64_contents")
    return spec("onnx", *models.traced_tensors(), batching=None, verification=client)


@passes
def healthy_strings(folder):
    """It takes only UTF-8 text."""
    lengths = "[[len(row[0].decode('utf-8'))] for row in inputs['text']]"
    models.program(folder, f"return {{'length': np.array({lengths}, 'int64')}}")
    return spec("python", [("text", "BYTES", ["batch", 1])], [("length", "INT64", ["batch", 1])])
