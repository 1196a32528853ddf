"""What a model pod mounts."""

import base64

import pytest

from tests import models
from tests.e2e.helm import NAMESPACE, RELEASE

HOSTNAME = "kubernetes.io/hostname"


@pytest.fixture
def disk(neighbour, tmp_path):
    """The fields of a PersistentVolume for a folder on a node, where root has put linear.onnx."""
    cluster = neighbour.cluster
    operator = cluster.get(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{RELEASE}")
    folder = {"path": f"/var/lib/modelpact-{neighbour.namespace}", "type": "DirectoryOrCreate"}
    writer = {
        "name": "writer",
        "image": operator["spec"]["template"]["spec"]["containers"][0]["image"],
        "command": ["sleep", "600"],
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": "disk", "mountPath": "/disk"}],
    }
    pod = {"containers": [writer], "volumes": [{"name": "disk", "hostPath": folder}]}
    unrestricted = "pod-security.kubernetes.io/enforce=privileged"
    cluster.kubectl("label", "--overwrite", "namespace", neighbour.namespace, unrestricted)
    cluster.apply(neighbour.manifest("v1", "Pod", "writer", spec=pod))
    neighbour.kubectl("wait", "pod/writer", "--for=condition=Ready", "--timeout=3m")
    model = base64.b64encode(models.linear_model(tmp_path / "linear.onnx").read_bytes()).decode()
    neighbour.kubectl("exec", "-i", "writer", "--", "sh", "-c", "base64 -d > /disk/linear.onnx", input=model)

    node = cluster.get(f"/api/v1/nodes/{neighbour.find('pods', 'writer')['spec']['nodeName']}")
    there = {"key": HOSTNAME, "operator": "In", "values": [node["metadata"]["labels"][HOSTNAME]]}
    yield {
        "hostPath": folder,
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [there]}]}},
    }
    neighbour.kubectl("exec", "writer", "--", "rm", "/disk/linear.onnx")


@pytest.fixture
def claim(team, disk):
    terms, size = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}, {"storage": "1Mi"}
    request = {"volumeName": team.namespace, "resources": {"requests": size}}
    team.cluster.apply(
        team.manifest("v1", "PersistentVolume", team.namespace, spec=terms | disk | {"capacity": size}),
        team.manifest("v1", "PersistentVolumeClaim", "models", spec=terms | request),
    )
    yield "models"
    team.cluster.kubectl("delete", "persistentvolume", team.namespace, "--wait=false")


def test_a_model_is_served_from_a_claim(team, claim):
    team.deploy(f"pvc://{claim}/linear.onnx", contract=None)
    team.wait("Ready")
    team.answers((60, 70, 80))


def test_shared_memory_is_not_held_to_the_runtimes_64_mib(team):
    team.deploy(team.multiplier(2), triton={"resources": {"limits": {"memory": "1Gi"}}})
    team.wait("Ready")
    fill = "head -c 128M /dev/zero > /dev/shm/tensor && wc -c < /dev/shm/tensor"
    assert int(team.kubectl("exec", "deployment/model", "--", "sh", "-c", fill)) == 128 * 2**20
