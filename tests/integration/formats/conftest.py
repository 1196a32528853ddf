import pytest

from modelpact.sandbox.triton import local_triton
from tests.integration.formats.serving import Serving


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    with local_triton(repository) as triton:
        serving = Serving(repository, triton)
        serving.triton = triton
        yield serving
        serving.client.close()
