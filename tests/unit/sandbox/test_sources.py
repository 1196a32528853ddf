import pytest

from modelpact.sandbox.environment import network_variables
from modelpact.sandbox.node import context, pod_spec

POD = {
    "metadata": {"name": "p", "labels": {"a.io/b": "c"}},
    "spec": {
        "containers": [
            {"name": "main", "resources": {"limits": {"cpu": "1500m"}, "requests": {"memory": "1G"}}}
        ]
    },
    "status": {"podIP": "127.9.9.9"},
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [("status.podIP", "127.9.9.9"), ("metadata.labels['a.io/b']", "c"), ("metadata.labels", 'a.io/b="c"')],
)
def test_a_field_reference_reads_the_pod(path, expected):
    assert pod_spec.downward(POD, {"fieldRef": {"fieldPath": path}}) == expected


@pytest.mark.parametrize(
    ("resource", "divisor", "expected"),
    [
        ("limits.cpu", "0", "2"),
        ("limits.cpu", "1m", "1500"),
        ("requests.memory", "1Mi", "954"),
        ("limits.memory", "1Gi", "256"),
    ],
)
def test_a_resource_is_rounded_up_and_a_missing_limit_is_the_nodes(resource, divisor, expected):
    assert (
        pod_spec.downward(POD, {"resourceFieldRef": {"resource": resource, "divisor": divisor}}, "main")
        == expected
    )


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        ("nvcr.io/nvidia/tritonserver:25.10-py3", "tritonserver"),
        ("localhost:5000/modelpact@sha256:abc", "modelpact"),
        ("modelpact/other", "other"),
    ],
)
def test_an_image_is_known_by_the_end_of_its_repository(reference, name):
    assert context.image_name(reference) == name


def test_only_network_and_trust_settings_reach_containers():
    passed = dict.fromkeys(
        ["https_proxy", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "HF_ENDPOINT", "HF_HUB_OFFLINE"], "x"
    )
    private = dict.fromkeys(["HF_TOKEN", "AWS_ACCESS_KEY_ID", "KUBECONFIG", "HOME"], "x")

    assert network_variables(passed | private) == passed


def test_a_projected_folder_is_swapped_whole_and_only_when_it_differs(tmp_path):
    pod_spec.project(tmp_path, {"a": b"1", "gone": b"1"})
    first = (tmp_path / "..data").resolve()

    pod_spec.project(tmp_path, {"a": b"1", "gone": b"1"})
    assert (tmp_path / "..data").resolve() == first

    pod_spec.project(tmp_path, {"a": b"2", "sub/b": b"3"})
    assert not first.exists()
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["a", "sub"]
    assert [(tmp_path / name).read_bytes() for name in ("a", "sub/b")] == [b"2", b"3"]
