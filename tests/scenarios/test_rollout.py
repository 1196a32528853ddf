from tests import models
from tests.scenarios.cluster import eventually
from tests.scenarios.tenant import CRASH, codes, condition


def names(pods):
    return {pod["metadata"]["name"] for pod in pods}


def test_good_bad_good_loses_no_request_and_the_bad_model_answers_none(team):
    team.deploy(team.multiplier(2), replicas=2)
    first = team.wait("Ready")["status"]
    pods = names(team.pods())

    with team.traffic() as outcomes:
        team.deploy(team.mixer(), replicas=2)
        refused = team.wait("Stalled", reason="BatchCrosstalk")
        eventually(lambda: names(team.pods()) == pods, "the refused pod to be removed")
        while_refused = set(outcomes)

        team.deploy(team.multiplier(3), replicas=2)
        recovered = team.wait("Ready")
        eventually(lambda: outcomes[-10:] == [3] * 10)

    assert while_refused == {2}
    assert set(outcomes) == {2, 3}
    assert refused["status"]["servingRevision"] == first["servingRevision"]
    assert refused["status"]["attemptedRevision"] != first["servingRevision"]
    assert refused["status"]["artifactDigest"] == first["artifactDigest"]
    assert condition(refused, "Available")["status"] == "True"
    assert refused["status"]["violations"][0]["tensor"] == "scores"
    assert "turn batching off" in condition(refused, "Stalled")["message"]
    assert codes(recovered) == []
    verdicts = sorted(
        (event["type"], event["reason"]) for event in team.events() if event["reason"] != "Serving"
    )
    assert verdicts == [("Normal", "Verified"), ("Normal", "Verified"), ("Warning", "BatchCrosstalk")]


def test_a_refused_first_revision_keeps_no_pod_and_a_waiver_admits_it(team):
    uri = team.mixer()
    team.deploy(uri)
    refused = team.wait("Stalled", reason="BatchCrosstalk")
    eventually(lambda: not team.pods(), "the pod to be removed")
    assert condition(refused, "Available")["status"] == "False"

    team.kubectl("scale", "modeldeployment/model", "--replicas=2")
    team.wait("Stalled", reason="BatchCrosstalk")
    assert team.find("deployments", "model", "/apis/apps/v1")["spec"]["replicas"] == 0

    team.deploy(uri, verification={"waive": [{"code": "BatchCrosstalk", "reason": "known"}]}, replicas=1)
    status = team.wait("Ready")["status"]
    assert status["servingRevision"] == refused["status"]["attemptedRevision"]
    assert [(violation["code"], violation["severity"]) for violation in status["violations"]] == [
        ("BatchCrosstalk", "Warning")
    ]


def test_warn_serves_a_model_whose_dtype_is_not_the_contracts_and_reports_it(team):
    contract = models.contract([("features", "FP64", ["batch", 4])], [("scores", "FP32", ["batch", 4])])
    team.deploy(team.multiplier(2), contract=contract, verification={"policy": "Warn"})

    resource = team.wait("Ready", reason="ServingWithViolations")

    assert team.answers(2)
    assert condition(resource, "ContractSatisfied")["reason"] == "DtypeMismatch"
    assert resource["status"]["signature"]["inputs"][0]["dtype"] == "FP32"


def test_an_address_alone_works_and_later_revisions_are_held_to_what_it_served(team):
    def deploy(uri, **spec):
        team.deploy(uri, **{"contract": None, "batching": None, **spec})

    original = team.multiplier(2)
    deploy(original)
    first = team.wait("Ready")["status"]
    assert first["signature"] == {
        "inputs": [{"name": "features", "dtype": "FP32", "shape": [-1, 4], "contentsField": "fp32_contents"}],
        "outputs": [{"name": "scores", "dtype": "FP32", "shape": [-1, 4]}],
    }
    assert first["endpoints"]["grpc"] == f"model.{team.namespace}.svc:8001"

    narrower = team.upload("narrower", models.linear_model(team.folder / "model.onnx"))
    deploy(narrower)
    assert "[-1, 3]" in condition(team.wait("Stalled", reason="BreakingChange"), "Stalled")["message"]

    declared = models.contract([("features", "FP32", ["batch", 4])], [("scores", "FP32", ["batch", 3])])
    deploy(narrower, contract=declared)
    assert codes(team.wait("Ready")) == ["BreakingChange"]

    deploy(original)
    back = team.wait("Ready")
    assert (back["status"]["servingRevision"], codes(back)) == (first["servingRevision"], [])


def test_files_overwritten_at_the_same_address_serve_only_after_verify_at(team):
    team.deploy(team.multiplier(2, "latest"))
    first = team.wait("Ready")["status"]

    with team.traffic() as outcomes:
        team.mixer("latest")
        team.kubectl("scale", "modeldeployment/model", "--replicas=2")
        drifted = team.wait("Ready", also=lambda resource: codes(resource) == ["ArtifactDrift"])
        assert drifted["status"]["readyReplicas"] == 1
        assert drifted["status"]["violations"][0]["expected"] == first["artifactDigest"]

        refused = team.verify_again()
        assert condition(refused, "Stalled")["reason"] == "BatchCrosstalk"
        assert set(outcomes) == {2}

        team.multiplier(3, "latest")
        team.verify_again()
        last = team.wait("Ready")["status"]

    assert set(outcomes) <= {2, 3}
    assert team.answers(3)
    assert last["servingRevision"] != first["servingRevision"]
    assert last["artifactDigest"] != first["artifactDigest"]


def test_verification_applies_to_the_running_pod_and_never_takes_it_down(team):
    def sample(scores):
        tensors = {"inputs": ("features", [[1, 1, 1, 1]]), "outputs": ("scores", [scores])}
        return {"name": "known", **{side: [{"name": n, "data": data}] for side, (n, data) in tensors.items()}}

    uri = team.multiplier(2)
    team.deploy(uri)
    revision = team.wait("Ready")["status"]["servingRevision"]
    pods = names(team.pods())

    with team.traffic() as outcomes:
        team.deploy(uri, verification={"samples": [sample([5, 5, 5, 5])]})
        failing = team.wait("ContractSatisfied", "False", "SampleMismatch")
        team.deploy(uri, verification={"samples": [sample([2, 2, 2, 2])]})
        team.wait("ContractSatisfied")
        again = team.verify_again()

    assert condition(failing, "Ready")["status"] == "True"
    assert set(outcomes) == {2}
    assert (names(team.pods()), again["status"]["servingRevision"]) == (pods, revision)


def test_an_invalid_spec_leaves_the_model_serving(team):
    uri = team.multiplier(2)
    team.deploy(uri)
    team.wait("Ready")
    pods = names(team.pods())

    team.deploy(uri, model={"config": "max_batch_size: 99"})

    resource = team.wait("Stalled", reason="InvalidSpec")
    assert resource["status"]["violations"][0]["field"] == "spec.model.config"
    assert names(team.pods()) == pods
    assert team.answers(2)


def test_a_model_that_crashes_triton_twice_is_refused(team):
    team.deploy(team.python("crash", CRASH))

    resource = team.wait("Stalled", reason="InferenceFailed")

    assert "Triton stopped twice during the Inference check" in condition(resource, "Stalled")["message"]
    eventually(lambda: not team.pods(), "the pod to be removed")
