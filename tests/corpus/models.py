"""The models and specs that several cases share. A tensor is written as in `tests/models.py`."""

import json

import numpy as np

from tests.models import contract, node, onnx_model, python_model

FEATURES, SCORES, POOLED = ((name, "FP32", ["batch", 4]) for name in ("features", "scores", "pooled"))
MERGED = {"maxBatchSize": 8, "dynamic": {"maxQueueDelay": "20ms"}}


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def spec(format, inputs, outputs, batching=MERGED, verification=None, **contract_fields):
    """Return a spec with this contract. It merges requests unless `batching` is None."""
    fields = {
        "model": {"format": format},
        "contract": contract(inputs, outputs, **contract_fields),
        "batching": batching,
        "verification": verification,
    }
    return {key: value for key, value in fields.items() if value is not None}


def graph(folder, nodes, inputs, outputs, initializers=None, ir_version=9):
    onnx_model(folder / "model.onnx", nodes, inputs, outputs, initializers, ir_version=ir_version)


def program(folder, predict):
    python_model(folder / "model.py", predict)


def linear(folder, **options):
    """Write a model that gives SCORES for FEATURES, each row by itself."""
    nodes = [node("MatMul", ["features", "W"], ["scores"])]
    graph(folder, nodes, [FEATURES], [SCORES], {"W": weights(4, 4)}, **options)


def encoder(folder, positions):
    """Write embeddings of 100 words, 2 token types and this many positions. The spec allows 128 tokens."""
    inputs = [(name, "INT64", ["batch", "seq"]) for name in ("input_ids", "token_type_ids")]
    outputs = [("hidden", "FP32", ["batch", "seq", 4])]
    nodes = [
        node("Gather", ["words", "input_ids"], ["of_words"]),
        node("Gather", ["types", "token_type_ids"], ["of_types"]),
        node("Shape", ["input_ids"], ["length"], start=1),
        node("Slice", ["positions", "zero", "length"], ["of_positions"]),
        node("Sum", ["of_words", "of_types", "of_positions"], ["hidden"]),
    ]
    tables = {"words": weights(100, 4), "types": weights(2, 4), "positions": weights(positions, 4)}
    graph(folder, nodes, inputs, outputs, tables | {"zero": np.array([0], np.int64)})
    return spec("onnx", inputs, outputs, dimensions=[{"name": "seq", "min": 1, "max": 128}])


def traced_tensors(rows=2, dtype="INT64"):
    """Return the inputs and outputs of `traced`, which have the names that a tracer leaves."""
    inputs = [(name, dtype, [rows, 4]) for name in ("attention_mask", "input.1")]
    return inputs, [("1643", "FP32", [rows, 3])]


def traced(folder):
    """Write a model that was exported with no dynamic axis, and so takes exactly two rows."""
    nodes = [
        node("Mul", ["input.1", "attention_mask"], ["masked"]),
        node("Cast", ["masked"], ["floats"], to=1),
        node("MatMul", ["floats", "W"], ["1643"]),
    ]
    graph(folder, nodes, *traced_tensors(), {"W": weights(4, 3)})


def traced_client(contents_field):
    """Return a `verification` with a gRPC request for `traced`, whose values are in this field."""
    inputs = [
        {"name": name, "datatype": dtype, "shape": shape, "contents": {contents_field: [1] * 8}}
        for name, dtype, shape in traced_tensors()[0]
    ]
    body = json.dumps({"inputs": inputs})
    return {"requests": [{"name": "web-client", "encoding": "GrpcTyped", "body": body}]}
