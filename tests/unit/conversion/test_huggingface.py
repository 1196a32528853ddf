"""What `init` makes of the arguments of KServe's Hugging Face server."""

import pytest

from tests.unit.conversion.manifests import converted, on_kserve, refusal


def hub(*args, **model):
    return on_kserve("huggingface", **{"storageUri": None, "args": list(args)} | model)


def token(key):
    return {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": key}}}


@pytest.mark.parametrize(
    ("args", "fields"),
    [
        (["--backend=huggingface"], {}),
        (["--task=sequence_classification"], {"task": "text-classification"}),
        (["--task", "text_embedding"], {"task": "feature-extraction"}),
        (["--task score"], {"task": "text-ranking"}),
        (["--trust_remote_code", "--model_name=other"], {"trustRemoteCode": True, "name": "other"}),
        (["--trust-remote-code"], {"trustRemoteCode": True}),
        (["--model_revision=release/1"], {"uri": "hf://acme/tiny@release%2F1"}),
    ],
)
def test_arguments_become_fields(args, fields):
    spec, text = converted(hub("--model_id=acme/tiny", *args))

    assert spec == {"model": {"uri": "hf://acme/tiny", "format": "huggingface"} | fields}
    assert "carried over" not in text


def test_an_argument_that_changes_the_answers_is_named():
    _, text = converted(hub("--model_id=acme/tiny", "--max_length=64", "--return_raw_logits"))
    assert "Arguments not carried over: --max_length, --return_raw_logits." in text


def test_the_token_stays_in_its_secret():
    assert converted(hub("--model_id=a/b", env=[token("HF_TOKEN")]))[0]["model"]["secretRef"] == {
        "name": "hub"
    }
    spec, _ = converted(hub("--model_id=a/b", env=[token("other")]))
    assert spec["triton"] == {"pod": {"agent": {"env": [token("other")]}}}


def test_a_token_in_the_manifest_is_not_printed():
    _, text = converted(hub("--model_id=a/b", env=[{"name": "HF_TOKEN", "value": "hf_hunter2"}]))
    assert "HF_TOKEN is left out" in text
    assert "hunter2" not in text


@pytest.mark.parametrize(
    "manifest",
    [
        hub("--model_id=acme/tiny", "--task=text_generation"),
        hub("--model_id=acme/tiny", "--task=text2text_generation"),
        hub("--model_id=acme/tiny", "--chat-template=a.jinja"),
        hub("--model_id=acme/Tiny-7B-Instruct"),
        hub(storageUri="pvc://models/qwen2.5-7b/"),
        hub(storageUri="s3://m/b", pod={"workerSpec": {}}),
        on_kserve("vLLM"),
    ],
)
def test_a_generative_model_is_sent_to_an_endpoint_contract(manifest):
    assert "{inferenceServiceRef: {name: bert}, protocol: OpenAI}" in refusal(manifest)


@pytest.mark.parametrize(
    "args",
    [
        ["--model_id=acme/Qwen3-Embedding-0.6B"],
        ["--model_id=acme/multilingual-e5-large-instruct"],
        ["--model_id=acme/graphite"],
        ["--model_id=acme/llama-judge", "--task=sequence_classification"],
    ],
)
def test_an_encoder_with_a_name_like_a_generative_model_s_converts(args):
    assert converted(hub(*args))[0]["model"]["format"] == "huggingface"


def test_another_task_is_refused_by_name():
    assert "its task is fill_mask" in refusal(hub("--model_id=acme/tiny", "--task=fill_mask"))


def test_a_name_without_its_owner_converts_once_the_advice_is_followed():
    manifest = hub("--model_id=tiny")

    assert "--uri hf://OWNER/tiny" in refusal(manifest)
    assert converted(manifest, "--uri", "hf://acme/tiny")[0]["model"]["uri"] == "hf://acme/tiny"
