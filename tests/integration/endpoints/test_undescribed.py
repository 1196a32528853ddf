import pytest

from tests import models
from tests.servers.legacy import PROGRAMS, onnxruntime_server, paddle_serving, why_not_enclosed

FEATURES, BIAS = ("features", "FP32", ["batch", 4]), ("bias", "FP32", [4])
SCORES = ("scores", "FP32", ["batch", 4])


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    nodes = [models.node("Add", ["features", "bias"], ["scores"])]
    model = models.onnx_model(
        tmp_path_factory.mktemp("onnx") / "model.onnx", nodes, [FEATURES, BIAS], [SCORES], opset=13
    )
    with onnxruntime_server(model, "adder") as url:
        yield url


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    if why := why_not_enclosed():
        pytest.skip(why)
    with paddle_serving(tmp_path_factory.mktemp("paddle"), PROGRAMS / "paddle_pipeline.py") as url:
        yield url


def by_inference(verify, url, protocol, name, inputs, outputs, **fields):
    contract = models.contract(inputs, outputs, **fields.pop("terms", {}))
    options = ("--protocol", protocol, "--model-name", name)
    return verify(url, *options, kind="ModelDeployment", contract=contract, **fields)


def test_onnx_runtime_server_answers_alike_as_protobuf_and_as_json(verify, predict):
    terms = {"encodings": ["HttpJson", "HttpBinary"]}

    result = by_inference(
        verify, predict, "OnnxRuntimeServer", "adder", [FEATURES, BIAS], [SCORES], terms=terms
    )

    assert (result.exit, result.codes) == (0, [])
    assert (result.results["Metadata"], result.results["Encodings"]) == ("Skipped", "Passed")


@pytest.mark.parametrize(
    ("name", "inputs", "output", "code", "tensor"),
    [
        ("adder", [FEATURES, ("offset", "FP32", [4])], SCORES, "InputMissing", "offset"),
        ("adder", [FEATURES], SCORES, "InputUndeclared", "bias"),
        ("adder", [FEATURES, ("bias", "INT64", [4])], SCORES, "DtypeMismatch", None),
        ("adder", [FEATURES, ("bias", "FP32", [5])], SCORES, "ShapeMismatch", "bias"),
        ("adder", [FEATURES, BIAS], ("output", *SCORES[1:]), "OutputMissing", "output"),
        ("adder", [FEATURES, BIAS], ("scores", "FP16", ["batch", 4]), "DtypeMismatch", "scores"),
        ("other", [FEATURES, BIAS], SCORES, None, None),
    ],
)
def test_inference_finds_what_metadata_would_have(verify, predict, name, inputs, output, code, tensor):
    result = by_inference(verify, predict, "OnnxRuntimeServer", name, inputs, [output])

    assert result.exit == (1 if code else 3)
    assert [(found["code"], found.get("tensor")) for found in result.violations] == [(code, tensor)][
        : bool(code)
    ]


def test_paddle_serving_takes_tensors_and_its_numpy_reprs_are_read_back(verify, pipeline):
    outputs = [SCORES, ("best", "INT64", ["batch"]), ("none", "INT32", [-1, 4])]
    known = {
        "name": "known",
        "inputs": [{"name": "features", "data": [[1, 2.5, -3, 1e-9]]}],
        "outputs": [{"name": "scores", "data": [[2, 5, -6, 2e-9]]}, {"name": "best", "data": [1]}],
    }

    def run(outputs, **fields):
        return by_inference(verify, pipeline, "PaddleServing", "pipe", [FEATURES], outputs, **fields)

    healthy = run(outputs, verification={"samples": [known]})
    assert (healthy.exit, healthy.codes, healthy.results["Samples"]) == (0, [], "Passed")
    assert run([("scores", "FP64", ["batch", 4])]).codes == ["DtypeMismatch"]


def test_paddle_serving_takes_text_and_a_failure_in_the_body_is_a_failure(verify, pipeline):
    def run(name, key):
        outputs = [("length", "INT32", [1]), ("label", "BYTES", [1])]
        return by_inference(verify, pipeline, "PaddleServing", name, [(key, "BYTES", [1])], outputs)

    healthy, failing = run("pipe", "sentence"), run("pipe", "text")

    assert (healthy.exit, healthy.results["Text"]) == (0, "Passed")
    assert failing.codes == ["InferenceFailed"]
    assert failing.violations[0]["observed"] == "sentence (err_no 10000)"
    assert "does not serve other" in run("other", "sentence").text
