"""Versions as a client sees them, and what a failure says of the files that were passed over."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import yaml
from tritonclient.grpc import InferInput
from tritonclient.utils import InferenceServerException

from tests.command import modelpact, report
from tests.unit.formats import files
from tests.unit.formats.stores import store

SECRET = "hunter2hunter2"


def factor(serving, name, version):
    tensor = InferInput("x", [1, 2], "FP32")
    tensor.set_data_from_numpy(np.ones((1, 2), np.float32))
    return serving.client.infer(name, [tensor], model_version=version).as_numpy("y")[0, 0]


@pytest.mark.parametrize("config", ["", "config.pbtxt"])
@pytest.mark.parametrize(("model", "number"), [({}, 3), ({"version": 1}, 1), ({"version": 2}, 2)])
def test_only_the_chosen_folder_answers_and_under_its_own_number(serving, tmp_path, config, model, number):
    store(tmp_path, f"1/model.onnx 2/model.onnx 3/model.onnx {config}", "all {}")
    name = serving.serve(tmp_path, model=model)
    assert factor(serving, name, "") == factor(serving, name, str(number)) == number
    for other in {1, 2, 3} - {number}:
        with pytest.raises(InferenceServerException, match="unknown model"):
            factor(serving, name, str(other))


@pytest.mark.parametrize("folder", ["0", "1700000000000"])
def test_a_folder_whose_number_no_resource_can_state_is_served(serving, tmp_path, folder):
    name = serving.serve(store(tmp_path, f"{folder}/model.onnx"))
    assert factor(serving, name, "") == 1
    assert list(serving.client.get_model_metadata(name).versions) == [folder]


def verify(root, answer):
    sample = {
        "name": "known",
        "inputs": [{"name": "x", "data": [[1, 1]]}],
        "outputs": [{"name": "y", "data": [[answer, answer]]}],
    }
    resource = {
        "apiVersion": "modelpact.dev/v1alpha1",
        "kind": "ModelDeployment",
        "metadata": {"name": "scale"},
        "spec": {"model": {"uri": root.as_uri()}, "verification": {"samples": [sample]}},
    }
    status, found = report("verify", "-", input=json.dumps(resource))
    return status, [violation["message"] for violation in found["violations"]]


def test_a_wrong_answer_names_the_folder_that_was_passed_over(tmp_path):
    store(tmp_path, "1/model.onnx v2/model.onnx")
    assert verify(tmp_path, 1) == (0, [])
    status, messages = verify(tmp_path, 2)
    assert status == 1
    assert "passed over: v2/model.onnx" in messages[0]


def test_a_failed_load_names_it_too(tmp_path):
    status, messages = verify(store(tmp_path, "config.pbtxt 02/model.onnx"), 1)
    assert status == 1
    assert "passed over: 02/model.onnx" in messages[0]


@pytest.fixture
def host(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("name", "status"), [("net.onnx", 0), ("net.pt", 2), ("absent.onnx", 3)])
def test_init_prints_no_credential_of_the_address_that_it_reads(tmp_path, host, name, status):
    files.torchscript(store(tmp_path, "net.onnx") / "net.pt")
    result = modelpact("init", f"http://me:{SECRET}@{host}/{name}?token={SECRET}")
    assert result.returncode == status, result.stderr
    assert SECRET not in result.stdout + result.stderr
    if not status:
        assert yaml.safe_load(result.stdout)["spec"]["model"]["uri"] == f"http://{host}/net.onnx"
        assert "`secretRef`" in result.stdout
