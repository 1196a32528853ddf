"""Models and clients whose tensors are not the contract's."""

from tests.corpus import models
from tests.corpus.case import fails
from tests.corpus.models import FEATURES, POOLED, SCORES, spec


@fails("DtypeMismatch")
def wrong_input_dtype(folder):
    """The contract says INT32, and the graph takes INT64."""
    models.traced(folder)
    return spec("onnx", *models.traced_tensors(dtype="INT32"), batching=None)


@fails("DtypeMismatch")
def answers_in_another_dtype(folder):
    """The metadata says FP32, and the responses hold FP64."""
    models.program(folder, "return {'scores': inputs['features'].astype('float64')}")
    return spec("python", [FEATURES], [SCORES])


@fails("OutputMissing")
def output_gone_after_retraining(folder):
    """The new export has one of the two outputs."""
    models.linear(folder)
    return spec("onnx", [FEATURES], [SCORES, POOLED])


@fails("OutputMissing")
def output_never_sent(folder):
    """The metadata lists two outputs, and the responses hold one."""
    models.program(folder, "return {'scores': inputs['features']}")
    return spec("python", [FEATURES], [SCORES, POOLED])


@fails("WrongContentsField")
def wrong_contents_field(folder):
    """A client puts INT64 values in int_contents."""
    models.traced(folder)
    client = models.traced_client("int_contents")
    return spec("onnx", *models.traced_tensors(), batching=None, verification=client)
