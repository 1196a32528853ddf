"""A Hugging Face model that is given a GPU passes there, with its library's answers on the CPU."""

import os

import numpy as np
import pytest
import yaml

from tests.command import errors, modelpact, report
from tests.huggingface import INPUTS, NEWEST, save_models
from tests.servers.index import pinned_index

MODELS = ["embedder", "classifier", "reranker", "vit", "timm_resnet"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("saved"), MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_each_task_is_served_on_the_gpu(saved, name):
    resource = yaml.safe_load(modelpact("init", saved / name).stdout)
    spec, expected = resource["spec"], np.load(saved / f"{name}.npy")
    inputs = {
        tensor["name"]: INPUTS[tensor["name"]][:2].astype(bytes) for tensor in spec["contract"]["inputs"]
    }
    (output,) = spec["contract"]["outputs"]
    np.savez(saved / name / "known.npz", **inputs, **{output["name"]: expected[:2]})
    spec["triton"] = {"gpu": {}}
    spec["verification"] = {
        "samples": [{"name": "known", "file": "known.npz"}],
        "tolerance": {"absolute": 0.01},
    }
    with pinned_index(*NEWEST) as index:
        environment = os.environ | index.variables
        status, found = report("verify", "-", input=yaml.safe_dump(resource), env=environment)
    assert (status, errors(found)) == (0, [])
    assert found["device"]["kind"] == "GPU"
