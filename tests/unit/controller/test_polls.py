import asyncio
from datetime import UTC, datetime

from modelpact.agentapi.report import AgentReport
from modelpact.controller import metrics
from modelpact.controller.pods import Pod
from modelpact.controller.polls import Polls
from modelpact.kube.workqueue import Key

KEY = Key("ModelDeployment", "ns", "polled")


class Agents:
    def __init__(self, *reports):
        self.reports = list(reports)

    async def report(self, _):
        return self.reports.pop(0)


def serving(ended):
    return AgentReport(phase="Serving", timings={"Periodic": {"ended": ended, "seconds": 1}})


def pod(report):
    return Pod("pod", "r", datetime.now(UTC), address="127.0.0.1", report=report)


async def test_a_resource_is_woken_by_the_first_report_that_differs_in_more_than_its_timings():
    agents, woken = Agents(serving(1), serving(2), None, serving(3)), asyncio.Queue()
    Polls(agents, woken.put_nowait).start(KEY, [pod(serving(0))], 0.001)
    assert await asyncio.wait_for(woken.get(), 30) == KEY
    await asyncio.sleep(0.02)
    assert agents.reports == [serving(3)]
    metrics.forget(KEY)


async def test_a_poll_that_is_stopped_asks_no_more():
    agents = Agents(None)
    polls = Polls(agents, print)
    polls.start(KEY, [pod(serving(0))], 0.001)
    polls.stop(KEY)
    await asyncio.sleep(0.02)
    assert agents.reports == [None]
