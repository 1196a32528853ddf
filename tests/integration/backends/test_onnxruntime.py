"""What NVIDIA's ONNX backend does in release 25.10, and the sandbox's stand-in must do too."""

import re

import numpy as np
import onnx
import pytest
from tritonclient.utils import InferenceServerException

from modelpact.render.pbtxt import NO_MERGING
from tests.integration.sandbox.server import floats, tensor
from tests.servers.triton import counted_statistics

X, Y = tensor("input", "x", "FP32", [2]), tensor("output", "y", "FP32", [2])
BATCHED = "max_batch_size: 8\n"
MERGING = BATCHED + "dynamic_batching {preferred_batch_size: 3 max_queue_delay_microseconds: 20000000}\n"


def graph(signature, body="y = Identity(x)", ir=9):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g {signature} {{ {body} }}')
    model.ir_version = ir
    return model


def load(server, model, config):
    return server.load("onnxruntime", {"model.onnx": model.SerializeToString()}, config)


IDENTITY = graph("(float[N,2] x) => (float[N,2] y)")
CENTRED = graph(
    "(float[N,2] x) => (float[N,2] y)",
    "axes = Constant<value_ints=[0]>() mean = ReduceMean(x, axes) y = Sub(x, mean)",
)


def test_merged_requests_run_as_one_batch_and_the_statistics_show_it(server):
    model = load(server, CENTRED, MERGING + X + Y)

    one, two = server.submit(model, x=floats([0, 0])), server.submit(model, x=floats([3, 3], [6, 6]))

    assert one.result(30)["y"].tolist() == [[-3, -3]]
    assert two.result(30)["y"].tolist() == [[0, 0], [3, 3]]
    stats = counted_statistics(server.client, model)
    assert (stats.inference_stats.success.count, stats.inference_count, stats.execution_count) == (2, 3, 1)
    assert [size.batch_size for size in stats.batch_stats] == [3]


def test_extra_rows_are_dropped_without_an_error(server):
    doubled = graph("(float[N,2] x) => (float[M,2] y)", "minus = Neg(x) y = Concat<axis=0>(x, minus)")
    model = load(server, doubled, BATCHED + X + Y)

    assert server.infer(model, x=floats([1, 2]))["y"].tolist() == [[1, 2]]


def test_too_few_rows_fail_the_request(server):
    first = graph(
        "(float[N,2] x) => (float[M,2] y)",
        "start = Constant<value_ints=[0]>() end = Constant<value_ints=[1]>() y = Slice(x, start, end)",
    )
    model = load(server, first, BATCHED + X + Y)

    with pytest.raises(InferenceServerException) as raised:
        server.infer(model, x=np.zeros((8, 2), np.float32))

    assert raised.value.status() == "StatusCode.UNIMPLEMENTED"
    assert raised.value.message().endswith(
        "failed to split the output tensor 'y' in responses: "
        "expected batch size of at least 8 in model output, got 1"
    )


REFUSALS = {
    "configuration expects datatype TYPE_INT32 for input 'x', model provides TYPE_FP32": (
        IDENTITY,
        BATCHED + tensor("input", "x", "INT32", [2]) + Y,
    ),
    "the model expects 2 dimensions (shape [-1,2]) but the model configuration specifies 2 dimensions "
    "(shape [3,2])": (IDENTITY, tensor("input", "x", "FP32", [3, 2]) + tensor("output", "y", "FP32", [3, 2])),
    "making complete shape [-1,-1])": (IDENTITY, BATCHED + tensor("input", "x", "FP32", [-1]) + Y),
    "the first dimension must be -1; but shape expected by the model is [2,2]": (
        graph("(float[2,2] x) => (float[2,2] y)"),
        BATCHED + X + Y,
    ),
    "unexpected inference output 'z', allowed outputs are: y": (
        IDENTITY,
        BATCHED + X + tensor("output", "z", "FP32", [2]),
    ),
    "configuration expects 2 inputs, model provides 1": (
        IDENTITY,
        BATCHED + X + tensor("input", "w", "FP32", [2]) + Y,
    ),
    "Unsupported model IR version: 99, max supported IR version: ": (
        graph("(float[N,2] x) => (float[N,2] y)", ir=99),
        BATCHED + X + Y,
    ),
    "Unsupported ONNX Type 'ONNX_TYPE_SEQUENCE' for I/O 'y'": (
        graph("(float[N,2] x) => (seq(float[N,2]) y)", "y = SequenceConstruct(x)"),
        BATCHED + X + Y,
    ),
    "has kind KIND_GPU but no GPUs are available": (
        IDENTITY,
        BATCHED + X + Y + "instance_group {kind: KIND_GPU}",
    ),
    "unsupported datatype TYPE_BF16 for input 'x'": (
        graph("(bfloat16[N,2] x) => (bfloat16[N,2] y)"),
        BATCHED + tensor("input", "x", "BF16", [2]) + tensor("output", "y", "BF16", [2]),
    ),
}


@pytest.mark.parametrize("message", REFUSALS, ids=lambda message: message[:40])
def test_a_load_is_refused_in_the_native_words(server, message):
    with pytest.raises(InferenceServerException, match=re.escape(message)):
        load(server, *REFUSALS[message])


def test_a_config_without_tensors_turns_batching_on(server):
    model = load(server, graph("(float[N] x) => (float[N] y)"), "max_batch_size: 0")

    config = server.client.get_model_config(model).config

    assert config.max_batch_size == 4
    assert config.HasField("dynamic_batching")
    assert server.infer(model, x=floats([1], [2]))["y"].tolist() == [[1], [2]]


def test_a_batcher_that_prefers_one_row_is_kept_and_runs_each_request_alone(server):
    model = load(server, CENTRED, BATCHED + NO_MERGING)
    requests = [
        np.full((rows, 2), value, np.float32) for value, rows in enumerate([1, 1, 3, 2, 1, 8, 4] * 30)
    ]

    answers = [server.submit(model, x=x) for x in requests]

    assert not any(answer.result(60)["y"].any() for answer in answers)
    assert server.client.get_model_config(model).config.dynamic_batching.preferred_batch_size == [1]


def test_scalars_travel_as_one_element_and_initializers_are_optional(server):
    scaled = graph("(float x, float k = {2.0}) => (float y)", "y = Mul(x, k)")
    k = tensor("input", "k", "FP32", [1], "optional: true")
    model = load(server, scaled, tensor("input", "x", "FP32", [1]) + k + tensor("output", "y", "FP32", [1]))

    assert server.infer(model, x=floats(3))["y"].tolist() == [6]
    assert server.infer(model, x=floats(3), k=floats(5))["y"].tolist() == [15]


@pytest.mark.parametrize(
    ("element", "dtype", "array"),
    [
        ("string", "STRING", np.array([["naïve".encode(), b""], [b"a", b"longest"]], object)),
        ("float16", "FP16", np.array([[0.5, -2]], np.float16)),
        ("bool", "BOOL", np.array([[True, False]])),
        ("int64", "INT64", np.array([[2**40, -1]])),
    ],
)
def test_a_dtype_passes_through_unchanged(server, element, dtype, array):
    config = BATCHED + tensor("input", "x", dtype, [2]) + tensor("output", "y", dtype, [2])
    model = load(server, graph(f"({element}[N,2] x) => ({element}[N,2] y)"), config)

    answer = server.infer(model, x=array)["y"]

    assert (answer.dtype, answer.tolist()) == (array.dtype, array.tolist())


def test_a_named_folder_may_hold_the_model_and_its_external_data(server, tmp_path):
    shifted = graph("(float[N,2] x) => (float[N,2] y)", "y = Add(x, w)")
    shifted.graph.initializer.append(onnx.numpy_helper.from_array(floats(10, 20), "w"))
    onnx.save(shifted, tmp_path / "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    files = {f"net/{path.name}": path.read_bytes() for path in tmp_path.iterdir()}

    model = server.load("onnxruntime", files, f'default_model_filename: "net"\n{BATCHED}{X}{Y}')

    assert server.infer(model, x=floats([1, 2]))["y"].tolist() == [[11, 22]]


def test_a_failing_operator_is_reported_as_the_runtime_words_it(server):
    lookup = graph("(int64[N,2] x) => (float[N,2] y) <float[2] table = {1, 2}>", "y = Gather(table, x)")
    model = load(server, lookup, BATCHED + tensor("input", "x", "INT64", [2]) + Y)

    with pytest.raises(InferenceServerException) as raised:
        server.infer(model, x=np.array([[0, 7]]))

    assert raised.value.message().startswith("onnx runtime error 2: Non-zero status code returned")
    assert server.infer(model, x=np.array([[1, 0]]))["y"].tolist() == [[2, 1]]
