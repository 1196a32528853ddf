"""What `init` makes of ModelMesh's resources."""

import pytest

from tests.unit.conversion.manifests import ON_MESH, ONNX, converted, init, predictor, refusal, service

IN_BUCKET = {"path": "b", "storage": {"s3": {"bucket": "m"}}}


@pytest.mark.parametrize(
    ("manifest", "uri", "format", "mesh"),
    [
        (
            service(
                {
                    "model": ONNX
                    | {
                        "runtime": "triton-2.x",
                        "storage": {"key": "minio", "path": "a/b.onnx", "parameters": {"bucket": "m"}},
                    }
                }
            ),
            "s3://m/a/b.onnx",
            "onnx",
            {"runtime": {"name": "triton-2.x"}, "storageKey": "minio", "adopt": True},
        ),
        (
            service(
                {"onnx": {"storageUri": "gs://m/b"}},
                ON_MESH | {"serving.kserve.io/secretKey": "k", "serving.kserve.io/servingRuntime": "r"},
            ),
            "gs://m/b",
            "onnx",
            {"runtime": {"name": "r"}, "storageKey": "k", "adopt": True},
        ),
        (service({"model": ONNX | {"storageUri": "s3://m/b"}}, name="bert.v2"), "s3://m/b", "onnx", {}),
        (
            predictor(path="a/b", storage={"s3": {"secretKey": "k", "bucket": "m"}}),
            "s3://m/a/b",
            "torchscript",
            {"storageKey": "k"},
        ),
        (
            predictor(
                runtime={"name": "r"}, storage={"path": "b", "parameters": {"type": "pvc", "name": "m"}}
            ),
            "pvc://m/b",
            "torchscript",
            {"runtime": {"name": "r"}},
        ),
        (
            predictor(modelType={"name": "xgboost"}, runtime={"name": "triton-2.x"}, **IN_BUCKET),
            "s3://m/b",
            "xgboost",
            {"runtime": {"name": "triton-2.x"}},
        ),
    ],
)
def test_a_model_on_modelmesh_stays_there_and_lints_clean(manifest, uri, format, mesh):
    assert converted(manifest)[0] == {"model": {"uri": uri, "format": format}, "modelMesh": mesh}


def test_what_a_model_that_stays_leaves_behind_is_named():
    manifest = service({"model": ONNX | {"storageUri": "s3://m/b"}, "minReplicas": 2}, transformer={})
    assert "Not carried over: transformer, minReplicas." in converted(manifest)[1]


def test_a_bucket_that_only_the_secret_names_is_asked_for():
    manifest = predictor(storage={"key": "k", "path": "b", "schemaPath": "s.json"})

    assert "Put it in place of `bucket`" in init(manifest).stdout
    assert "s.json is no longer read" in init(manifest).stdout
    assert "bucket" not in init(manifest, options=("--uri", "s3://m/b")).stdout


@pytest.mark.parametrize(
    ("name", "format", "server"),
    [
        ("openvino_ir", "openvino", "OpenVINO Model Server"),
        ("sklearn", "sklearn", "MLServer"),
        ("xgboost", "xgboost", "MLServer"),
        ("lightgbm", "lightgbm", "MLServer"),
    ],
)
def test_a_model_that_is_not_on_triton_moves_to_pods(name, format, server):
    stored = {"key": "minio", "path": "b", "parameters": {"bucket": "m"}}
    for manifest in (
        service({"model": {"modelFormat": {"name": name}, "storage": stored}}),
        predictor(modelType={"name": name}, storage=stored),
    ):
        spec, text = converted(manifest)

        assert spec == {"model": {"uri": "s3://m/b", "format": format}}
        for words in (server, "pool: {name: POOL}", "The entry minio of storage-config", "V2 protocol"):
            assert words in text
        assert ("model-settings.json" in text) == (server == "MLServer")
        assert "Not carried over" not in text


def test_a_forest_that_modelmesh_s_triton_served_keeps_its_stored_config():
    manifest = predictor(modelType={"name": "sklearn"}, runtime={"name": "triton-2.x"}, **IN_BUCKET)
    assert converted(manifest)[0] == {"model": {"uri": "s3://m/b"}}


@pytest.mark.parametrize(
    ("name", "format"), [("keras", "tensorflow"), ("pytorch-mar", "torchscript"), ("pmml", "onnx")]
)
def test_a_format_that_must_be_exported_converts_once_the_advice_is_followed(name, format):
    manifest = predictor(modelType={"name": name}, **IN_BUCKET)

    assert f"--format {format} --uri ADDRESS" in refusal(manifest)
    spec, _ = converted(manifest, "--format", format, "--uri", "s3://m/export")
    assert spec["model"] == {"uri": "s3://m/export", "format": format}
