"""`init` keeps the name and the version that clients ask for, and prints no credential."""

import pytest
import yaml

from modelpact.api.deployment import ModelDeployment
from modelpact.artifacts.inspection import inspect_model
from tests.unit.conversion.manifests import ONNX, init, predictor, service
from tests.unit.formats.stores import served, store
from tests.unit.formats.test_init import printed, run

THREE = "1/model.onnx 2/model.onnx 3/model.onnx"
SECRET = "hunter2hunter2"
ADDRESSES = [
    (f"https://me:{SECRET}@example.com/net.onnx", "https://example.com/net.onnx"),
    (f"https://me:{SECRET}@example.com/get?file=net.onnx", "https://example.com/get?file=net.onnx"),
    (f"https://{SECRET}@example.com/net.onnx", "https://example.com/net.onnx"),
    (f"s3://AKIA:a/{SECRET}@models/net.onnx", "s3://models/net.onnx"),
    (f"https://example.com/net.onnx?sv=1&sig={SECRET}", "https://example.com/net.onnx"),
    (f"https://example.com/net.onnx?X-Amz-Signature={SECRET}", "https://example.com/net.onnx"),
    (f"https://example.com/net.onnx?access_token={SECRET}", "https://example.com/net.onnx"),
]


@pytest.mark.parametrize("source", ["", "config.pbtxt"])
@pytest.mark.parametrize(
    ("policy", "number"),
    [("", 3), ("all {}", 3), ("specific {versions: 1}", 1), ("specific {versions: [2, 7]}", 2)],
)
def test_the_resource_serves_the_version_that_triton_would(tmp_path, source, policy, number):
    store(tmp_path, f"config.pbtxt {THREE}", policy)
    resource = ModelDeployment.model_validate(printed(tmp_path / source))
    assert resource.spec.model.version in (None, number)
    assert served(inspect_model(resource, tmp_path), tmp_path) == (number, f"{number}/model.onnx")


def test_a_version_that_the_field_cannot_hold_is_left_out(tmp_path):
    assert "version" not in printed(store(tmp_path, "config.pbtxt 1700000000000/model.onnx"))["spec"]["model"]


def test_the_versions_that_are_no_longer_served_are_named(tmp_path):
    output = run(store(tmp_path, f"config.pbtxt {THREE}", "all {}")).stdout
    assert "Passed over: 1/model.onnx, 2/model.onnx." in output


@pytest.mark.parametrize("config", ["", "iris_onnx/config.pbtxt"])
def test_a_repository_s_only_model_keeps_its_folder_s_name(tmp_path, config):
    assert (
        printed(store(tmp_path, f"iris_onnx/1/model.onnx {config}"))["spec"]["model"]["name"] == "iris_onnx"
    )


def test_of_a_repository_without_configs_one_model_must_be_named(tmp_path):
    store(tmp_path, "scale/1/model.onnx other/3/model.onnx")
    assert "--model-name" in run(tmp_path).stderr
    resource = ModelDeployment.model_validate(printed(tmp_path, "--model-name", "scale"))
    assert served(inspect_model(resource, tmp_path), tmp_path) == (1, "scale/1/model.onnx")


def on_kserve(name="bert", **model):
    return service({"model": ONNX | {"storageUri": "s3://m/repository"} | model}, {}, name=name)


def test_a_kserve_model_keeps_its_stored_config_and_the_comments_say_what_clients_call(tmp_path):
    output = init(on_kserve()).stdout
    store(tmp_path, "iris/config.pbtxt iris/1/model.onnx")
    assert inspect_model(ModelDeployment.model_validate(yaml.safe_load(output)), tmp_path).format == "triton"
    assert "Here they call bert: if the folder has another name, set spec.model.name" in output


@pytest.mark.parametrize(
    ("manifest", "options", "name"),
    [
        (on_kserve(), (), None),
        (on_kserve("bert.v2"), (), "bert.v2"),
        (on_kserve(), ("--name", "other"), "bert"),
        (on_kserve(), ("--model-name", "iris"), "iris"),
        (on_kserve(args=["--load-model=iris"]), (), "iris"),
        (on_kserve(args=["--model_name", "iris"]), (), "iris"),
    ],
)
def test_a_kserve_model_keeps_the_name_that_clients_call(manifest, options, name):
    assert yaml.safe_load(init(manifest, options=options).stdout)["spec"]["model"].get("name") == name


def test_clients_of_another_server_than_triton_are_told_of_the_protocol():
    output = init(on_kserve(modelFormat={"name": "tensorflow"})).stdout
    assert yaml.safe_load(output)["spec"]["model"]["format"] == "tensorflow"
    assert "/v2/models/bert/infer" in output


@pytest.mark.parametrize(
    "manifest", [service({"model": ONNX | {"storageUri": "s3://m/b"}}), predictor(path="a/b")]
)
def test_on_modelmesh_a_new_name_is_pointed_out(manifest):
    assert "other, no longer bert" in init(manifest, options=("--name", "other")).stdout
    assert "no longer bert" not in init(manifest).stdout


@pytest.mark.parametrize(("address", "bare"), ADDRESSES)
def test_a_credential_in_an_address_is_left_out(tmp_path, address, bare):
    results = run(store(tmp_path, "model.onnx"), "--uri", address), init(on_kserve(storageUri=address))
    for result in results:
        assert SECRET not in result.stdout + result.stderr
        assert yaml.safe_load(result.stdout)["spec"]["model"]["uri"] == bare
        assert "`secretRef`" in result.stdout


@pytest.mark.parametrize(
    "address",
    [
        "hf://acme/tiny@main/model.onnx",
        f"oci://registry.example.com:5000/net@sha256:{'0' * 64}",
        "https://example.com/@acme/net.onnx?download=true",
        "s3://models/key?token/net.onnx",
    ],
)
def test_an_address_with_no_credential_stays_as_it_is(tmp_path, address):
    result = run(store(tmp_path, "model.onnx"), "--uri", address)
    assert yaml.safe_load(result.stdout)["spec"]["model"]["uri"] == address
    assert "credentials" not in result.stdout
