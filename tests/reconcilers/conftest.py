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


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.long)], ids=["steady", "restarting"])
def with_and_without_restarts(request, cluster):
    """In the long run, repeat the test with an operator that is killed after each of its writes."""
    cluster.restarts_after_writes = request.param
