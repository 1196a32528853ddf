import base64
import io
import json
import subprocess
import sys
import time

import numpy as np
import yaml

from tests.command import errors, modelpact
from tests.generated import ROOT
from tests.scenarios.cluster import eventually
from tests.scenarios.tenant import CRASH, codes, condition, is_ready, restarts

# It goes wrong for good after 30 live requests, which hold a 4 as no probe does.
MOODY = """
if (inputs["features"] == 4).any() and getattr(self, "asked", 0) > 30:
    self.broken = True
self.asked = getattr(self, "asked", 0) + int((inputs["features"] == 4).any())
return {"scores": inputs["features"] * np.float32("nan" if hasattr(self, "broken") else 2)}
"""


def test_a_periodic_check_reports_a_model_gone_wrong_but_leaves_it_serving(team):
    team.deploy(team.python("moody", MOODY), verification={"interval": "1s"})
    team.wait("Ready")
    team.answers(2)

    for _ in range(35):
        team.ask()
    broken = team.wait("ContractSatisfied", "False", "NonFiniteOutput")
    assert condition(broken, "Ready")["status"] == "True"
    assert broken["status"]["readyReplicas"] == 1


def test_samples_come_from_a_config_map_and_from_beside_the_model(team):
    def npz(factor):
        stream = io.BytesIO()
        np.savez(stream, features=np.ones((2, 4)), scores=np.full((2, 4), factor))
        return stream.getvalue()

    def store(factor):
        files = {"known.npz": base64.b64encode(npz(factor)).decode()}
        team.cluster.apply(team.manifest("v1", "ConfigMap", "samples", binaryData=files))

    uri = team.multiplier(2, "sampled") + "model.onnx"
    team.s3.put(f"{team.namespace}/sampled/samples/real.npz", npz(2))
    samples = [
        {"name": "stored", "configMapRef": {"name": "samples"}},
        {"name": "real", "file": "samples/real.npz"},
    ]
    team.deploy(uri, verification={"samples": samples})
    team.wait("Reconciling", reason="SampleUnavailable")

    store(7)
    assert "the sample stored got 2 in place of 7" in str(team.wait("Stalled", reason="SampleMismatch"))

    store(2)
    team.verify_again()
    checks = {check["name"]: check["message"] for check in team.wait("Ready")["status"]["checks"]}
    assert checks["Samples"] == "2 answered, 2 against a known answer"


def test_the_example_of_one_connection_gets_its_warning_and_eight_connections_clear_it(team):
    example = ROOT / "examples/batching-unused"
    subprocess.run([sys.executable, example / "make_model.py"], cwd=team.folder, check=True)
    spec = yaml.safe_load((example / "resource.yaml").read_text())["spec"] | {"contract": None, "model": None}
    team.deploy(team.upload("classifier", team.folder / "model/model.onnx"), name="classifier", **spec)
    team.wait("Ready", name="classifier")
    eventually(lambda: team.ask("classifier"))

    for connections, expected in ((1, ["BatchingUnused"]), (8, [])):
        subprocess.run(
            [sys.executable, example / "client.py", team.address("classifier"), str(connections)], check=True
        )
        team.wait(
            "ContractSatisfied",
            name="classifier",
            also=lambda found, expected=expected: codes(found) == expected,
        )


def test_requests_that_keep_failing_are_a_warning(team):
    picky = "assert (inputs['features'] != 4).all()\nreturn {'scores': inputs['features']}"
    team.deploy(team.python("picky", picky), batching=None, verification={"interval": "1s"})
    team.wait("Ready")

    with team.traffic(answering=False):
        resource = team.wait("ContractSatisfied", also=lambda found: codes(found) == ["RequestsFailing"])

    assert condition(resource, "Ready")["reason"] == "Serving"


def test_status_follows_a_rollout_and_exits_with_its_verdict(team):
    def status(*options):
        return modelpact(
            "status", "model", "-n", team.namespace, "--kubeconfig", team.cluster.kubeconfig, *options
        )

    assert status().returncode == 2
    team.deploy(team.mixer())

    refused = status("--wait")

    assert refused.returncode == 1
    assert "error BatchCrosstalk" in refused.stdout
    assert "is being" in refused.stderr
    assert errors(json.loads(status("-o", "json").stdout)) == ["BatchCrosstalk"]


def test_a_sample_that_crashes_triton_is_tried_once_and_on_one_pod(team):
    fragile = f"if (inputs['features'] == 13).any():\n    {CRASH}\nreturn {{'scores': inputs['features']}}"
    uri, often = team.python("fragile", fragile), {"interval": "1s"}
    team.deploy(uri, replicas=2, verification=often)
    team.wait("Ready")

    unlucky = {"name": "unlucky", "inputs": [{"name": "features", "data": [[13, 0, 0, 0]]}]}
    team.deploy(uri, replicas=2, verification=often | {"samples": [unlucky]})

    resource = team.wait("ContractSatisfied", "False", "InferenceFailed")
    assert "during the Samples check" in resource["status"]["violations"][0]["message"]
    eventually(lambda: [restarts(pod)["triton"] for pod in team.pods() if is_ready(pod)] in ([0, 1], [1, 0]))
    time.sleep(4)
    assert sorted(restarts(pod)["triton"] for pod in team.pods() if is_ready(pod)) == [0, 1]
