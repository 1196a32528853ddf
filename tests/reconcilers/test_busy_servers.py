"""When the operator comes back to an LLM server that has asked it to wait."""

from types import SimpleNamespace

import pytest

from modelpact.api.status import Report
from modelpact.controller.remote import prober
from modelpact.controller.remote.connection import AllowedHosts
from modelpact.protocols.server import BusyError
from tests.fake.storage import PASSED

KIND = "EndpointContract"


@pytest.fixture
def server(cluster, monkeypatch):
    """A server that has passed the full suite. It notes each run's depth, and no address is dialled."""
    server = SimpleNamespace(runs=[], busy=None)

    async def verify(params, *_):
        server.runs.append(params.depth)
        if server.busy:
            raise server.busy
        return Report.model_validate(PASSED)

    monkeypatch.setattr(prober, "verify_generation", verify)
    cluster.restart_operator(allowed_hosts=AllowedHosts(["llm.models.test"]))
    endpoint = {"url": "http://llm.models.test", "protocol": "OpenAI"}
    cluster.apply(KIND, "llm", spec={"endpoint": endpoint, "verification": {"interval": "1m"}})
    cluster.wait_for("llm", kind=KIND)
    return server


def turn_away_once(cluster, server, busy):
    server.busy = busy
    cluster.wait_for("llm", "Reconciling", "Unreachable", kind=KIND, minutes=2)
    server.busy = None


def test_a_rate_limit_is_unknown_and_waited_out_and_brings_no_new_full_suite(cluster, server):
    turn_away_once(cluster, server, BusyError("HTTP 429", limits_rate=True, retry_after=420))

    cluster.run(minutes=6)
    assert cluster.condition("llm", "ContractSatisfied", KIND)["status"] == "Unknown"
    assert server.runs == ["Full", "Light"]

    cluster.wait_for("llm", kind=KIND, minutes=2)
    assert server.runs == ["Full", "Light", "Light"]


def test_a_server_that_was_loading_gets_the_full_suite_again(cluster, server):
    turn_away_once(cluster, server, BusyError("HTTP 503", limits_rate=False, retry_after=30))

    cluster.wait_for("llm", kind=KIND, minutes=1)
    assert server.runs == ["Full", "Light", "Full"]
