"""What `init` makes of KServe's InferenceServices."""

import pytest
import yaml

from tests.unit.conversion.manifests import ONNX, converted, init, on_kserve, refusal, service

SECRET = "hunter2hunter2"
STORED = {"storageUri": "s3://m/b"}


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


@pytest.mark.parametrize("format", ["sklearn", "xgboost", "lightgbm", "huggingface", "paddle"])
def test_each_way_to_name_a_format_gives_the_same_spec(format):
    v1alpha2 = service({}, {}) | {"spec": {"default": {"predictor": {format: STORED}}}}
    for manifest in (on_kserve(format), service({format: STORED}, {}), v1alpha2):
        spec, text = converted(manifest)

        assert spec == {"model": {"uri": "s3://m/b", "format": format}}
        assert "V1's `:predict` is gone" in text
        assert "carried over" not in text


def test_the_pod_s_settings_are_kept():
    resources = {"limits": {"nvidia.com/gpu": "1", "memory": "4Gi"}, "requests": {"cpu": 0.5}}
    pod = {"nodeSelector": {"disk": "ssd"}, "volumes": [{"name": "words", "configMap": {"name": "words"}}]}
    container = {"volumeMounts": [{"name": "words", "mountPath": "/words"}], "env": variables(MODE="fast")}
    replicas = {"minReplicas": 2, "maxReplicas": 2}

    spec, text = converted(
        on_kserve("mlflow", pod=pod | replicas | {"serviceAccount": "a"}, resources=resources, **container)
    )

    assert "namespace: ml" in text
    assert "carried over" not in text
    assert spec["replicas"] == 2
    assert spec["triton"] == {
        "gpu": {"count": 1, "resourceName": "nvidia.com/gpu"},
        "resources": {"requests": {"cpu": "0.5"}, "limits": {"memory": "4Gi"}},
        "pod": pod | container | {"serviceAccountName": "a"},
    }


@pytest.mark.parametrize(
    ("manifest", "left", "advice"),
    [
        (on_kserve(spec={"transformer": {}}), "transformer", "in an ensemble"),
        (on_kserve(spec={"explainer": {}}), "explainer", ":explain"),
        (on_kserve(pod={"logger": {"mode": "all"}}), "logger", "no longer sent"),
        (on_kserve(pod={"batcher": {}}), "batcher", "spec.batching"),
        (on_kserve(pod={"canaryTrafficPercent": 0}), "canaryTrafficPercent", "all the traffic"),
        (on_kserve(pod={"minReplicas": 0}), "minReplicas", "never scales to zero"),
        (on_kserve(pod={"maxReplicas": 5}), "maxReplicas", "spec.triton.autoscaling"),
        (on_kserve(pod={"ofALaterRelease": 1}), "ofALaterRelease", ""),
        (on_kserve(runtimeVersion="1.0"), "runtimeVersion", "another release"),
        (on_kserve(args=["--workers", "4", f"--api-key={SECRET}"]), "--workers, --api-key", ""),
        (
            on_kserve(env=variables(HOME="/", API_KEY=SECRET, DB=f"pg://a:{SECRET}@b")),
            "HOME, API_KEY, DB",
            "",
        ),
        (on_kserve(storage={"parameters": {"secret_access_key": SECRET}}), "secret_access_key", ""),
        (service({"sklearn": STORED}, {"team": "a", "kubectl.kubernetes.io/a": ""}), "team", ""),
        (
            on_kserve(
                pod={"volumes": [{"name": "a", "hostPath": {"path": "/a"}}]},
                volumeMounts=[{"name": "a", "mountPath": "/a"}],
            ),
            "volumes, volumeMounts",
            "",
        ),
    ],
)
def test_what_is_left_behind_is_named_without_its_value(manifest, left, advice):
    _, text = converted(manifest)

    assert f"ot carried over: {left}.\n" in text
    assert advice in text
    assert SECRET not in text


@pytest.mark.parametrize(
    ("manifest", "uri"),
    [
        (on_kserve(storageUri="oci+native://example.com/m:v1"), "oci://example.com/m:v1"),
        (on_kserve(storageUri="hf://acme/tiny:abc"), "hf://acme/tiny@abc"),
        (on_kserve(storageUri=None, storage={"path": "b", "parameters": {"bucket": "m"}}), "s3://m/b"),
        (on_kserve(storageUri=None, pod={"storageUris": [{"uri": "gs://m/b"}]}), "gs://m/b"),
        (on_kserve(args=["--model_dir=/mnt/models"]), "s3://m/b"),
        (on_kserve(args=["--model_dir", "/mnt/models/v2"]), "s3://m/b/v2"),
        (on_kserve(env=variables(MLSERVER_MODEL_URI="/mnt/models/a.joblib")), "s3://m/b/a.joblib"),
    ],
)
def test_the_address_is_that_of_what_the_server_opened(manifest, uri):
    assert converted(manifest)[0]["model"]["uri"] == uri


def test_mlserver_s_name_for_the_model_is_kept_and_its_clients_keep_their_protocol():
    spec, text = converted(on_kserve(runtime="kserve-mlserver", env=variables(MLSERVER_MODEL_NAME="iris")))

    assert spec == {"model": {"uri": "s3://m/b", "name": "iris", "format": "sklearn"}}
    assert "keep the V2 protocol, at /v2/models/iris/infer" in text


def test_clients_that_got_probabilities_are_told_which_output_has_them():
    assert "In place of PREDICT_PROBA" in converted(on_kserve(env=variables(PREDICT_PROBA="True")))[1]


@pytest.mark.parametrize("model", [{}, {"protocolVersion": "v2"}])
def test_a_tensorflow_model_gets_an_image_that_has_its_backend(model):
    assert "image" in converted(on_kserve("tensorflow", **model))[0]["triton"]


def test_a_tensorrt_plan_gets_a_gpu():
    assert converted(on_kserve("tensorrt"))[0]["triton"] == {"gpu": {"count": 1}}


@pytest.mark.parametrize(
    ("model", "noted"),
    [({}, True), ({"protocolVersion": "v2"}, True), ({"runtime": "kserve-tritonserver"}, False)],
)
def test_a_torchserve_model_is_to_be_exported_as_torchscript(model, noted):
    assert ("This ran on TorchServe" in converted(service({"pytorch": STORED | model}, {}))[1]) == noted


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (on_kserve("catboost"), "with an EndpointContract"),
        (on_kserve(""), "does not name its model's format"),
        (service({"containers": []}, name=""), "InferenceService with no name"),
        (service({"containers": []}), "a container of its own"),
        (service({"model": ONNX}), "neither a storageUri nor a path"),
        (service({"model": "text"}), "wrong type"),
        (on_kserve(env="text"), "wrong type"),
        (on_kserve(storageUri="hdfs://m/b"), "in hdfs://"),
        (on_kserve(storageUri="https://a.file.core.windows.net/b"), "Azure file share"),
        (on_kserve(args=["--model_dir=/opt/model"]), "inside its server's image"),
        (on_kserve(pod={"storageUris": [{"uri": "gs://a"}, {"uri": "gs://b"}]}), "2 storageUris"),
        (on_kserve(env=variables(MLSERVER_MODEL_IMPLEMENTATION="models.Own")), "a class of its own"),
        (on_kserve(resources={"limits": {"nvidia.com/gpu": "many"}}), "spec.triton.gpu.count"),
        ({"kind": "Predictor"}, "it has no 'spec'"),
    ],
)
def test_what_cannot_be_converted_says_why(manifest, words):
    assert words in refusal(manifest)


def test_a_container_s_model_converts_once_its_format_and_address_are_given():
    spec, text = converted(service({"containers": []}, {}), "--format", "onnx", "--uri", "s3://m/b")

    assert spec == {"model": {"uri": "s3://m/b", "format": "onnx"}}
    assert "Not carried over: containers." in text


def test_of_several_manifests_those_that_convert_are_printed_and_every_other_is_named():
    result = init(on_kserve("pmml"), on_kserve(), {"kind": "InferenceGraph"}, on_kserve("keras"), on_kserve())

    assert (result.exit_code, len(list(yaml.safe_load_all(result.stdout)))) == (1, 2)
    assert "No InferenceGraph is converted" in result.stdout
    assert result.stderr.count("error: no ModelDeployment can be made") == 2


def test_a_file_of_other_kinds_is_a_usage_error():
    result = init({"kind": "Service"})
    assert (result.exit_code, result.stdout) == (2, "")
    assert "there is no InferenceService or Predictor" in result.stderr
