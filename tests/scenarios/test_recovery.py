import time

import pytest

from tests.scenarios.cluster import eventually, settled
from tests.scenarios.tenant import is_ready, restarts

APPS = "/apis/apps/v1"


def versions(team):
    objects = [
        team.resource(),
        *team.list("deployments", APPS),
        *(child for plural in ("services", "configmaps", "pods") for child in team.list(plural)),
        *team.events(),
    ]
    return {child["metadata"]["uid"]: child["metadata"]["resourceVersion"] for child in objects}


@pytest.mark.alone
def test_a_restarted_operator_restarts_no_pod_retries_no_refusal_and_writes_nothing(team):
    team.deploy(team.multiplier(2), verification={"interval": "1s"})
    team.wait("Ready")
    team.deploy(team.mixer())
    team.wait("Stalled", also=lambda resource: resource["status"]["replicas"] == 1)
    eventually(lambda: len(team.list("pods")) == 1, "the refused pod to be gone")
    before = settled(lambda: versions(team))

    with team.cluster.operator_stopped():
        assert team.answers(2)
    # Another resource's status shows that the new operator is at work.
    team.deploy("s3://none/none", name="witness", replicas=0)
    team.wait("Reconciling", reason="ScaledToZero", name="witness")
    time.sleep(3)

    after = versions(team)
    assert {uid: after.get(uid) for uid in before} == before
    assert len(team.list("pods")) == 1


@pytest.mark.alone
def test_with_the_operator_down_triton_the_agent_and_the_pod_all_come_back(team):
    loads = "import os\nreturn {'scores': inputs['features'] * np.float32(os.getpid())}"
    team.deploy(team.python("pid", loads))
    team.wait("Ready")
    first = eventually(team.ask)

    def back_with(**counts):
        return eventually(lambda: is_ready(team.pods()[0]) and restarts(team.pods()[0]) == counts)

    with team.cluster.operator_stopped():
        team.cluster.kill(team.pods()[0], "agent")
        back_with(agent=1, triton=0)
        assert eventually(team.ask) == first, "a restarted agent loaded the model again"

        team.cluster.kill(team.pods()[0], "triton")
        back_with(agent=1, triton=1)
        assert eventually(team.ask)

        team.kubectl("delete", "pod", team.pods()[0]["metadata"]["name"], "--wait=false")
        back_with(agent=0, triton=0)
        assert eventually(team.ask)

    team.wait("Ready")


def test_drift_in_any_child_is_repaired_and_no_request_is_lost(team):
    team.deploy(team.multiplier(2))
    revision = team.wait("Ready")["status"]["servingRevision"]
    record = f"model-{revision}"

    def state():
        service = team.find("services", "model")["spec"]
        return (
            team.find("deployments", "model", APPS)["spec"],
            {key: service[key] for key in ("selector", "ports", "type")},
            team.find("configmaps", record)["data"],
        )

    wanted = state()
    sidecar = '{"spec": {"template": {"spec": {"containers": [{"name": "extra", "image": "busybox"}]}}}}'
    with team.traffic() as outcomes:
        for edit in (
            ("set", "env", "deployment/model", "SURPRISE=1"),
            ("set", "image", "deployment/model", "triton=example.com/other:1"),
            ("patch", "deployment/model", "-p", sidecar),
            ("scale", "deployment/model", "--replicas=2"),
            ("patch", "service/model", "-p", '{"spec": {"ports": [{"name": "agent", "port": 8090}]}}'),
            ("patch", "configmap", record, "-p", '{"data": {"record.json": "{}", "note": "mine"}}'),
            ("delete", "configmap", record),
        ):
            team.kubectl(*edit)
            eventually(lambda: team.find("configmaps", record) and state() == wanted, f"the repair of {edit}")
    assert set(outcomes) == {2}

    team.kubectl("delete", "deployment,service", "model")
    eventually(lambda: team.find("services", "model") and team.find("deployments", "model", APPS))
    assert state() == wanted
    assert team.answers(2)


def test_deleting_the_resource_removes_everything_and_its_name_can_be_used_again(team):
    team.deploy(team.multiplier(2))
    resource = team.wait("Ready")
    assert "finalizers" not in resource["metadata"]

    team.kubectl("delete", "modeldeployment", "model")
    team.deploy(team.multiplier(3))
    team.wait("Ready")
    assert team.answers(3)

    team.kubectl("delete", "modeldeployment", "model")
    ours = "app.kubernetes.io/managed-by=modelpact"
    for plural, root in (
        ("deployments", APPS),
        *((plural, "/api/v1") for plural in ("services", "configmaps", "pods")),
    ):
        eventually(lambda plural=plural, root=root: not team.list(plural, root, ours), f"no {plural}")


def test_somebody_elses_service_is_not_taken_over(team):
    spec = {"selector": {"app": "theirs"}, "ports": [{"port": 80}]}
    team.cluster.apply(team.manifest("v1", "Service", "model", spec=spec))
    theirs = team.find("services", "model")

    team.deploy(team.multiplier(2))

    team.wait("Stalled", reason="NameTaken")
    assert team.find("services", "model") == theirs
    assert team.list("deployments", APPS) == []
    team.kubectl("delete", "service", "model")
    team.wait("Ready")
