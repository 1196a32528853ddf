"""Reading Hugging Face folders. tests/scenarios/test_huggingface.py serves those that the libraries save."""

import pytest
from onnx import helper

from modelpact.render.spec_checks import check_spec
from modelpact.storage.fetching import read_local
from tests.models import contract, onnx_model, resource
from tests.unit.formats.files import found, inspect, refusal, write
from tests.unit.formats.hub_folders import WEIGHTS, card, classifier, embedder, folder, modules, safetensors

ONE_LABEL, MOODS = {"0": "LABEL_0"}, {"0": "NEGATIVE", "1": "POSITIVE"}
PROCESSOR = {"preprocessor_config.json": {"size": 32}, "vocab.txt": None}
TIMM = {
    "config.json": {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": {}},
    "vocab.txt": None,
}
NO_WEIGHTS = {"model.safetensors": None}
PICKLED = NO_WEIGHTS | {"pytorch_model.bin": b"\x80\x02weights"}
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 90868376\n"
TRUSTED = {"trustRemoteCode": True}


def stored(root, files):
    for path, content in files.items():
        write(root / path, content)
    return root


def dense(**settings):
    return {
        "modules.json": modules("Transformer", "Pooling", "Dense"),
        "2_Dense/config.json": {"out_features": 5, **settings},
        "2_Dense/model.safetensors": WEIGHTS,
    }


def shards(*names):
    return NO_WEIGHTS | {"model.safetensors.index.json": {"weight_map": dict(enumerate(names))}}


@pytest.mark.parametrize(
    ("files", "inputs", "output", "width", "values"),
    [
        (embedder(), ["text"], "embedding", 8, {"role": "UnitVector"}),
        (embedder(dense()), ["text"], "embedding", 5, None),
        (
            embedder({"config_sentence_transformers.json": {"truncate_dim": 4}}),
            ["text"],
            "embedding",
            4,
            None,
        ),
        (folder(), ["text"], "embedding", 8, None),
        (
            folder("BertForMaskedLM", {"README.md": card("sentence-similarity")}),
            ["text"],
            "embedding",
            8,
            None,
        ),
        (classifier(), ["text"], "scores", 2, {"role": "Probabilities"}),
        (classifier(problem_type="multi_label_classification"), ["text"], "scores", 2, {"min": 0, "max": 1}),
        (classifier(id2label={"0": "toxic"}), ["text"], "scores", 1, {"min": 0, "max": 1}),
        (classifier(id2label=ONE_LABEL, problem_type="regression"), ["text"], "scores", 1, None),
        (classifier(id2label=ONE_LABEL), ["query", "document"], "score", 1, None),
        (classifier({"README.md": card("text-ranking")}), ["query", "document"], "score", 2, None),
        (folder("ViTForImageClassification", PROCESSOR), ["image"], "scores", 2, {"role": "Probabilities"}),
        (folder(files=TIMM), ["image"], "scores", 2, {"role": "Probabilities"}),
    ],
)
def test_the_task_and_its_tensors_are_told_from_the_files(tmp_path, files, inputs, output, width, values):
    interface = inspect(stored(tmp_path, files), batching={"maxBatchSize": 4}).interface
    assert [tensor.name for tensor in interface.inputs] == inputs
    (tensor,) = interface.contract.dump_non_default()["outputs"]
    assert (tensor["name"], tensor["shape"], tensor.get("values")) == (output, ["batch", width], values)


def test_a_stated_task_wins_over_the_files_and_over_an_export_beside_them(tmp_path):
    stored(tmp_path, classifier({"model.onnx": b"an export"}))
    assert inspect(tmp_path, model={"task": "feature-extraction"}).interface.outputs[0].name == "embedding"


@pytest.mark.parametrize(
    ("files", "model", "words"),
    [
        (folder("GPT2LMHeadModel"), {}, "text-generation"),
        (folder("LlamaForCausalLM", {"README.md": card("text-generation")}), {}, "EndpointContract"),
        (folder("BertForTokenClassification"), {}, "token-classification"),
        (folder("WhisperModel", {"README.md": card("automatic-speech-recognition")}), {}, "speech"),
        (folder("BertForMaskedLM"), {}, "set spec.model.task to feature-extraction"),
        (folder("Dinov2Model", PROCESSOR), {}, "is a Dinov2Model"),
        (folder(None, model_type="bert"), {}, "set spec.model.task"),
        (folder(None), {}, "no model_type"),
        (
            embedder({"config_sentence_transformers.json": {"model_type": "SparseEncoder"}}),
            {},
            "SparseEncoder",
        ),
        (embedder({"modules.json": modules("Router")}), {}, "models.Router"),
        (folder(), {"task": "text-classification"}, "random weights"),
        (embedder(), {"task": "text-ranking"}, "random weights"),
        (embedder({"README.md": card("text-classification")}), {}, "random weights"),
        (classifier({"model.safetensors": safetensors(encoder=[8, 8])}), {}, "random weights"),
        (folder(files=NO_WEIGHTS), {}, "there is no model.safetensors"),
        (folder(files=NO_WEIGHTS | {"q4.gguf": b"GGUF"}), {}, "GGUF"),
        (folder(files=NO_WEIGHTS | {"tf_model.h5": b"\x89HDF"}), {}, "TensorFlow or Flax"),
        (folder(files=PICKLED), {}, "is a pickle"),
        (folder(quantization_config={"quant_method": "awq"}), {}, "quantised with awq"),
        (folder(files={"model.safetensors": POINTER}), {}, "Git LFS pointer"),
        (folder(files={"tokenizer.json": POINTER}), {}, "Git LFS pointer"),
        (folder(files={"config.json": POINTER}), {}, "Git LFS pointer"),
        (folder(files={"model.safetensors": WEIGHTS[:-1]}), {}, "cut short"),
        (folder(files={"model.safetensors": WEIGHTS[:20]}), {}, "cut short"),
        (folder(files={"config.json": b'{"architectures": '}), {}, "not JSON"),
        (folder(files={"vocab.txt": None}), {}, "no tokenizer"),
        (folder("ViTForImageClassification"), {}, "no preprocessor_config.json"),
        (folder(files=shards("a.safetensors")), {}, "a.safetensors, which is missing"),
        (folder(files=shards("a.bin") | {"a.bin": b"\x80\x02"}), {}, "no .safetensors file"),
        (embedder({"modules.json": [{"idx": 0, "type": "x", "path": "../x"}]}), TRUSTED, "outside"),
        (folder(auto_map={"AutoModel": "acme/code--own.Model"}), TRUSTED, "never reaches the hub"),
        (folder(_attn_implementation_internal="acme/kernel"), TRUSTED, "never reaches the hub"),
        (
            {
                "adapter_config.json": b'{"base_model_name_or_path": "acme/base"}',
                "adapter_model.safetensors": WEIGHTS,
                "training_args.bin": b"PK\x03\x04/data.pkl",
            },
            {},
            "PEFT adapter, which needs its base model acme/base",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_with_its_cause(tmp_path, files, model, words):
    violation = refusal(stored(tmp_path, files), model=model)
    assert words in f"{violation.message}; {violation.fix}"


@pytest.mark.parametrize(
    "files",
    [
        folder(auto_map={"AutoModel": "own.Model"}),
        folder(files={"tokenizer_config.json": {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}}),
        folder("ViTForImageClassification", {"preprocessor_config.json": {"auto_map": {"A": "own.Crop"}}}),
        embedder({"modules.json": modules("Transformer", "own.Pooling")}),
        embedder(dense(activation_function="os.abort")),
        classifier(sentence_transformers={"activation_fn": "torch.hub.list"}),
        classifier(sbert_ce_default_activation_function="own.Activation"),
        folder(files=PICKLED),
        embedder(dense() | {"2_Dense/model.safetensors": None, "2_Dense/pytorch_model.bin": b"\x80\x02"}),
    ],
)
def test_every_way_to_run_code_needs_trust(tmp_path, files):
    stored(tmp_path, files | {"own.py": b"pass"})
    assert refusal(tmp_path).field == "spec.model.trustRemoteCode"
    assert "model/1/repository/own.py" in inspect(tmp_path, model=TRUSTED).files


@pytest.mark.parametrize(
    ("model", "is_installed"),
    [
        ({"uri": "hf://acme/encoder"}, False),
        ({"uri": "hf://acme/encoder", **TRUSTED}, True),
        ({"uri": "hf://acme/encoder", "requirements": ["-r requirements.txt"]}, True),
        ({"uri": "pvc://models/encoder"}, True),
    ],
)
def test_a_repository_on_the_hub_chooses_packages_only_if_asked_to(tmp_path, model, is_installed):
    needs = inspect(stored(tmp_path, embedder() | {"requirements.txt": "einops"}), model=model).package_needs

    assert ("einops" in needs.names) is is_installed
    assert needs.unused_file == (None if is_installed else "requirements.txt")


def test_with_no_trust_no_script_and_no_pickle_is_staged(tmp_path):
    others = dict.fromkeys(["train.py", "pytorch_model.bin", "vocab.pkl", "checkpoint-9/config.json"], b"{}")
    staged = inspect(stored(tmp_path, folder(files=others))).files
    names = {path.partition("repository/")[2] for path in staged} - {""}
    assert names == {"config.json", "model.safetensors", "vocab.txt"}


@pytest.mark.parametrize("mesh", [{}, {"staging": {"uri": "s3://stages/"}}])
def test_modelmesh_is_refused_with_the_reason(mesh):
    (violation,) = check_spec(resource(model={"task": "text-ranking"}, modelMesh=mesh).spec).violations
    assert "ModelMesh's pods install none" in violation.message


def test_a_snapshot_in_the_hubs_cache_is_read_through_its_links(tmp_path):
    for number, (path, content) in enumerate(embedder().items()):
        link = tmp_path / "snapshots/0a1b" / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(write(tmp_path / f"blobs/f{number}", content))
    write(tmp_path / "refs/main", "0a1b")
    for root in (tmp_path, tmp_path / "snapshots/0a1b"):
        assert inspect(read_local(root, tmp_path / "scratch").root).format == "huggingface"


def test_one_export_beside_the_weights_is_served_and_of_several_none_is(tmp_path):
    stored(tmp_path, embedder({"onnx/README.md": b"An export."}))
    tensors = [[(name, "FP32", [1])] for name in ("x", "y")]
    onnx_model(tmp_path / "onnx/model.onnx", [helper.make_node("Identity", ["x"], ["y"])], *tensors)
    assert inspect(tmp_path).format == "onnx"
    stored(tmp_path, {"openvino/openvino_model.xml": b"<net >", "openvino/openvino_model.bin": b"0"})
    assert inspect(tmp_path).format == "huggingface"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["negative", "positive"], []), (["sad", "glad"], []), (["positive", "negative"], ["ConfigMismatch"])],
)
def test_a_contract_may_rename_the_labels_but_not_swap_them(tmp_path, labels, expected):
    tensors = [("text", "BYTES", ["batch", 1])], [("scores", "FP32", ["batch", 2], {"labels": labels})]
    inspection = inspect(stored(tmp_path, classifier(id2label=MOODS)), contract=contract(*tensors))
    assert [code for code, _ in found(inspection)] == expected
