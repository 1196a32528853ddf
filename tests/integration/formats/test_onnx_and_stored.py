import numpy as np
import pytest
import tritonclient.grpc as grpcclient

from modelpact.api.deployment import ModelDeployment
from modelpact.artifacts.repository import write_unbatched_copy
from modelpact.render.spec_checks import check_spec
from tests.models import contract, linear_model, node, onnx_model, python_model
from tests.unit.formats.files import write
from tests.unit.formats.test_init import printed, run
from tests.unit.formats.test_onnx import with_sequence_output
from tests.unit.formats.test_stored import LINEAR, TENSORS, linear

FEATURES, SCORES = ("features", "FP32", ["batch", 4]), ("scores", "FP32", ["batch", 3])
BATCHING = {"maxBatchSize": 8, "dynamic": {"maxQueueDelay": "2ms"}}
ONES = np.ones((2, 4), np.float32)
UNKNOWN_IMAGE = {"image": "example.com/triton"}


def test_external_data_labels_and_the_version_are_served(serving, tmp_path):
    labelled = contract([FEATURES], [(*SCORES, {"labels": ["low", "middle", "high"]})])
    path = linear_model(tmp_path / "net.onnx", external_data="net.data")
    name = serving.serve(path, contract=labelled, batching=BATCHING, model={"version": 3})
    features = grpcclient.InferInput("features", ONES.shape, "FP32").set_data_from_numpy(ONES)
    best = grpcclient.InferRequestedOutput("scores", class_count=1)
    answer = serving.client.infer(name, [features], model_version="3", outputs=[best])
    assert answer.as_numpy("scores")[0, 0] == b"26.000000:2:high"


def test_one_value_a_row_travels_as_a_column(serving, tmp_path):
    path = onnx_model(
        tmp_path / "model.onnx", [node("Neg", ["x"], ["z"])], [("x", "INT64", [-1])], [("z", "INT64", [-1])]
    )
    name = serving.serve(path, batching=BATCHING)
    assert serving.infer(name, x=np.array([[1], [2]]))["z"].tolist() == [[-1], [-2]]
    assert write_unbatched_copy(serving.inspection, serving.repository, "column")
    serving.client.load_model("column")
    assert serving.infer("column", x=np.array([[3]]))["z"].tolist() == [[-3]]


def test_scalars_travel_as_one_element(serving, tmp_path):
    path = onnx_model(
        tmp_path / "model.onnx", [node("Neg", ["x"], ["z"])], [("x", "INT64", [])], [("z", "INT64", [])]
    )
    assert serving.infer(serving.serve(path), x=np.array([5]))["z"].tolist() == [-5]


@pytest.mark.parametrize("stated", [["batch", "width"], None])
def test_an_output_size_that_only_the_runtime_infers_loads_all_the_same(serving, tmp_path, stated):
    path = onnx_model(
        tmp_path / "model.onnx", [node("Relu", ["features"], ["z"])], [FEATURES], [("z", "FP32", stated)]
    )
    name = serving.serve(
        path, contract=contract([FEATURES], [("z", "FP32", ["batch", -1])]), batching=BATCHING
    )
    assert serving.infer(name, features=ONES)["z"].shape == (2, 4)


def test_a_model_is_served_without_its_sequence_output(serving, tmp_path):
    declared = contract([FEATURES], [("same", "FP32", ["batch", 4])])
    name = serving.serve(with_sequence_output(tmp_path / "model.onnx"), contract=declared)
    assert serving.infer(name, features=ONES)["same"].tolist() == ONES.tolist()


def test_the_unbatched_twin_shows_the_rows_that_batching_drops(serving, tmp_path):
    nodes = [node("Concat", ["features"] * 3, ["boxes"], axis=0)]
    name = serving.serve(
        onnx_model(tmp_path / "model.onnx", nodes, [FEATURES], [("boxes", "FP32", [-1, 4])]),
        batching=BATCHING,
    )
    assert write_unbatched_copy(serving.inspection, serving.repository, "whole")
    serving.client.load_model("whole")
    assert [len(serving.infer(model, features=ONES)["boxes"]) for model in (name, "whole")] == [2, 6]


def test_a_python_model_imports_its_neighbours(serving, tmp_path):
    write(tmp_path / "settings.py", "SCALE = 3")
    python_model(
        tmp_path / "scorer.py",
        'import settings\nreturn {"scores": inputs["features"][:, :3] * settings.SCALE}',
    )
    name = serving.serve(tmp_path, contract=contract([FEATURES], [SCORES]))
    assert serving.infer(name, features=ONES)["scores"].tolist() == [[3, 3, 3]] * 2


def test_an_ensemble_with_no_version_folder_answers(serving, tmp_path):
    def step(model, source, target, its_output):
        return f"""step {{model_name: "{model}" model_version: -1
            input_map {{key: "features" value: "{source}"}}
            output_map {{key: "{its_output}" value: "{target}"}}}}"""

    steps = step("double", "features", "doubled", "twice") + step("linear", "doubled", "scores", "scores")
    write(
        tmp_path / "pipeline/config.pbtxt",
        f'platform: "ensemble" max_batch_size: 4 {TENSORS} ensemble_scheduling {{{steps}}}',
    )
    linear(tmp_path / "linear")
    python_model(tmp_path / "double/1/model.py", 'return {"twice": inputs["features"] * 2}')
    write(
        tmp_path / "double/config.pbtxt",
        LINEAR.replace("onnxruntime", "python").replace("scores", "twice").replace("3]", "4]"),
    )
    name = serving.serve(tmp_path)
    assert serving.infer(name, features=ONES)["scores"].tolist() == [[36, 44, 52]] * 2
    spec = printed(f"grpc://{serving.triton.grpc}", "--model-name", name)["spec"]
    assert spec["model"]["format"] == "triton"


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("TYPE_FP32", "TYPE_FP16", "DtypeMismatch", "features is FP16, but the model has FP32"),
        ("[3]", "[5]", "ShapeMismatch", "scores is [-1, 5], but the model has [-1, 3]"),
        ("scores", "logits", "OutputMissing", "only scores"),
        ("onnxruntime", "absent", "LoadFailed", "no absent backend"),
        ("max_batch", "instance_group {kind: KIND_GPU} max_batch", "GpuUnavailable", "no GPUs"),
    ],
)
def test_a_stored_config_that_triton_refuses_is_diagnosed(serving, tmp_path, old, new, code, words):
    linear(tmp_path, LINEAR.replace(old, new))
    violation = serving.load_error(tmp_path)
    assert violation.code == code
    assert words in violation.message


@pytest.mark.parametrize(
    ("options", "versions"), [({"ir_version": 12}, ("11", "12")), ({"opset": 24}, ("23", "24"))]
)
def test_the_runtime_refuses_what_the_table_says_it_does(serving, tmp_path, options, versions):
    violation = serving.load_error(linear_model(tmp_path / "model.onnx", **options), triton=UNKNOWN_IMAGE)
    assert (violation.code, violation.expected, violation.observed) == ("RuntimeTooOld", *versions)


def test_an_unknown_operator_and_a_missing_module_are_named(serving, tmp_path):
    nodes = [node("Fancy", ["features"], ["scores"], domain="com.example")]
    path = onnx_model(tmp_path / "a/model.onnx", nodes, [FEATURES], [SCORES], opsets={"com.example": 1})
    assert "operator com.example:Fancy" in serving.load_error(path).message
    path = python_model(tmp_path / "b/model.py", "return {}", "import absent_module")
    assert (
        "imports absent_module" in serving.load_error(path, contract=contract([FEATURES], [SCORES])).message
    )


def test_triton_s_refusals_of_requests_are_diagnosed(serving, tmp_path):
    name = serving.serve(linear_model(tmp_path / "model.onnx"), batching=BATCHING)
    requests = {
        "DtypeMismatch": {"features": ONES.astype(np.float64)},
        "ShapeMismatch": {"features": ONES[:, :3]},
        "RankMismatch": {"features": ONES[:, None]},
        "InputUndeclared": {"other": ONES},
        "BatchLimitMismatch": {"features": np.ones((9, 4), np.float32)},
    }
    assert [serving.request_error(name, **arrays).code for arrays in requests.values()] == list(requests)


def test_init_reads_a_live_endpoint_over_either_protocol(serving, tmp_path):
    name = serving.serve(linear_model(tmp_path / "model.onnx"), batching=BATCHING)
    addresses = f"grpc://{serving.triton.grpc}", serving.triton.http
    over_grpc, over_http = (printed(address, "--model-name", name) for address in addresses)
    assert over_grpc == over_http == printed(f"{serving.triton.http}/v2/models/{name}/infer")
    assert set(over_grpc["spec"]["model"]) == {"uri", "format"}
    spec = ModelDeployment.model_validate(over_grpc).spec
    assert (spec.contract, spec.batching.max_batch_size) == (serving.inspection.interface.contract, 8)
    assert check_spec(spec).check.result == "Passed"
    assert run(addresses[0], "--model-name", "absent").exit_code == 3


@pytest.mark.parametrize("source", ["\nclass TritonPythonModel\n", "class TritonPythonModel:\npass\n"])
def test_a_syntax_error_that_is_left_to_the_load_is_a_corrupt_artifact(serving, tmp_path, source):
    path = write(tmp_path / "model.py", source)
    violation = serving.load_error(path, contract=contract([FEATURES], [SCORES]), triton=UNKNOWN_IMAGE)
    assert (violation.code, "model.py, line 2" in violation.message) == ("ArtifactCorrupt", True)
