"""The agent's answer to the kubelet."""

from contextlib import asynccontextmanager
from itertools import repeat

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from modelpact.agent import main


class Answers:
    def __init__(self, answers):
        self.answers = iter(answers)

    async def is_ready(self):
        return next(self.answers)


@asynccontextmanager
async def kubelet(answers):
    application = web.Application()
    application.add_routes([main.readiness_route(Answers(answers).is_ready)])
    async with TestClient(TestServer(application)) as client:

        async def probe():
            return (await client.get("/ready")).status

        yield probe


async def test_a_pod_that_becomes_ready_during_a_probe_passes_that_probe(monkeypatch):
    monkeypatch.setattr(main, "HOLD_SECONDS", 60)
    async with kubelet([False, False, True]) as probe:
        assert await probe() == 200


async def test_a_pod_that_stays_unready_fails_the_probe():
    async with kubelet(repeat(False)) as probe:
        assert await probe() == 503


async def test_a_pod_that_was_ready_fails_at_its_first_no():
    async with kubelet([True, False, True]) as probe:
        assert [await probe(), await probe()] == [200, 503]
