import pytest

from tests.fake.cluster import fake_cluster


@pytest.fixture
def cluster():
    with fake_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["pods", "pool"])
def target(request, cluster):
    """The fields of a spec that choose where it runs."""
    if request.param == "pods":
        return {}
    cluster.pool("shared", replicas=2)
    return {"pool": {"name": "shared"}}


@pytest.fixture(params=[False, True], ids=["steady", "restarting"])
def with_and_without_restarts(request, cluster):
    """Run the test a second time, with an operator that is killed after each of its writes."""
    cluster.restarts_after_writes = request.param
