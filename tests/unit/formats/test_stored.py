"""Format triton: model folders and repositories that bring their own configs."""

import pytest

from modelpact.agentapi.record import VersionRule
from modelpact.artifacts.inspection import inspect_model
from modelpact.artifacts.repository import write_repository, write_unbatched_copy
from modelpact.render.pbtxt import parse_config
from tests.models import contract, linear_model, python_model, resource
from tests.unit.formats.files import found, inspect, refusal, write

TENSORS = """
input {name: "features" data_type: TYPE_FP32 dims: [4]}
output {name: "scores" data_type: TYPE_FP32 dims: [3]}
"""
LINEAR = f'backend: "onnxruntime" max_batch_size: 4 {TENSORS}'


def linear(folder, config=LINEAR, version=1):
    linear_model(folder / str(version) / "model.onnx")
    write(folder / "config.pbtxt", config)


def ensemble(folder, *members):
    steps = " ".join(f'step {{model_name: "{member}" model_version: -1}}' for member in members)
    write(
        folder / "config.pbtxt",
        f'platform: "ensemble" max_batch_size: 4 {TENSORS} ensemble_scheduling {{{steps}}}',
    )


def test_a_model_folder_keeps_its_config_but_takes_the_resource_s_name(tmp_path):
    settings = f"{LINEAR} dynamic_batching {{}} instance_group {{kind: KIND_GPU}}"
    linear(tmp_path, f'name: "old" version_policy {{specific {{versions: 5}}}} {settings}', version=5)
    linear_model(tmp_path / "6/model.onnx")
    write(tmp_path / "labels.txt", "a")
    inspection = inspect(tmp_path)
    assert inspection.format == "triton"
    assert inspection.configs == {
        "model": parse_config(f'name: "model" version_policy {{specific {{versions: 5}}}} {settings}')
    }
    assert inspection.files == {
        "model/5/model.onnx": tmp_path / "5/model.onnx",
        "model/labels.txt": tmp_path / "labels.txt",
    }
    assert (inspection.interface.max_batch, inspection.interface.inputs[0].shape) == (4, ["batch", 4])


def test_the_resource_s_batching_is_the_promise_and_does_not_rewrite_the_config(tmp_path):
    linear(tmp_path)
    inspection = inspect(tmp_path, batching={"maxBatchSize": 16})
    assert (inspection.interface.max_batch, inspection.configs["model"].max_batch_size) == (16, 4)


def test_a_contract_is_held_to_the_stored_config(tmp_path):
    linear(tmp_path)
    declared = contract([("features", "FP16", ["batch", 4])], [("scores", "FP32", ["batch", 3])])
    assert found(inspect(tmp_path, contract=declared)) == [("DtypeMismatch", "features")]


def test_a_config_beside_the_model_file_is_honoured(tmp_path):
    linear_model(tmp_path / "net.onnx")
    write(tmp_path / "config.pbtxt", LINEAR)
    inspection = inspect(tmp_path)
    assert (inspection.format, inspection.files["model/1/model.onnx"]) == ("triton", tmp_path / "net.onnx")
    assert inspect(tmp_path, model={"format": "onnx"}).configs["model"].max_batch_size == 0


@pytest.mark.parametrize("config", ["", 'backend: "onnxruntime"'])
def test_an_incomplete_config_leaves_the_terms_to_the_load(tmp_path, config):
    linear(tmp_path, config)
    assert inspect(tmp_path).interface is None


def test_a_backend_of_any_name_is_served_from_the_resource_alone(tmp_path):
    write(tmp_path / "forest.json", "{}")
    declared = contract([("features", "FP32", [-1, 4])], [("scores", "FP32", [-1, 3])])
    inspection = inspect(tmp_path, model={"format": "triton", "config": 'backend: "fil"'}, contract=declared)
    assert (inspection.configs["model"].backend, inspection.configs["model"].input[0].dims) == (
        "fil",
        [-1, 4],
    )
    assert set(inspection.files) == {"model/1/forest.json"}


def test_an_ensemble_brings_its_members_and_nothing_else(tmp_path):
    source, repository = tmp_path / "files", tmp_path / "repository"
    ensemble(source / "pipeline", "inner")
    ensemble(source / "inner", "linear")
    linear(source / "linear")
    write(source / "unused/config.pbtxt", "not a config")
    inspection = inspect(source, model={"name": "pipeline"})
    write_repository(inspection, repository)
    assert list(inspection.configs) == ["pipeline", "inner", "linear"]
    assert all((repository / name / "1").is_dir() for name in inspection.configs)
    assert not write_unbatched_copy(inspection, repository, "twin")


def test_the_entry_is_the_one_model_that_no_other_uses_unless_another_is_named(tmp_path):
    ensemble(tmp_path / "pipeline", "linear")
    linear(tmp_path / "linear")
    assert list(inspect(tmp_path, name="served").configs) == ["served", "linear"]
    assert (
        "holds linear, pipeline, but no model called other"
        in refusal(tmp_path, model={"name": "other"}).message
    )


def test_a_missing_member_is_named(tmp_path):
    ensemble(tmp_path / "pipeline", "linear", "tokenizer")
    linear(tmp_path / "linear")
    violation = refusal(tmp_path)
    assert violation.code == "ArtifactLayout"
    assert "runs tokenizer" in violation.message


def test_ensembles_that_run_each_other_are_left_for_triton_to_refuse(tmp_path):
    ensemble(tmp_path / "model", "other")
    ensemble(tmp_path / "other", "model")
    assert list(inspect(tmp_path).configs) == ["model", "other"]


def test_a_model_that_a_python_model_calls_comes_along(tmp_path):
    python_model(tmp_path / "caller/1/model.py", 'pb.InferenceRequest(model_name="linear")')
    write(tmp_path / "caller/config.pbtxt", f'backend: "python" {TENSORS}')
    linear(tmp_path / "linear")
    assert list(inspect(tmp_path).configs) == ["model", "linear"]


def test_a_member_s_files_are_inspected_too(tmp_path):
    ensemble(tmp_path / "pipeline", "linear")
    linear(tmp_path / "linear")
    write(tmp_path / "linear/1/model.onnx", "version https://git-lfs.github.com/spec/v1\n")
    assert refusal(tmp_path).message.startswith("in linear, model.onnx is a Git LFS pointer")


def test_a_config_with_no_model_file_or_a_syntax_error_is_refused(tmp_path):
    write(tmp_path / "config.pbtxt", LINEAR)
    assert refusal(tmp_path).code == "ArtifactLayout"
    linear(tmp_path, "\nmax_batch_size: ${size}")
    violation = refusal(tmp_path)
    assert violation.code == "ArtifactCorrupt"
    assert "line 2" in violation.message


@pytest.mark.parametrize(
    "setting", ["sequence_batching {oldest {}}", "model_transaction_policy {decoupled: true}"]
)
def test_sequence_and_decoupled_settings_pass_through(tmp_path, setting):
    linear(tmp_path, f"{LINEAR} {setting}")
    assert inspect(tmp_path).configs["model"] == parse_config(f'name: "model" {LINEAR} {setting}')


def test_a_repository_is_found_beside_other_files_if_it_is_the_only_one(tmp_path):
    write(tmp_path / "README.md", "Our models")
    linear(tmp_path / "models/linear")
    inspection = inspect(tmp_path, model={"name": "ranker"})
    assert (list(inspection.configs), inspection.folder) == (["ranker"], tmp_path)
    linear(tmp_path / "older/linear")
    assert "models, older" in refusal(tmp_path).message


OTHER_ENCODINGS = ["utf-16", "utf-16-be", "utf-32", "cp1252"]


def saved_as(folder, encoding, newline="\n"):
    text = f'# größe\n{LINEAR} parameters {{key: "note" value {{string_value: "café"}}}}\n'
    linear(folder, text.replace("\n", newline).encode(encoding))
    return folder


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_config_in_utf_8_is_read_with_a_byte_order_mark_and_any_line_ending(tmp_path, encoding, newline):
    config = inspect(saved_as(tmp_path, encoding, newline)).configs["model"]
    assert config.parameters["note"].string_value == "café"


@pytest.mark.parametrize("encoding", [*OTHER_ENCODINGS, "utf-16-le"])
@pytest.mark.parametrize("is_ascii", [True, False])
def test_a_config_in_another_encoding_is_refused_with_the_fix(tmp_path, encoding, is_ascii):
    # With no byte order mark, plain letters in UTF-16 are valid UTF-8 and fail only in the parser.
    linear(tmp_path, (LINEAR if is_ascii and encoding != "cp1252" else f"# größe\n{LINEAR}").encode(encoding))
    violation = refusal(tmp_path)
    assert (violation.code, violation.fix.endswith("as UTF-8")) == ("ArtifactCorrupt", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", *OTHER_ENCODINGS])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_revision_of_format_1_still_reads_configs_in_any_encoding(tmp_path, encoding, newline):
    saved_as(tmp_path / "linear", encoding, newline)
    ensemble(tmp_path / "entry", "linear")
    write(path := tmp_path / "entry/config.pbtxt", path.read_text().encode(encoding))
    configs = inspect_model(resource(), tmp_path, VersionRule.FORMAT_1).configs
    assert configs["linear"].parameters["note"].string_value == "café"
