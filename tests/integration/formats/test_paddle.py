import os
import shutil
import subprocess

import numpy as np
import pytest

from modelpact.sandbox.triton import installation
from tests.servers.triton import counted_statistics
from tests.unit.formats.files import varint

EXPORT = """
import sys
import paddle
from paddle.static import InputSpec

class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(4, 3, paddle.nn.initializer.Constant(1))

    def forward(self, features):
        scores = self.linear(features)
        return scores, scores[:, 0]

class Detector(paddle.nn.Layer):
    def forward(self, features):
        return paddle.concat([features, features])

for name, layer in (("net", Net()), ("detector", Detector())):
    paddle.jit.save(layer, f"{sys.argv[1]}/{name}/inference", [InputSpec([None, 4], "float32", "features")])
"""
BATCHING = {"maxBatchSize": 8, "dynamic": {"maxQueueDelay": "20s", "preferredBatchSizes": [3]}}
ONES = np.ones((1, 4), np.float32)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("paddle"), installation(["paddle"]).python
    (folder / "export.py").write_text(EXPORT)
    for form, flag in (("json", "1"), ("pdmodel", "0")):
        environment = os.environ | {"FLAGS_enable_pir_api": flag}
        subprocess.run(
            [python, "export.py", form], cwd=folder, env=environment, check=True, capture_output=True
        )
    return folder


def edited(source, target, *replacements):
    program = next(
        path for path in shutil.copytree(source, target).iterdir() if path.suffix in (".json", ".pdmodel")
    )
    content = program.read_bytes()
    for old, new in replacements:
        assert old in content
        content = content.replace(old, new)
    program.write_bytes(content)
    return target


@pytest.mark.parametrize("form", ["json", "pdmodel"])
def test_merged_requests_run_once_and_get_their_own_rows(serving, exports, form):
    name = serving.serve(exports / form / "net", batching=BATCHING)
    scores, first = (tensor.name for tensor in serving.inspection.interface.outputs)
    requests = [serving.submit(name, features=rows) for rows in (ONES, np.vstack([ONES * 2, ONES * 3]))]
    answers = [request.result(30) for request in requests]
    assert [answer[first].tolist() for answer in answers] == [[[4]], [[8], [12]]]
    assert answers[0][scores].tolist() == [[4, 4, 4]]
    assert counted_statistics(serving.client, name).execution_count == 1


def test_rows_that_are_not_the_batch_are_an_error_and_never_dropped(serving, exports):
    name = serving.serve(exports / "json/detector", batching={"maxBatchSize": 8})
    violation = serving.request_error(name, features=ONES)
    assert (violation.code, violation.expected, violation.observed) == ("BatchRowsLost", "1", "2")


def test_an_export_from_a_later_major_release_is_refused_with_both_versions(serving, exports, tmp_path):
    folder = edited(exports / "pdmodel/net", tmp_path / "net", (varint(3_003_001), varint(4_000_000)))
    violation = serving.load_error(folder)
    assert (violation.code, violation.expected, violation.observed) == ("RuntimeTooOld", "3.3.1", "4.0.0")


def test_a_newer_export_is_served_if_it_loads_and_refused_as_skew_if_not(serving, exports, tmp_path):
    newer = b'"version":4', b'"version":5'
    name = serving.serve(edited(exports / "json/net", tmp_path / "harmless", newer))
    assert serving.infer(name, features=ONES)["fetch_name_1"].tolist() == [4]

    violation = serving.load_error(
        edited(exports / "json/net", tmp_path / "new", newer, (b"1.matmul", b"1.novel"))
    )
    assert (violation.code, violation.expected, violation.observed) == (
        "RuntimeTooOld",
        "3.3.1",
        "3.4 or later",
    )
