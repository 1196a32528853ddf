import pytest

from modelpact.sandbox.triton import local_triton
from tests.integration.sandbox.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("a repository")
    with local_triton(repository) as triton:
        server = Server(repository, triton)
        yield server
        server.client.close()
