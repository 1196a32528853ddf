import itertools

import pytest

from modelpact.sandbox.node import status
from modelpact.sandbox.node.container import restart_delays

WAITING = {"state": {"waiting": {}}, "lastState": {}}
RUNNING = {"state": {"running": {}}, "lastState": {}}
BACKING_OFF = {"state": {"waiting": {}}, "lastState": {"terminated": {"exitCode": 1}}}


def exited(code):
    return {"state": {"terminated": {"exitCode": code}}, "lastState": {}}


@pytest.mark.parametrize(
    ("policy", "initial", "main", "expected"),
    [
        ("Always", [], [RUNNING, WAITING], "Pending"),
        ("Always", [], [BACKING_OFF], "Running"),
        ("Always", [], [exited(0)], "Running"),
        ("Always", [exited(1)], [WAITING], "Pending"),
        ("OnFailure", [], [exited(1)], "Running"),
        ("OnFailure", [], [exited(0)], "Succeeded"),
        ("Never", [], [exited(1), RUNNING], "Running"),
        ("Never", [], [exited(1), exited(0)], "Failed"),
        ("Never", [exited(1)], [WAITING], "Failed"),
    ],
)
def test_the_phase_follows_the_containers_and_the_restart_policy(policy, initial, main, expected):
    assert status.phase(policy, initial, main, ended=False) == expected


def test_a_deleted_pod_ends_in_a_final_phase():
    assert status.phase("Always", [], [exited(0)], ended=True) == "Succeeded"
    assert status.phase("Always", [], [exited(0), WAITING], ended=True) == "Failed"


def test_an_unmet_readiness_gate_holds_back_the_pod_but_not_its_containers():
    pod = {
        "spec": {"containers": [{"name": "a"}], "readinessGates": [{"conditionType": "warm"}]},
        "status": {},
    }

    found = status.conditions(pod, [RUNNING | {"name": "a", "ready": True}], "Running", mounted=True)

    assert {item["type"]: item["reason"] for item in found if item["status"] == "False"} == {
        "Ready": "ReadinessGatesNotReady"
    }


def test_a_condition_keeps_its_time_until_its_status_changes():
    before = status.with_transition_times(
        [{"type": "A", "status": "True"}, {"type": "B", "status": "True"}], [], "then"
    )

    after = status.with_transition_times(
        [{"type": "A", "status": "True"}, {"type": "B", "status": "False"}], before, "now"
    )

    assert [item["lastTransitionTime"] for item in after] == ["then", "now"]


def test_restart_delays_double_up_to_five_minutes():
    assert list(itertools.islice(restart_delays(), 8)) == [0, 10, 20, 40, 80, 160, 300, 300]
