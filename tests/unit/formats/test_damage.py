"""Whatever the bytes, an inspection or a refusal comes of them, and soon."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelpact.artifacts.repository import write_repository
from modelpact.contract.catalogue import ViolationError
from tests.models import contract, linear_model, python_model
from tests.unit.formats import files

LINEAR = contract([("features", "FP32", ["batch", 4])], [("scores", "FP32", ["batch", 3])])
CONFIG = """name: "m" backend: "onnxruntime" max_batch_size: 8 dynamic_batching {preferred_batch_size: [4]}
input [{name: "features" data_type: TYPE_FP32 dims: [4]}]
output [{name: "scores" data_type: TYPE_FP32 dims: [3]}]
"""


def stored(folder):
    linear_model(folder / "1/model.onnx")
    return files.write(folder / "config.pbtxt", CONFIG)


BUILDERS = {
    "onnx": lambda folder: linear_model(folder / "model.onnx"),
    "external": lambda folder: linear_model(folder / "model.onnx", external_data="weights"),
    "torchscript": lambda folder: files.torchscript(folder / "model.pt"),
    "pdmodel": lambda folder: files.paddle_protobuf(folder / "model.pdmodel"),
    "json": lambda folder: files.paddle_json(folder / "model.json"),
    "pdiparams": lambda folder: files.paddle_json(folder / "model.json").with_suffix(".pdiparams"),
    "openvino": lambda folder: files.openvino(folder / "model.xml"),
    "savedmodel": files.saved_model,
    "python": lambda folder: python_model(folder / "model.py", "return {}"),
    "config": stored,
}
TOKENS = [
    b"\xff" * 9 + b"\1",
    b"-1",
    b"0",
    b"9" * 30,
    b"1e999",
    b"null",
    b"[]",
    b'"',
    b"\\ud800",
    b"\\377",
    b"/",
    b"\0",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 2000), st.integers(0, 3), st.binary(max_size=3) | st.sampled_from(TOKENS)),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("kind", BUILDERS)
@settings(derandomize=True, database=None, max_examples=120, deadline=5000)
@given(edits=EDITS, declared=st.booleans(), batched=st.booleans())
def test_a_damaged_file_is_inspected_or_refused(kind, edits, declared, batched):
    with tempfile.TemporaryDirectory() as scratch:
        path = BUILDERS[kind](Path(scratch, "files"))
        data = bytearray(path.read_bytes())
        for offset, length, replacement in edits:
            start = offset % len(data)
            # Most edits keep the length, so that the damage lies past the outermost check.
            data[start : start + (length if length > 1 else len(replacement))] = replacement
        path.write_bytes(data)
        spec = {
            "contract": LINEAR if declared else None,
            "batching": {"maxBatchSize": 4} if batched else None,
        }
        with suppress(ViolationError):
            write_repository(files.inspect(path.parent, **spec), Path(scratch, "repository"))
            assert Path(scratch, "repository/model/config.pbtxt").is_file()


def test_graphs_nested_without_end_are_refused(tmp_path):
    graph = files.field(2, "location")
    for _ in range(2000):
        graph = files.field(1, files.field(5, files.field(6, graph)))
    content = files.field(1, 8) + files.field(7, graph) + files.field(8, files.field(2, 17))
    assert "nests graphs" in files.refusal(files.write(tmp_path / "model.onnx", content)).message


def test_json_nested_without_end_is_refused(tmp_path):
    path = files.write(tmp_path / "model.json", '{"base_code":' + "[" * 200_000)
    assert files.refusal(path).code == "ArtifactCorrupt"
