import pytest

from modelpact.sandbox.triton import local_triton
from tests.integration.probes.lab import Lab


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    with local_triton(repository, ["--cache-config=local,size=1048576"]) as server:
        yield server, repository


@pytest.fixture
def lab(triton, tmp_path):
    return Lab(*triton, tmp_path)
