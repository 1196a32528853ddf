"""Which model and which version folder is served, and under which number."""

import shutil
from pathlib import Path

import pytest

from modelpact.render.pbtxt import parse_config
from modelpact.storage import fetching
from tests.command import modelpact
from tests.models import contract, python_model
from tests.unit.formats import files
from tests.unit.formats.files import inspect, refusal, write
from tests.unit.formats.stores import CONFIG, served, store, times

DECLARED = contract([("x", "FP32", [-1, 2])], [("y", "FP32", [-1, 2])])
THREE = "1/model.onnx 2/model.onnx 10/model.onnx"
BUILDERS = {
    "model.onnx": lambda path: times(path, 2),
    "model.pt": files.torchscript,
    "model.py": lambda path: python_model(path, "return {}"),
    "model.plan": lambda path: write(path, b"ftrt\0\0\0\0"),
    "model.xml": files.openvino,
    "model.pdmodel": files.paddle_protobuf,
    "saved_model.pb": lambda path: files.saved_model(path.parent),
    "model.savedmodel/saved_model.pb": lambda path: files.saved_model(path.parent),
}


@pytest.mark.parametrize("name", BUILDERS)
def test_in_every_format_a_version_is_its_own_folder_or_is_refused(tmp_path, name):
    for version in (1, 2):
        BUILDERS[name](tmp_path / str(version) / name)
    spec = {"contract": DECLARED, "triton": {"gpu": {}}}
    for model, expected in (({"version": 1}, 1), ({"version": 2}, 2), ({}, 2)):
        number, sources = served(inspect(tmp_path, model=model, **spec), tmp_path)
        assert number == expected
        assert f"{expected}/{name}" in sources.split()
    violation = refusal(tmp_path, model={"version": 7}, **spec)
    assert (violation.code, violation.field) == ("ArtifactLayout", "spec.model.version")
    assert "folders are 1, 2" in violation.message


@pytest.mark.parametrize(
    ("names", "model", "expected"),
    [
        (f"config.pbtxt {THREE}", {"version": 1}, (1, "1/model.onnx")),
        (f"config.pbtxt {THREE}", {}, (10, "10/model.onnx")),
        (f"config.pbtxt {THREE}", {"format": "onnx", "version": 1}, (1, "1/model.onnx")),
        (THREE, {"format": "triton"}, (10, "10/model.onnx")),
        (THREE, {"config": "version_policy {specific {versions: [1, 2]}}"}, (2, "2/model.onnx")),
        # Folders that hold only one other.
        ("3/model.onnx", {}, (3, "3/model.onnx")),
        ("3/model.onnx", {"format": "triton"}, (3, "3/model.onnx")),
        ("repository/net/3/model.onnx", {}, (3, "repository/net/3/model.onnx")),
        ("3/config.pbtxt 3/model.onnx", {}, (3, "3/model.onnx")),
        ("2024/config.pbtxt 2024/1/model.onnx", {}, (1, "2024/1/model.onnx")),
        ("1/config.pbtxt 1/model.onnx 2/config.pbtxt 2/model.onnx", {"version": 1}, (1, "1/model.onnx")),
        ("1/model.onnx 2/export/model.onnx", {}, (2, "2/export/model.onnx")),
        ("1/model.onnx 2/net.onnx", {"config": 'default_model_filename: "model.onnx"'}, (2, "2/net.onnx")),
        ("model.onnx 2/model.onnx", {"version": 2}, (2, "2/model.onnx")),
        # With no version folders, the number is only a label.
        ("model.onnx", {}, (1, "model.onnx")),
        ("model.onnx", {"version": 3}, (3, "model.onnx")),
        ("model.onnx", {"config": "version_policy {specific {versions: 3}}"}, (3, "model.onnx")),
        ("config.pbtxt model.onnx", {"version": 3}, (3, "model.onnx")),
        ("model.onnx checkpoints/500/model.onnx", {"version": 3}, (3, "model.onnx")),
        ("model.onnx 7/notes.txt", {"version": 3}, (3, "model.onnx")),
    ],
)
def test_a_version_is_served_under_its_own_number(tmp_path, names, model, expected):
    assert served(inspect(store(tmp_path, names), model=model), tmp_path) == expected


@pytest.mark.parametrize(
    ("names", "model", "words"),
    [
        (f"config.pbtxt {THREE}", {"version": 3}, "folders are 1, 2, 10"),
        ("3/model.onnx", {"version": 1}, "only version folder is 3"),
        ("net/3/model.onnx", {"version": 2}, "only version folder is 3"),
        ("net/config.pbtxt net/3/model.onnx", {"version": 1}, "only version folder is 3"),
        ("model.onnx 2/model.onnx", {"version": 7}, "only version folder is 2"),
        ("model.onnx 1/model.onnx", {}, "version 1, which is 1/model.onnx"),
        ("1/model.onnx 2/notes.txt", {}, "passed over: 1/model.onnx"),
        ("1/model.onnx v2/model.onnx 02/model.onnx", {"version": 2}, "passed over: 02/, v2/"),
        (THREE, {"config": "version_policy {specific {versions: 5}}"}, "serves version 5"),
    ],
)
def test_no_other_folder_stands_in_for_a_version(tmp_path, names, model, words):
    violation = refusal(store(tmp_path, names), model=model)
    assert violation.code == "ArtifactLayout"
    assert words in violation.message


def test_a_copy_of_version_1_beside_it_is_no_other_model(tmp_path):
    times(tmp_path / "model.onnx", 2)
    times(tmp_path / "1/model.onnx", 2)
    assert served(inspect(tmp_path), tmp_path) == (1, "model.onnx")


def test_an_empty_folder_is_no_version_since_a_bucket_would_not_have_it(tmp_path):
    store(tmp_path, "config.pbtxt 1/model.onnx")
    (tmp_path / "2").mkdir()
    assert served(inspect(tmp_path), tmp_path) == (1, "1/model.onnx")


def test_the_name_of_the_folder_at_the_address_is_no_version(tmp_path):
    root = store(tmp_path / "3", "model.onnx")
    assert served(inspect(root), root) == (1, "model.onnx")


def test_tensorflow_s_versions_may_have_leading_zeros_or_be_timestamps(tmp_path):
    for version in ("0001", "0002", "1700000000000"):
        files.saved_model(tmp_path / version)
    assert served(inspect(tmp_path), tmp_path)[0] == 1700000000000
    number, sources = served(inspect(tmp_path, model={"version": 2}), tmp_path)
    assert (number, sources.split()[0]) == (2, "0002/saved_model.pb")


@pytest.mark.parametrize(
    ("policy", "model", "number", "unserved"),
    [
        ("all {}", {}, 10, "1, 2"),
        ("all {}", {"version": 1}, 1, None),
        ("latest {num_versions: 2}", {}, 10, "2"),
        ("latest {num_versions: 1}", {}, 10, None),
        ("specific {versions: [1, 2]}", {}, 2, "1"),
        ("specific {versions: [2, 7]}", {}, 2, None),
        ("specific {versions: 1}", {}, 1, None),
        ("specific {versions: 2}", {"version": 1}, 1, None),
    ],
)
def test_of_a_stored_policy_one_version_is_served_and_the_others_are_named(
    tmp_path, policy, model, number, unserved
):
    inspection = inspect(store(tmp_path, f"config.pbtxt {THREE}", policy), model=model)
    assert served(inspection, tmp_path) == (number, f"{number}/model.onnx")
    assert list(inspection.configs["model"].version_policy.specific.versions) in ([], [number])
    warnings = [(v.severity, v.message.rpartition("version ")[2]) for v in inspection.findings[0].violations]
    assert warnings == ([("Warning", unserved)] if unserved else [])


def test_an_ensemble_s_members_keep_their_versions_whatever_the_entry_s_is(tmp_path):
    store(tmp_path, "scale/config.pbtxt scale/1/model.onnx scale/2/model.onnx pipeline/4/.keep", "all {}")
    steps = 'ensemble_scheduling {step {model_name: "scale" model_version: 1}}'
    write(
        tmp_path / "pipeline/config.pbtxt",
        CONFIG.replace('backend: "onnxruntime"', 'platform: "ensemble"') + steps,
    )
    inspection = inspect(tmp_path, name="pipeline")
    assert set(inspection.files) == {"pipeline/4/.keep", "scale/1/model.onnx", "scale/2/model.onnx"}
    assert inspection.files["scale/1/model.onnx"] == tmp_path / "scale/1/model.onnx"
    assert (
        inspection.configs["scale"].version_policy == parse_config("version_policy {all {}}").version_policy
    )


@pytest.mark.parametrize("spec", [{"name": "scale"}, {"model": {"name": "scale"}}])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("scale/1/model.onnx other/3/model.onnx", (1, "scale/1/model.onnx")),
        ("scale/2/export/model.onnx other/3/model.onnx", (2, "scale/2/export/model.onnx")),
        ("scale/1/model.onnx other/model.onnx", (1, "scale/1/model.onnx")),
        ("scale/2/model.onnx model.onnx", (2, "scale/2/model.onnx")),
        ("scale/net.onnx other/model.onnx", (1, "scale/net.onnx")),
        ("scale/model.onnx other/config.pbtxt other/3/model.onnx", (1, "scale/model.onnx")),
        ("scale/2/model.onnx other/config.pbtxt other/3/model.onnx", (2, "scale/2/model.onnx")),
        (
            "team/scale/config.pbtxt team/scale/1/model.onnx other/config.pbtxt other/3/model.onnx",
            (1, "team/scale/1/model.onnx"),
        ),
        ("1/scale/model.onnx 2/scale/model.onnx 2/other/model.onnx", (2, "2/scale/model.onnx")),
        # A folder of that name that is no model, or is part of one.
        ("scale/0/notes.txt onnx/model.onnx", (1, "onnx/model.onnx")),
        ("scale/model.onnx model.onnx", (1, "model.onnx")),
        # The only model may be served under any name.
        ("other/3/model.onnx", (3, "other/3/model.onnx")),
    ],
)
def test_the_model_that_is_named_is_served(tmp_path, spec, names, expected):
    assert served(inspect(store(tmp_path, names), **spec), tmp_path) == expected


@pytest.mark.parametrize("format", ["onnx", "triton"])
def test_the_named_model_is_served_with_the_format_stated(tmp_path, format):
    store(tmp_path, "scale/1/model.onnx other/3/model.onnx")
    inspection = inspect(tmp_path, model={"name": "scale", "format": format})
    assert served(inspection, tmp_path) == (1, "scale/1/model.onnx")


@pytest.mark.parametrize("format", [None, "onnx", "triton"])
def test_of_several_models_none_is_served_under_another_name(tmp_path, format):
    store(tmp_path, "scale/1/model.onnx other/3/model.onnx")
    violation = refusal(tmp_path, model={"name": "third", "format": format})
    assert "other, scale" in violation.message
    assert "spec.model.name" in violation.fix


@pytest.mark.parametrize("name", ["1/notes.txt", "model.safetensors"])
def test_a_neighbour_does_not_stand_in_for_a_named_model_that_cannot_be_read(tmp_path, name):
    store(tmp_path, f"scale/{name} other/3/model.onnx")
    assert name.rpartition("/")[2] in refusal(tmp_path, name="scale").message


def test_a_python_model_keeps_the_folders_that_it_loads(tmp_path):
    python_model(store(tmp_path, "scale/1/model.onnx 1/model.onnx") / "model.py", "return {}")
    inspection = inspect(tmp_path, name="scale", model={"version": 5}, contract=DECLARED)
    assert inspection.files["scale/5/model.py"] == tmp_path / "model.py"


def test_the_file_that_the_config_names_is_served_or_none_is(tmp_path):
    store(tmp_path, "model.onnx large.onnx small/model.onnx")
    named = inspect(tmp_path, model={"config": 'default_model_filename: "small/model.onnx"'})
    assert served(named, tmp_path) == (1, "small/model.onnx")
    assert "2 models" in refusal(tmp_path, model={"config": 'default_model_filename: "larg.onnx"'}).message


def test_an_archive_s_lone_version_folder_keeps_its_number(tmp_path):
    archive = shutil.make_archive(tmp_path / "net", "gztar", store(tmp_path / "files", "3/model.onnx"), "3")
    root = fetching.read_local(Path(archive), tmp_path / "scratch").root
    assert served(inspect(root), root) == (3, "3/model.onnx")


def test_diff_compares_the_versions_that_the_files_give(tmp_path):
    resource = write(tmp_path / "net.yaml", modelpact("init", store(tmp_path / "old", "1/model.onnx")).stdout)
    store(tmp_path / "new", "1/model.onnx 2/model.onnx")
    assert modelpact("diff", resource, resource).returncode == 0
    result = modelpact(
        "diff", resource, resource, "--old-model", tmp_path / "old", "--new-model", tmp_path / "new"
    )
    assert result.returncode == 1
    assert "from 1 to 2" in result.stdout
