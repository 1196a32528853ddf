import aiohttp
import pytest

from modelpact.kube.client import Api, ApiError
from tests.servers import web


@pytest.mark.parametrize(
    ("answers", "readiness", "outcome"),
    [
        pytest.param([403], 500, 0, id="it is starting"),
        pytest.param([403], 403, 0, id="it has not read the rule for /readyz either"),
        pytest.param([500], 500, 0, id="it has lost etcd"),
        pytest.param([403, 200], 200, 200, id="it has become ready since"),
        pytest.param([403, 403], 200, 403, id="it means it"),
        pytest.param([403, 403], 404, 403, id="a proxy hides its readiness"),
        pytest.param([500], 200, 500, id="a webhook is down"),
    ],
)
async def test_a_refusal_is_believed_only_from_an_api_server_that_is_ready(answers, readiness, outcome):
    left = list(answers)

    def serve(request):
        return web.json({}, readiness if request.path == "/readyz" else left.pop(0))

    with web.web_server(serve) as server:
        async with aiohttp.ClientSession() as session:
            try:
                await Api(session, server.url).create("/api/v1/namespaces", {})
                status = 200
            except ApiError as error:
                status = error.status

    assert (status, left) == (outcome, [])
