from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from modelpact.agentapi.report import AgentReport, Phase
from modelpact.api.deployment import Metadata
from modelpact.controller.deployments.capacity import gpu_wait, stuck_pods
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.request import read_request
from modelpact.controller.deployments.rollout import decide
from modelpact.controller.deployments.status import status_of
from modelpact.controller.pods import Pod
from modelpact.render.defaults import Defaults
from modelpact.render.record import spec_hash
from tests.unit.operations.specs import manifest, resource, template

START = datetime(2026, 1, 1, tzinfo=UTC)
GPU, DRA = {"gpu": {}}, {"pod": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}}
NO_GPU = "1 Insufficient nvidia.com/gpu"


def observed(*pods, deployment=None, **spec):
    return Observed(Metadata(name="model"), read_request(manifest(**spec)), pods=pods, deployment=deployment)


def pod(revision, triton, condition, **spec):
    made = template(revision, **triton)
    metadata = made["metadata"] | {"name": revision, "creationTimestamp": START.isoformat()}
    return Pod.of({"metadata": metadata, "spec": made["spec"] | spec, "status": {"conditions": [condition]}})


def serving(triton=GPU):
    return pod("old", triton, {"type": "Ready", "status": "True"}, nodeName="node")


def pending(triton=GPU, why=NO_GPU):
    message = f"0/2 nodes are available: {why}. preemption: 0/2 nodes are available: {NO_GPU}."
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return pod("new", triton, condition)


@pytest.mark.parametrize(
    ("old", "new", "why", "replace_helps"),
    [
        (GPU, GPU, NO_GPU, True),
        (GPU, GPU, f"{NO_GPU}, 1 node(s) had untolerated taint", True),
        (DRA, DRA, "2 cannot allocate all claims", True),
        (GPU, {"gpu": {"count": 2}}, NO_GPU, False),
        (GPU, {"gpu": {"product": "H100"}}, NO_GPU, False),
    ],
)
def test_an_update_waits_for_a_gpu_and_replace_is_advised_only_if_it_would_free_one(
    old, new, why, replace_helps
):
    waiting = pending(new, why)
    obstacle = gpu_wait(observed(serving(old), waiting, triton=new), waiting)
    assert obstacle.reason == "WaitingForGpu"
    assert ("Replace" in obstacle.message) == replace_helps


@pytest.mark.parametrize(
    ("others", "triton", "why"),
    [
        ([], GPU, NO_GPU),
        ([serving({})], GPU, NO_GPU),
        ([replace(serving(), revision="new")], GPU, NO_GPU),
        ([replace(serving(), node=None)], GPU, NO_GPU),
        ([serving()], GPU, "1 Insufficient memory"),
        ([serving()], GPU, "1 Insufficient nvidia.com/gpu.shared"),
        ([serving()], GPU | {"updateStrategy": "Replace"}, NO_GPU),
    ],
)
def test_any_other_shortage_is_not_blamed_on_the_old_pods(others, triton, why):
    waiting = pending(triton, why)
    assert gpu_wait(observed(*others, waiting, triton=triton), waiting) is None


@pytest.mark.parametrize(
    ("replicas", "ready", "waiting", "minutes", "stuck"),
    [
        (3, 2, 1, 9, 0),
        (3, 2, 1, 10, 1),
        (3, 1, 2, 10, 2),
        (3, 3, 1, 60, 0),
        (3, 2, 0, 60, 0),
        (3, 1, 1, 60, 1),
    ],
)
def test_only_a_replica_that_is_overdue_stops_holding_a_drain_up(replicas, ready, waiting, minutes, stuck):
    seen = observed(*[serving()] * ready, *[pending()] * waiting, replicas=replicas)
    assert stuck_pods(seen, START + timedelta(minutes=minutes)) == stuck


def test_a_gpu_that_a_stopping_pod_is_about_to_free_is_no_shortage():
    seen = replace(observed(serving(), pending(), triton=GPU), leaving=(serving(),))
    assert gpu_wait(seen, pending()).reason == "RollingOut"


def test_a_pod_that_waited_an_hour_for_a_node_has_ten_minutes_to_start():
    placed = START + timedelta(hours=1)
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": placed.isoformat()}
    seen = observed(pod(spec_hash(resource().spec), {}, scheduled, nodeName="node"))
    statuses = (
        status_of(seen, decide(seen, Defaults()), placed + timedelta(minutes=each)) for each in (9, 11)
    )
    assert [bool(each.condition("Stalled")) for each in statuses] == [False, True]


def test_pods_that_a_quota_refuses_stop_holding_a_drain_up():
    failure = {"type": "ReplicaFailure", "status": "True", "lastTransitionTime": START.isoformat()}
    seen = observed(serving(), replicas=3, deployment={"status": {"conditions": [failure]}})
    assert [stuck_pods(seen, START + timedelta(minutes=each)) for each in (9, 10)] == [0, 2]


@pytest.mark.parametrize(
    ("phase", "silent_minutes", "state", "reason"),
    [
        (Phase.FETCHING, 0, "Reconciling", "Fetching"),
        (Phase.LOADING, 0, "Reconciling", "Loading"),
        (None, 1, "Reconciling", "Starting"),
        (None, 11, "Stalled", "Starting"),
    ],
)
def test_an_hours_load_is_no_stall_even_if_a_report_is_missed(phase, silent_minutes, state, reason):
    now = START + timedelta(hours=1)
    loading = Pod(
        "pod",
        spec_hash(resource().spec),
        START,
        address="10.0.0.1",
        report=phase and AgentReport(phase=phase),
        last_seen=now - timedelta(minutes=silent_minutes),
    )
    seen = observed(loading)
    assert status_of(seen, decide(seen, Defaults()), now).condition(state).reason == reason
