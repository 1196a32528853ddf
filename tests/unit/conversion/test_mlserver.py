"""What `init` makes of a model-settings.json beside a model."""

import json
import pickle

import pytest
import yaml
from sklearn.linear_model import LinearRegression

from tests.unit.formats.stores import store
from tests.unit.formats.test_init import run


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(LinearRegression().fit([[0], [1]], [0, 1])))
    return tmp_path


def test_the_name_is_kept_and_each_other_setting_is_named(folder):
    settings = {
        "name": "iris_v1",
        "implementation": "models.Own",
        "max_batch_size": 8,
        "inputs": [{"name": "rows", "parameters": {"content_type": "np"}}],
        "parameters": {"extra": {"predict_fn": "predict_proba"}},
    }
    (folder / "model-settings.json").write_text(json.dumps(settings))

    text = run(folder).stdout

    assert yaml.safe_load(text)["spec"]["model"]["name"] == "iris_v1"
    for words in ("models.Own is not run", "up to 8", "were rows", "content_type", "predict_fn"):
        assert words in text


@pytest.mark.parametrize("text", ["", "[]", '{"inputs": [1]}', '{"name": 1}'])
def test_settings_that_cannot_be_read_are_said_to_be(folder, text):
    (folder / "model-settings.json").write_text(text)
    assert "cannot be read as MLServer's settings" in run(folder).stdout


def test_a_format_that_mlserver_does_not_serve_is_not_renamed(tmp_path):
    before = run(store(tmp_path, "model.onnx")).stdout
    (tmp_path / "model-settings.json").write_text('{"name": "other"}')
    assert run(tmp_path).stdout == before
