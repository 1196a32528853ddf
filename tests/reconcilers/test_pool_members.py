"""What passes between a pool, its members and its agents, and what that costs."""

import json

import pytest

from tests.fake.cluster import POOL
from tests.fake.storage import model_uri


def join(cluster, name, memory="100Mi", **spec):
    cluster.deploy(name, model_uri(name), pool={"name": "shared", "memory": memory}, **spec)


def members_in(requests):
    """Return the ModelDeployments that these API requests name."""
    paths = (request.path.partition("?")[0] for request in requests)
    return {
        path.split("/modeldeployments/")[1].split("/")[0] for path in paths if "/modeldeployments/" in path
    }


def test_edits_in_a_pool_of_400_touch_only_the_members_that_they_concern(cluster):
    cluster.pool("shared", memory="1Gi")
    serving, waiting = [f"small-{index}" for index in range(8)], [f"large-{index}" for index in range(392)]
    for name in serving:
        join(cluster, name, "10Mi")
    for name in waiting:
        join(cluster, name, "1Gi")
    cluster.run(60)
    assert {cluster.state(name) for name in serving} == {("Ready", "Serving")}
    assert {cluster.state(name) for name in waiting} == {("Stalled", "DoesNotFit")}

    def cost(edit, *arguments, **spec):
        with cluster.requests() as (reads, writes):
            edit(*arguments, **spec)
            cluster.run(40)
        assert (len(reads) < 200, len(writes) < 25) == (True, True), (len(reads), len(writes))
        return members_in(reads + writes)

    assert cost(cluster.edit, "shared", POOL, disruptionBudget={"maxUnavailable": 2}) == set()
    assert cost(cluster.edit, "shared", POOL, allowGrpcRoutes=True) == set()
    assert cost(cluster.edit, "small-0", pool={"memory": "200Mi"}) == {"small-0"}
    assert cost(cluster.edit, "small-1", replicas=0) == {"small-1"}
    assert cost(cluster.edit, "large-0", pool={"memory": "900Mi"}) == {"large-0"}
    assert "needs 900Mi" in cluster.condition("large-0", "Stalled")["message"]


def test_a_change_of_a_pools_memory_reaches_only_the_members_that_lack_room(cluster):
    cluster.pool("shared", memory="1Gi")
    for name, memory in (("small", "10Mi"), ("large", "600Mi"), ("huge", "9Gi")):
        join(cluster, name, memory)
    cluster.run(30)
    with cluster.requests() as (reads, writes):
        cluster.edit("shared", POOL, memory="2Gi")
        cluster.wait_for("large")
    assert members_in(reads + writes) == {"large", "huge"}
    assert "offers 2Gi" in cluster.condition("huge", "Stalled")["message"]


def test_a_member_hears_when_its_pool_lists_its_secret(cluster):
    cluster.pool("shared")
    join(cluster, "ranker", model={"secretRef": {"name": "s3"}})
    cluster.wait_for("ranker", "Stalled", "StorageNotInPool")
    cluster.edit("shared", POOL, secretRefs=[{"name": "s3"}])
    cluster.wait_for("ranker")


@pytest.fixture
def serving_pool(cluster):
    cluster.pool("shared")
    join(cluster, "old")
    cluster.wait_for("old")
    cluster.run(5)
    return cluster


def test_an_agent_that_never_applies_its_assignments_is_asked_less_and_less_and_then_named(serving_pool):
    cluster = serving_pool
    (pod,) = cluster.pods("shared", POOL)
    frozen = cluster.node.pods[pod["metadata"]["uid"]].agent.report()
    cluster.node.edit_report = lambda *_: frozen
    join(cluster, "new")
    cluster.run(minutes=4)
    with cluster.requests() as (reads, writes):
        cluster.run(minutes=5)
    assert len(writes) <= 2
    assert sum("/modelpools/shared" in request.path for request in reads) < 30
    assert (cluster.state("shared", POOL)[0], cluster.state("new")[0]) == ("Ready", "Reconciling")

    cluster.run(minutes=2)
    stalled = ("Stalled", "ConfigNotApplied")
    assert (cluster.state("shared", POOL), cluster.state("new")) == (stalled, stalled)
    assert pod["metadata"]["name"] in cluster.condition("new", "Stalled")["message"]
    assert cluster.state("old")[0] == "Ready"

    cluster.node.edit_report = lambda _, report: report
    cluster.wait_for("new", minutes=1)
    cluster.wait_for("shared", kind=POOL, minutes=1)


def test_an_error_that_the_agent_reports_for_one_model_is_in_that_members_status(serving_pool):
    cluster = serving_pool
    error = {
        "code": "ArtifactUnavailable",
        "severity": "Error",
        "stage": "Artifact",
        "message": "the disk is full",
        "fix": "free some space",
    }

    def edit(_, report):
        failing = (
            {"new": {"uid": new["uid"], "errors": [error]}} if (new := report["seats"].get("new")) else {}
        )
        return report | {"seats": report["seats"] | failing}

    cluster.node.edit_report = edit
    join(cluster, "new")
    cluster.wait_for("new", "Reconciling", "ArtifactUnavailable", minutes=1)
    assert "the disk is full. Fix: free some space" in cluster.condition("new", "Ready")["message"]
    cluster.wait_for("new", "Stalled", "ArtifactUnavailable", minutes=11)
    assert cluster.state("old")[0] == "Ready"


def test_a_dedicated_pod_whose_mount_never_changes_is_also_patched_less_and_less(cluster):
    cluster.node.edit_report = lambda _, report: report | {"edition": "stuck"}
    cluster.deploy("ranker", model_uri("a"))
    cluster.run(minutes=1)
    with cluster.requests() as (_, writes):
        cluster.run(minutes=1)
    assert len(writes) <= 2


def stored_request(cluster, member):
    config_map = cluster.server.get("ConfigMap", f"{member}.placement-shared")
    return config_map and json.loads(config_map["data"]["request.json"])


def test_a_members_request_is_stored_where_kubectl_shows_it(serving_pool):
    cluster = serving_pool
    revision = cluster.status("old")["servingRevision"]
    cluster.edit("old", model={"uri": model_uri("next", load_seconds=30), "name": "ranker"})
    cluster.run(5)
    request = stored_request(cluster, "old")
    assert (request["pool"], request["copies"], request["stable"]["revision"]) == ("shared", 1, revision)
    assert (request["candidate"]["servedName"], request["candidate"]["memory"]) == ("ranker", 100 * 2**20)

    cluster.edit("old", pool=None)
    cluster.wait_for("old")
    cluster.wait(lambda: stored_request(cluster, "old") is None)


def test_a_restart_writes_no_request_and_no_status(serving_pool):
    cluster = serving_pool
    join(cluster, "huge", "9Gi")
    cluster.wait_for("huge", "Stalled", "DoesNotFit")
    cluster.run(5)
    version = cluster.server.version
    with cluster.requests() as (_, writes):
        cluster.restart_operator()
        cluster.run(20)
    assert cluster.server.version == version
    assert not [request for request in writes if ".placement-" in request.path]


def test_a_new_operator_rolls_a_pool_from_the_stored_requests_alone(serving_pool):
    cluster = serving_pool
    cluster.stop_operator()
    cluster.fail(503, "/modeldeployments/old")
    cluster.edit("shared", POOL, maxConnectionAge="1s")
    cluster.restart_operator()
    cluster.wait_for("shared", kind=POOL)
    assert cluster.answers("old") == {model_uri("old")}


def test_a_member_with_no_stored_request_keeps_its_copy_and_name_until_it_is_reconciled(serving_pool):
    cluster = serving_pool
    cluster.stop_operator()
    cluster.server.delete("ConfigMap", "old.placement-shared")
    fault = cluster.fail(503, "/modeldeployments/old")
    join(cluster, "rival", model={"name": "old"})
    cluster.restart_operator()
    cluster.wait_for("rival", "Stalled", "ModelNameTaken")
    cluster.run(minutes=1)
    assert cluster.answers("old") == {model_uri("old")}

    fault.end()
    cluster.wait(lambda: stored_request(cluster, "old"))


@pytest.mark.parametrize("text", ["[", '{"uid": "UID", "copies": 0}'])
def test_an_edited_request_is_ignored_and_put_back(serving_pool, text):
    cluster = serving_pool
    before = stored_request(cluster, "old")
    cluster.stop_operator()
    edit = {"data": {"request.json": text.replace("UID", before["uid"])}}
    cluster.server.patch("ConfigMap", "old.placement-shared", edit)
    fault = cluster.fail(503, "/modeldeployments/old")
    cluster.restart_operator()
    cluster.run(5)
    assert cluster.answers("old") == {model_uri("old")}
    fault.end()
    cluster.run(20)
    assert stored_request(cluster, "old") == before


def test_a_pool_does_not_hear_of_a_request_that_could_not_be_stored(serving_pool):
    cluster = serving_pool
    fault = cluster.fail(403, "placement-shared", "PATCH")
    cluster.edit("old", replicas=0)
    cluster.wait_for("old", "Stalled", "ApplyRefused")
    cluster.run(20)
    assert cluster.answers("old") == {model_uri("old")}
    fault.end()
    cluster.wait(lambda: not cluster.answers("old"))


def test_a_member_whose_first_request_is_refused_is_still_restored_on_a_new_pod(serving_pool):
    cluster = serving_pool
    cluster.stop_operator()
    cluster.server.delete("ConfigMap", "old.placement-shared")
    cluster.fail(403, "placement-shared", "PATCH")
    cluster.lose(*cluster.pods("shared", POOL))
    cluster.restart_operator()
    cluster.wait(lambda: cluster.answers("old") == {model_uri("old")})
    assert cluster.state("old") == ("Stalled", "ApplyRefused")


def test_a_member_that_was_deleted_while_the_operator_was_down_is_unloaded(serving_pool):
    cluster = serving_pool
    cluster.stop_operator()
    cluster.every_second.remove(cluster.server.collect_garbage)
    cluster.delete("old")
    cluster.restart_operator()
    cluster.wait(lambda: not cluster.models_on(*cluster.pods("shared", POOL)), minutes=1)


def test_a_stored_request_is_not_assigned_until_its_manifest_is_known(serving_pool):
    cluster = serving_pool
    unwritten = cluster.fail(503, "shared-pool-", "PATCH")
    join(cluster, "new")
    cluster.wait(lambda: stored_request(cluster, "new"))
    cluster.stop_operator()
    unwritten.end()
    unread = cluster.fail(503, "/modeldeployments/new")
    with cluster.requests() as (_, writes):
        cluster.restart_operator()
        cluster.run(30)
    assert not [request for request in writes if "/pods/" in request.path]

    unread.end()
    cluster.wait_for("new")
