"""Which of a repository's files are fetched from the hub, and what `init` needs of them."""

import os

import pytest
import yaml

from modelpact.artifacts.hub_selection import hub_selector
from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import fetch
from tests.command import modelpact
from tests.models import resource
from tests.servers.hub import hub_server
from tests.unit.formats.hub_folders import card, classifier, embedder, folder
from tests.unit.storage.trees import digest, read

URI = "hf://acme/model"
MODEL = embedder({"README.md": card("sentence-similarity")})
COPIES = dict.fromkeys(
    [
        "pytorch_model.bin",
        "tf_model.h5",
        "flax_model.msgpack",
        "rust_model.ot",
        "train_script.py",
    ],
    b"not needed",
)
ONNX = dict.fromkeys(["onnx/model.onnx", "onnx/model_qint8.onnx"], b"an export")
OPENVINO = dict.fromkeys(["openvino/openvino_model.xml", "openvino/openvino_model.bin"], b"an export")


@pytest.fixture
def hub():
    with hub_server() as server:
        yield server


async def fetch_for(hub, into, version=None, **fields):
    asked = resource(model={"uri": URI, **fields})
    selector = hub_selector(asked.spec.model, asked.model_name)
    return await fetch(URI, into, hub.environ, version=version, selector=selector)


def downloaded(hub):
    return {request.path.split("/", 5)[5] for request in hub.site.requests if "/resolve/" in request.path}


@pytest.mark.parametrize(
    ("exports", "fields"),
    [
        ({}, {}),
        (ONNX | OPENVINO, {}),
        (ONNX, {"format": "huggingface"}),
        (ONNX, {"task": "feature-extraction"}),
    ],
)
async def test_only_the_files_that_are_loaded_are_fetched(hub, tmp_path, exports, fields):
    hub.push(MODEL | COPIES | exports)
    fetched = await fetch_for(hub, tmp_path, **fields)
    assert (read(fetched.root), fetched.digest) == (MODEL, digest(MODEL))
    assert downloaded(hub) <= {*MODEL, "train_script.py"}


@pytest.mark.parametrize(
    ("files", "fields"),
    [
        (MODEL | ONNX, {}),
        (MODEL | ONNX | OPENVINO, {"format": "onnx"}),
        (MODEL | ONNX | OPENVINO, {"name": "onnx"}),
        (MODEL | ONNX | OPENVINO, {"config": 'default_model_filename: "model_qint8.onnx"'}),
        (MODEL | {"model.py": b"import transformers"}, {}),
        (MODEL | {"serve.py": b"class TritonPythonModel: ..."}, {}),
        (MODEL | {"config.pbtxt": b'backend: "python"'}, {}),
        (MODEL | {"traced.pt": b"an export"}, {}),
        (folder(files={"model.safetensors": None, "pytorch_model.bin": b"PK, perhaps TorchScript"}), {}),
        (MODEL | {"engine.out": b"ftrt"}, {}),
        ({"config.json": b'{"sklearn": {}}', "model.pkl": b"\x80\x04"}, {}),
    ],
)
async def test_a_repository_that_another_format_may_serve_is_fetched_whole(hub, tmp_path, files, fields):
    hub.push(files := files | {"README.md": b"A card."})
    assert (await fetch_for(hub, tmp_path, **fields)).digest == digest(files)


async def test_a_later_pod_gets_the_same_files_after_a_push(hub, tmp_path):
    hub.push(MODEL | COPIES)
    first = await fetch_for(hub, tmp_path / "first")
    hub.push(classifier())
    assert (await fetch_for(hub, tmp_path / "later", first.version)).digest == first.digest


@pytest.mark.parametrize(
    ("files", "words"),
    [(folder("LlamaForCausalLM"), "text-generation"), ({"q4.gguf": b"GGUF", "q8.gguf": b"GGUF"}, "GGUF")],
)
async def test_a_model_that_cannot_be_served_is_refused_before_its_weights_are_fetched(
    hub, tmp_path, files, words
):
    hub.push(files)
    with pytest.raises(ViolationError, match=words) as raised:
        await fetch_for(hub, tmp_path)
    assert raised.value.violation.code == "ArtifactLayout"
    assert downloaded(hub) <= {"config.json"}


def test_init_pins_the_commit_prefers_text_to_an_export_and_fetches_no_weights(hub):
    commit = hub.push(classifier(id2label={"0": "no", "1": "yes"}) | ONNX)
    spec = yaml.safe_load(modelpact("init", URI, env=os.environ | hub.environ).stdout)["spec"]
    assert spec["model"] == {"uri": f"{URI}@{commit}", "format": "huggingface", "task": "text-classification"}
    assert spec["contract"]["outputs"][0]["labels"] == ["no", "yes"]
    assert downloaded(hub) == {"config.json"}


def test_the_fixes_that_init_gives_are_its_own_options_and_work(hub):
    hub.push(folder("BertForMaskedLM", auto_map={"AutoModel": "own.Model"}))
    options = []
    for fix, added in (
        ("--task", "--task=feature-extraction"),
        ("--trust-remote-code", "--trust-remote-code"),
    ):
        assert fix in modelpact("init", URI, *options, env=os.environ | hub.environ).stderr
        options.append(added)
    printed = modelpact("init", URI, *options, env=os.environ | hub.environ).stdout
    assert yaml.safe_load(printed)["spec"]["model"]["trustRemoteCode"] is True
