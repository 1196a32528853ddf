"""A library's own files count only where the other formats find nothing to serve."""

import pickle
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelpact.artifacts.repository import write_repository
from modelpact.formats.table import FALLBACK, is_model
from tests.models import linear_model, python_model
from tests.unit.formats import files, forests
from tests.unit.formats.files import inspect, write
from tests.unit.formats.stores import CONFIG, times
from tests.unit.formats.test_layout import LINEAR, chosen, tree

XGBOOST = forests.as_json(forests.xgboost())
ESTIMATOR = b"\x80\x02csklearn.linear_model._base\nLinearRegression\n)\x81}b."
# One or more for each fallback format.
LIBRARY_FILES = {
    "model.json": XGBOOST,
    "model": forests.as_ubjson(forests.xgboost()),
    "model.bst": forests.xgboost_binary(),
    "model.txt": forests.lightgbm(),
    "model.joblib": ESTIMATOR,
    "scaler.pkl": pickle.dumps({"mean": 1}),
    "MLmodel": b"flavors:\n  python_function:\n    loader_module: mlflow.sklearn\n",
    "config.json": b'{"architectures": ["BertModel"], "model_type": "bert"}',
    "model.safetensors": b'\x10\0\0\0\0\0\0\0{"weights": {}} ',
}


def stored(path):
    write(path.parent / "config.pbtxt", CONFIG)
    return times(path.parent / "1/model.onnx", 2)


SERVED = {
    "onnx": lambda path: linear_model(path.with_suffix(".onnx")),
    "unnamed onnx": linear_model,
    "torchscript": lambda path: files.torchscript(path.with_suffix(".pt")),
    "paddle": lambda path: files.paddle_json(path.with_suffix(".json")),
    "openvino": lambda path: files.openvino(path.with_suffix(".xml")),
    "python": lambda path: python_model(path.with_name("model.py"), "return {}"),
    "imported python": lambda path: write(path.with_name("model.py"), "from serving import *"),
    "stored": stored,
}
# None has the model's name: in a repository, such a folder would be the model that is asked for.
FOLDERS = ["", "export", "saved", "a/b"]


def outcome(root, scratch):
    """Return what is chosen and said of it, and the repository that Triton gets."""
    inspection = inspect(root, contract=LINEAR)
    write_repository(inspection, scratch)
    return (inspection.format, inspection.layout.path, inspection.version, inspection.findings), tree(scratch)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(SERVED)),
    st.sampled_from(FOLDERS),
    st.sets(
        st.tuples(st.sampled_from(FOLDERS), st.sampled_from(list(LIBRARY_FILES))), min_size=1, max_size=5
    ),
)
def test_a_librarys_files_change_nothing_that_is_chosen_or_staged(kind, home, added):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "files")
        (root / home).mkdir(parents=True)
        write(root / "README.md", "Notes")
        SERVED[kind](root / home / "net")
        choice, staged = outcome(root, Path(scratch, "before"))
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True, exist_ok=True)
        paths = [root / folder / name for folder, name in added if not (root / folder / name).exists()]
        assert not any(is_model(write(path, LIBRARY_FILES[path.name])) for path in paths)

        choice_after, staged_after = outcome(root, Path(scratch, "after"))
        assert choice_after == choice
        # A Python model and a stored one have always been staged with whatever lies beside them.
        if "python" in kind or kind == "stored":
            staged_after = {
                name: data for name, data in staged_after.items() if Path(name).name not in LIBRARY_FILES
            }
        assert staged_after == staged


def test_the_files_above_cover_every_fallback_format(tmp_path):
    paths = [write(tmp_path / name, content) for name, content in LIBRARY_FILES.items()]
    assert [spec.format for spec in FALLBACK if not any(map(spec.matches_name, paths))] == []


@pytest.mark.parametrize(
    "build",
    [
        lambda root: write(root / "model.py", "import xgboost\nxgboost.train()"),
        lambda root: [files.torchscript(root / name, code=False) for name in ("a.pt", "b.pth")],
    ],
    ids=["a training script", "checkpoints"],
)
def test_what_could_never_load_does_not_hide_a_librarys_model(tmp_path, build):
    build(tmp_path)
    write(tmp_path / "out/trees.json", XGBOOST)
    assert chosen(tmp_path) == "out/trees.json"


def test_a_stated_format_wins(tmp_path):
    linear_model(tmp_path / "model.onnx")
    write(tmp_path / "model.json", XGBOOST)
    assert chosen(tmp_path, model={"format": "xgboost"}) == "model.json"


def test_each_version_and_each_model_of_a_repository_has_its_own_format(tmp_path):
    linear_model(tmp_path / "model/1/model.onnx")
    write(tmp_path / "model/2/model.json", XGBOOST)
    linear_model(tmp_path / "other/1/model.onnx")
    assert chosen(tmp_path) == "model/2/model.json"
    assert chosen(tmp_path, model={"version": 1}) == "model/1/model.onnx"
