import itertools

import pytest

from modelpact.controller import agents as module
from tests.servers import web


@pytest.mark.parametrize(
    ("reply", "phase"),
    [
        (web.json({"phase": "Loading", "fromALaterAgent": 1}), "Loading"),
        (web.json({"phase": "Loading", "obstacles": "none"}), None),
        (web.Reply(200, b"<html>"), None),
        (web.Reply(200, itertools.repeat(b" " * 4096)), None),
        (web.Reply(200, b"{}", cut=1, stall=True), None),
        (web.redirect("/elsewhere"), None),
    ],
)
async def test_a_report_is_read_only_if_it_is_whole_bounded_and_the_agents_own(reply, phase, monkeypatch):
    with web.web_server(lambda _: reply) as server:
        monkeypatch.setattr(module, "AGENT_PORT", server.port)
        monkeypatch.setattr(module, "TIMEOUT", module.TIMEOUT if phase else 0.5)
        async with module.open_agent_client() as agents:
            report = await agents.report("127.0.0.1")
        assert [request.path for request in server.requests] == ["/report"]
    assert (report and report.phase) == phase
