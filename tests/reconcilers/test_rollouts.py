"""A ModelDeployment's revisions, on its own pods and in a pool."""

import pytest

from tests.fake.storage import model_uri

A, B, BAD = model_uri("a"), model_uri("b"), model_uri("bad", fails=True)


@pytest.fixture(params=["pods", "pool"])
def target(request, cluster):
    """The fields of a spec that choose where it runs."""
    if request.param == "pods":
        return {}
    cluster.pool("shared", replicas=2)
    return {"pool": {"name": "shared"}}


def test_a_model_gets_traffic_only_once_it_is_admitted(cluster, target):
    def serves_only_after_its_verdict():
        if cluster.endpoints("model"):
            assert [record["state"] for record in cluster.records("model").values()] == ["Admitted"]

    cluster.every_second.append(serves_only_after_its_verdict)
    cluster.deploy("model", A, replicas=2, **target)
    cluster.wait_for("model", "Reconciling")
    status = cluster.wait_for("model")
    assert (status["readyReplicas"], status["artifactDigest"]) == (2, cluster.storage.digest(A))
    assert cluster.answers("model") == {A}
    assert cluster.events("model") == ["Verified", "Serving"]


def test_nothing_is_written_at_rest(cluster, target):
    cluster.deploy("model", A, **target)
    cluster.wait_for("model")
    cluster.run(30)
    with cluster.requests() as (_, writes):
        cluster.run(minutes=11)
    assert writes == []
