import pytest

from tests.fake.cluster import fake_cluster


@pytest.fixture
def cluster():
    with fake_cluster() as cluster:
        yield cluster
