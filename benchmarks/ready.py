"""From creating the resource to Ready on a real kubelet, against the faster of two bare Deployments."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import minilm
from benchmarks.figures import AtMost, CannotRun, Figure, alternate
from benchmarks.minilm import NAME, Work
from modelpact.api.deployment import ModelDeployment
from modelpact.api.names import AGENT_PORT, HTTP_PORT
from modelpact.api.schema import Json
from modelpact.artifacts.inspection import inspect_model
from modelpact.render.pbtxt import config_text
from modelpact.sandbox.cluster import controlplane
from modelpact.sandbox.host import SandboxError
from tests.e2e import helm
from tests.e2e.__main__ import values
from tests.e2e.node import images, machine, namespaces, programs
from tests.scenarios.cluster import Installed, eventually, fetch
from tests.scenarios.tenant import GROUP, Tenant, condition
from tests.servers import s3

ROUNDS = 7
BARE = ("a Triton that reads the bucket", "a Triton with an init container")
DOWNLOAD = """\
import os, shutil, sys, urllib.request
for name in sys.argv[2:]:
    os.makedirs(os.path.dirname(f"/models/{name}"), exist_ok=True)
    with open(f"/models/{name}", "wb") as file:
        shutil.copyfileobj(urllib.request.urlopen(f"{sys.argv[1]}/{name}"), file, 2**20)
"""


def reading_the_bucket(team: Tenant) -> Json:
    """Triton's own S3 client fetches the repository."""
    triton = container(
        "triton", "tritonserver", f"--model-repository=s3://{team.s3.endpoint}/{team.namespace}"
    )
    triton["envFrom"] = [{"secretRef": {"name": "storage"}}]
    triton["env"] = [
        {"name": "AWS_DEFAULT_REGION", "value": s3.REGION},
        {"name": "AWS_EC2_METADATA_DISABLED", "value": "true"},
    ]
    return deployment(team, triton)


def with_init_container(team: Tenant) -> Json:
    """Plain HTTP from a public bucket, which starts sooner than any S3 client."""
    files = (f"{NAME}/config.pbtxt", f"{NAME}/1/model.onnx")
    init = container("fetch", "python3", "-c", DOWNLOAD, f"{team.s3.endpoint}/{team.namespace}", *files)
    triton = container("triton", "tritonserver", "--model-repository=/models")
    init["volumeMounts"] = triton["volumeMounts"] = [{"name": "models", "mountPath": "/models"}]
    return deployment(team, triton, initContainers=[init], volumes=[{"name": "models", "emptyDir": {}}])


def container(name: str, *args: str) -> Json:
    confined = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {"name": name, "image": images.TRITON, "args": list(args), "securityContext": confined}


def deployment(team: Tenant, triton: Json, **pod: object) -> Json:
    """Probed as often as Kubernetes allows."""
    probe = {"httpGet": {"path": "/v2/health/ready", "port": HTTP_PORT}, "periodSeconds": 1}
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    pod |= {
        "containers": [triton | {"readinessProbe": probe}],
        "securityContext": user,
        "automountServiceAccountToken": False,
    }
    labels = {"app": NAME}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return team.manifest("apps/v1", "Deployment", NAME, spec=spec)


def until_ready(
    team: Tenant, root: str, manifest: Json, is_ready: Callable[[Json], bool]
) -> dict[str, float]:
    """Creates it, times it, and leaves the namespace without pods."""
    plural, client = f"{manifest['kind'].lower()}s", team.cluster.client
    path, headers = f"{root}/namespaces/{team.namespace}/{plural}", {"Content-Type": "application/json"}
    events = team.cluster.open(f"{path}?watch=true&resourceVersion=0&timeoutSeconds=180")
    start = time.perf_counter()
    created = client.call_api(*client.param_serialize("POST", path, header_params=headers, body=manifest))
    if created.status != 201:
        raise RuntimeError(created.read().decode())
    if not any(is_ready({"status": {}} | json.loads(line)["object"]) for line in events):
        raise RuntimeError(f"it did not become ready:\n{team.kubectl('describe', f'{plural},pods')}")
    result = {"seconds": time.perf_counter() - start}
    events.close()

    (address,) = (pod["status"]["podIP"] for pod in team.list("pods"))
    result["compute"] = Work.of(f"http://{address}:{HTTP_PORT}").compute
    if manifest["kind"] == "ModelDeployment":
        timings = json.loads(fetch(f"http://{address}:{AGENT_PORT}/report"))["timings"]
        result |= {run: timing["seconds"] for run, timing in timings.items()}
    team.kubectl("delete", plural, NAME)
    eventually(lambda: not team.list("replicasets", "/apis/apps/v1"), "the ReplicaSet to go")
    team.kubectl("delete", "pods", "--all", "--grace-period=1")
    return result


def on_node(results: Path) -> None:
    kubeconfig = os.environ["KUBECONFIG"]
    helm.Release(kubeconfig).apply(values(images.MODELPACT, images.TRITON))
    cluster = Installed(kubeconfig, controlplane.programs() / "kubectl", machine.ADDRESS)
    with s3.s3_server(results.with_name("s3"), cluster.host) as server:
        team, model = Tenant(cluster, server, results.parent), minilm.file()
        uri = team.upload(f"{NAME}/1", model) + model.name
        ours = minilm.manifest(uri=uri, secretRef={"name": "storage"})
        config = inspect_model(ModelDeployment.model_validate(ours), model).configs[NAME]
        server.put(f"{team.namespace}/{NAME}/config.pbtxt", config_text(config).encode())
        server.publish(team.namespace)
        sides = (
            lambda: until_ready(team, GROUP, ours, lambda it: condition(it, "Ready").get("status") == "True"),
            *(
                partial(
                    until_ready, team, "/apis/apps/v1", bare, lambda it: it["status"].get("readyReplicas")
                )
                for bare in (reading_the_bucket(team), with_init_container(team))
            ),
        )
        alternate(1, *sides)  # Fills the page cache.
        results.write_text(json.dumps(alternate(ROUNDS, *sides)))


def measure() -> Iterator[Figure]:
    try:
        programs.require_host()
    except SandboxError as error:
        raise CannotRun(str(error).partition(". ")[0]) from error
    for install in (helm.program, s3.program, minilm.file):  # The node has no route out.
        install()
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.json")
        if namespaces.run([sys.executable, "-m", __name__, str(results)]):
            raise RuntimeError(f"the run on the node failed; its logs are in {namespaces.LOGS}")
        ours, *bare = json.loads(results.read_text())
    baselines = [[run["seconds"] for run in side] for side in bare]
    baseline, net = min(baselines, key=median), [run["seconds"] - run["compute"] for run in ours]
    yield Figure("less the model's compute time for the probes", "s", net, baseline, AtMost(1.3))
    yield Figure("with it", "s", [run["seconds"] for run in ours], baseline)
    parts = {"compute": "that compute time", "Load": "the load", "Full": "the full suite", "Gate": "the gate"}
    for key, name in parts.items():
        yield Figure(name, "s", [run[key] for run in ours])
    for name, seconds in zip(BARE, baselines, strict=True):
        yield Figure(f"the baseline is the faster of: {name}", "s", seconds)


if __name__ == "__main__":
    on_node(Path(sys.argv[1]))
