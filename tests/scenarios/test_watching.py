import base64
import io

import numpy as np

from tests.scenarios.tenant import codes, condition

# It goes wrong for good after 30 live requests, which hold a 4 as no probe does.
MOODY = """
if (inputs["features"] == 4).any() and getattr(self, "asked", 0) > 30:
    self.broken = True
self.asked = getattr(self, "asked", 0) + int((inputs["features"] == 4).any())
return {"scores": inputs["features"] * np.float32("nan" if hasattr(self, "broken") else 2)}
"""


def test_periodic_checks_report_unused_batching_and_a_model_gone_wrong_but_leave_it_serving(team):
    team.deploy(team.python("moody", MOODY), verification={"interval": "1s"})
    team.wait("Ready")
    team.answers(2)

    assert {team.ask() for _ in range(25)} == {2}
    unused = team.wait("ContractSatisfied", also=lambda resource: codes(resource) == ["BatchingUnused"])
    assert unused["status"]["violations"][0]["stage"] == "Traffic"

    for _ in range(10):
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
    checks = {each["name"]: each["message"] for each in team.wait("Ready")["status"]["checks"]}
    assert checks["Samples"] == "2 answered, 2 against a known answer"
