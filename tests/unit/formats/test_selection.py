"""What is stored and not served is named."""

import pytest

from tests.models import contract
from tests.unit.formats.files import inspect, refusal, write
from tests.unit.formats.stores import store

WRONG = contract([("image", "FP32", [-1, 2])], [("y", "FP32", [-1, 2])])
CASES = [
    ("1/model.onnx v2/model.onnx", {}, "1/model.onnx", "v2/model.onnx"),
    ("1/model.onnx 02/model.onnx", {}, "1/model.onnx", "02/model.onnx"),
    ("2/model.onnx 1/model.onnx", {}, "2/model.onnx", "1/model.onnx"),
    ("model.onnx retrained.onnx", {}, "model.onnx", "retrained.onnx"),
    ("model.onnx new/export/model.onnx", {}, "model.onnx", "new/export/model.onnx"),
    ("model.onnx config.pbtxt", {"format": "onnx"}, "model.onnx", "config.pbtxt"),
    ("model.onnx config.pbtxt.txt", {}, "model.onnx", "config.pbtxt.txt"),
    ("1/model.onnx config.pbtxt v2/model.onnx v2/labels.txt", {}, "1/", "v2/"),
    ("1/model.onnx config.pbtxt 1/retrained.onnx", {}, "1/", "1/retrained.onnx"),
    ("1/model.onnx config.pbtxt 1/config.pbtxt", {}, "1/", "1/config.pbtxt"),
    ("1/model.onnx config.pbtxt model.onnx", {}, "1/", "model.onnx"),
    ("model/1/model.onnx other/3/model.onnx", {}, "model/1/model.onnx", "other/3/model.onnx"),
]


@pytest.mark.parametrize(("names", "model", "chosen", "passed_over"), CASES)
def test_the_artifact_check_and_a_mismatch_name_the_choice(tmp_path, names, model, chosen, passed_over):
    artifact, signature = inspect(store(tmp_path, names), model=model, contract=WRONG).findings
    assert chosen in artifact.check.message
    assert artifact.check.message.endswith(f"passed over: {passed_over}")
    assert signature.violations[0].message.endswith(f"(chosen: {chosen}; passed over: {passed_over})")


@pytest.mark.parametrize("config", ["", "config.pbtxt"])
def test_a_damaged_file_s_refusal_names_it_too(tmp_path, config):
    store(tmp_path, f"1/model.onnx v2/model.onnx {config}")
    write(tmp_path / "1/model.onnx", "")
    assert "passed over: v2/model.onnx" in refusal(tmp_path).message


@pytest.mark.parametrize("names", ["model.onnx README.md", "config.pbtxt labels.txt 1/model.onnx"])
def test_files_that_are_no_model_are_not_named(tmp_path, names):
    artifact, signature = inspect(store(tmp_path, names), contract=WRONG).findings
    assert "passed over" not in artifact.check.message + signature.violations[0].message


def test_many_long_names_leave_room_for_the_error(tmp_path):
    store(tmp_path, "model.onnx " + " ".join(f"{'n' * 200}{index}.onnx" for index in range(30)))
    message = inspect(tmp_path, contract=WRONG).findings[1].violations[0].message
    assert "image" in message
    assert message.endswith("and 22 more)")
