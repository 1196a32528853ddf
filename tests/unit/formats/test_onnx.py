import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

from modelpact.artifacts.inspection import amend_from_load_error
from modelpact.artifacts.repository import write_repository
from tests.models import contract, linear_model, node, onnx_model
from tests.unit.formats.files import field, found, inspect, refusal, varint, write

FEATURES, SCORES = ("features", "FP32", ["batch", 4]), ("scores", "FP32", ["batch", 3])
LINEAR = contract([FEATURES], [SCORES])
BATCHING = {"maxBatchSize": 8}


def image(tag):
    return {"image": f"nvcr.io/nvidia/tritonserver:{tag}"}


def results(inspection):
    return {finding.check.name: finding.check.result for finding in inspection.findings}


def test_a_matching_contract_passes_and_is_what_is_served(tmp_path):
    inspection = inspect(linear_model(tmp_path / "model.onnx"), contract=LINEAR, batching=BATCHING)
    assert results(inspection) == {"Artifact": "Passed", "Signature": "Passed"}
    assert inspection.served == inspection.interface


def test_with_no_contract_one_is_read_from_the_file_and_nothing_is_compared(tmp_path):
    inspection = inspect(linear_model(tmp_path / "model.onnx"))
    assert results(inspection)["Signature"] == "Skipped"
    assert [(tensor.name, tensor.shape) for tensor in inspection.interface.inputs] == [
        ("features", ["batch", 4])
    ]
    assert inspection.configs["model"].max_batch_size == 0


def test_a_conflict_is_reported_and_the_model_is_served_as_it_is(tmp_path):
    wrong = contract([("features", "FP64", ["batch", 4])], [SCORES])
    inspection = inspect(linear_model(tmp_path / "model.onnx"), contract=wrong)
    assert found(inspection) == [("DtypeMismatch", "features")]
    assert (inspection.interface.inputs[0].dtype, inspection.served.inputs[0].dtype) == ("FP64", "FP32")


@pytest.mark.parametrize("declared", [LINEAR, None])
def test_a_fixed_first_axis_under_batching_is_reported_and_served_unbatched(tmp_path, declared):
    inspection = inspect(linear_model(tmp_path / "model.onnx", rows=2), contract=declared, batching=BATCHING)
    assert found(inspection) == [("BatchAxisFixed", "features"), ("BatchAxisFixed", "scores")]
    config = inspection.configs["model"]
    assert (config.max_batch_size, config.input[0].dims) == (0, [2, 4])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1234\n",
            "LFS pointer, not the 1,234",
        ),
        (b"\n<!DOCTYPE html><html>", "HTML page"),
        (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "error message"),
        (b"plain words", "model.onnx"),
    ],
)
def test_what_a_failed_download_leaves_is_named(tmp_path, content, words):
    violation = refusal(write(tmp_path / "model.onnx", content))
    assert violation.code == "ArtifactCorrupt"
    assert words in violation.message


def test_a_file_cut_at_any_byte_is_corrupt(tmp_path):
    whole = linear_model(tmp_path / "model.onnx").read_bytes()
    codes = {refusal(write(tmp_path / "model.onnx", whole[:size])).code for size in range(len(whole))}
    assert codes == {"ArtifactCorrupt"}


@pytest.mark.parametrize(
    ("newest", "too_new"),
    [
        ({"ir_version": 11}, {"ir_version": 12}),
        ({"opset": 23}, {"opset": 24}),
        ({"opsets": {"ai.onnx.ml": 5}}, {"opsets": {"ai.onnx.ml": 6}}),
        ({"opsets": {"com.example": 99}}, {"opsets": {"com.microsoft": 2}}),
    ],
)
def test_each_version_is_held_to_the_image_s_runtime(tmp_path, newest, too_new):
    assert not found(inspect(linear_model(tmp_path / "a.onnx", **newest), triton=image("25.10-py3")))
    violation = refusal(linear_model(tmp_path / "b.onnx", **too_new), triton=image("25.10-py3"))
    assert violation.code == "RuntimeTooOld"
    assert "ONNX Runtime 1.23" in violation.message


def test_the_fix_names_the_first_release_that_reads_the_file(tmp_path):
    violation = refusal(linear_model(tmp_path / "model.onnx", opset=22), triton=image("24.08-py3"))
    assert "Triton 25.03 or later" in violation.fix


@pytest.mark.parametrize("target", [{"image": "example.com/triton:24.01-py3"}, image("99.01-py3")])
def test_an_unknown_image_is_refused_only_what_no_runtime_reads(tmp_path, target):
    assert not found(inspect(linear_model(tmp_path / "a.onnx", ir_version=15, opset=30), triton=target))
    assert refusal(linear_model(tmp_path / "b.onnx", ir_version=99), triton=target).code == "RuntimeTooOld"


def test_external_data_is_staged_beside_the_model(tmp_path):
    inspection = inspect(linear_model(tmp_path / "files/net.onnx", external_data="net.data"))
    assert set(inspection.files) == {"model/1/model.onnx", "model/1/net.data"}


@pytest.mark.parametrize(
    ("keep", "words"), [(None, "which is missing"), (47, "47 bytes, and net.onnx needs 48")]
)
def test_external_data_that_is_missing_or_short_is_corrupt(tmp_path, keep, words):
    path = linear_model(tmp_path / "net.onnx", external_data="net.data")
    data = (tmp_path / "net.data").read_bytes()
    (tmp_path / "net.data").unlink()
    if keep:
        write(tmp_path / "net.data", data[:keep])
    violation = refusal(path)
    assert violation.code == "ArtifactCorrupt"
    assert words in violation.message


def external(location):
    tensor = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[4], data_location=1)
    tensor.external_data.add(key="location", value=location)
    return tensor


@pytest.mark.parametrize("location", ["../outside.data", "a/../../outside.data", "{folder}/outside.data"])
def test_external_data_outside_the_folder_is_refused_though_it_exists(tmp_path, location):
    write(tmp_path / "outside.data", bytes(16))
    constant = node("Constant", [], ["w"], value=external(location.format(folder=tmp_path)))
    path = onnx_model(tmp_path / "files/model.onnx", [constant], [FEATURES], [SCORES])
    assert "not another file in its folder" in refusal(path).message


def test_external_data_is_found_inside_a_subgraph(tmp_path):
    branch = helper.make_graph([], "branch", [], [], [external("inner.data")])
    nodes = [node("If", ["features"], ["scores"], then_branch=branch, else_branch=branch)]
    path = onnx_model(tmp_path / "model.onnx", nodes, [FEATURES], [SCORES])
    assert "inner.data, which is missing" in refusal(path).message


def test_gigabytes_of_weights_are_inspected_in_little_memory(tmp_path):
    model, size = onnx.load(linear_model(tmp_path / "model.onnx")), 6 * 2**30
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    tensor = field(8, "huge") + varint(9 << 3 | 2) + varint(size)
    initializer = varint(5 << 3 | 2) + varint(len(tensor) + size) + tensor
    with (tmp_path / "model.onnx").open("wb") as file:
        file.write(model.SerializeToString() + varint(7 << 3 | 2))
        file.write(varint(len(initializer) + size + len(graph)) + initializer)
        file.seek(size, 1)
        file.write(graph)
    script = """
import pathlib, sys, tracemalloc
from tests.unit.formats.files import inspect
inspect(pathlib.Path(sys.argv[2]))
tracemalloc.start()
print(inspect(pathlib.Path(sys.argv[1])).interface.outputs[0].name, tracemalloc.get_traced_memory()[1])
"""
    small = linear_model(tmp_path / "small/model.onnx")
    name, peak = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "model.onnx", small]
    ).split()
    assert name == b"scores"
    assert int(peak) < 2**20


def with_weights_as_inputs(path):
    weights = ("weights", "FP32", [4, 3])
    nodes = [node("MatMul", ["features", "weights"], ["scores"])]
    return onnx_model(
        path, nodes, [FEATURES, weights], [SCORES], {"weights": np.ones((4, 3), np.float32)}
    ), weights


def test_weights_listed_as_inputs_are_not_asked_of_clients(tmp_path):
    path, _ = with_weights_as_inputs(tmp_path / "model.onnx")
    assert [tensor.name for tensor in inspect(path).interface.inputs] == ["features"]
    assert not found(inspect(path, contract=LINEAR))


def test_a_weight_that_the_contract_lists_is_an_optional_input(tmp_path):
    path, weights = with_weights_as_inputs(tmp_path / "model.onnx")
    inspection = inspect(path, contract=contract([FEATURES, weights], [SCORES]))
    assert not found(inspection)
    assert [tensor.optional for tensor in inspection.configs["model"].input] == [False, True]


def with_sequence_output(path):
    nodes = [node("Identity", ["features"], ["same"]), node("SequenceConstruct", ["features"], ["rows"])]
    rows = helper.make_tensor_sequence_value_info("rows", onnx.TensorProto.FLOAT, None)
    return onnx_model(path, nodes, [FEATURES], [("same", "FP32", ["batch", 4]), rows])


@pytest.mark.parametrize("declared", [None, contract([FEATURES], [("rows", "FP32", [-1])])])
def test_a_sequence_that_would_be_served_is_unsupported(tmp_path, declared):
    violation = refusal(with_sequence_output(tmp_path / "model.onnx"), contract=declared)
    assert (violation.code, violation.tensor, violation.observed) == (
        "UnsupportedTensor",
        "rows",
        "a sequence",
    )


def test_a_sequence_that_the_contract_does_without_is_left_out_of_the_staged_copy(tmp_path):
    path = with_sequence_output(tmp_path / "files/model.onnx")
    inspection = inspect(path, contract=contract([FEATURES], [("same", "FP32", ["batch", 4])]))
    write_repository(inspection, tmp_path / "repository")
    assert not found(inspection)
    assert [tensor.name for tensor in onnx.load(tmp_path / "repository/model/1/model.onnx").graph.output] == [
        "same"
    ]
    assert len(onnx.load(path).graph.output) == 2


def test_a_reshape_in_the_extra_config_is_not_a_mismatch(tmp_path):
    square = contract([("features", "FP32", ["batch", 2, 2])], [SCORES])
    model = {"config": 'input {name: "features" reshape {shape: [4]}}'}
    inspection = inspect(
        linear_model(tmp_path / "model.onnx"), model=model, contract=square, batching=BATCHING
    )
    entry = inspection.configs["model"].input[0]
    assert (found(inspection), entry.dims, entry.reshape.shape) == ([], [2, 2], [4])


def test_inputs_that_the_sequence_batcher_feeds_are_not_asked_of_clients(tmp_path):
    nodes = [node("Add", ["features", "START"], ["scores"])]
    path = onnx_model(tmp_path / "model.onnx", nodes, [FEATURES, ("START", "FP32", [-1, 1])], [SCORES])
    config = 'sequence_batching {control_input {name: "START" control {fp32_false_true: [0, 1]}}}'
    assert not found(inspect(path, model={"config": config}, contract=LINEAR, batching=BATCHING))


def test_a_size_that_only_the_runtime_knows_is_taken_from_the_load_error_once(tmp_path):
    path = onnx_model(tmp_path / "model.onnx", [], [FEATURES], [("scores", "FP32", ["batch", "classes"])])
    error = "model 'model', tensor 'scores': the model expects 2 dimensions (shape [-1,3]) but the model"
    amended = amend_from_load_error(inspect(path), error)
    assert amended.configs["model"].output[0].dims == [-1, 3]
    assert amend_from_load_error(amended, error) is None
    assert amend_from_load_error(amended, "out of memory") is None
