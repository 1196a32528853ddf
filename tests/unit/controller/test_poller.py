import asyncio
from datetime import UTC, datetime

from modelpact.agentapi.report import AgentReport
from modelpact.controller import metrics
from modelpact.controller.agents import ReportPoller
from modelpact.controller.pods import Pod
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


async def test_a_resource_is_queued_by_the_first_report_that_differs_in_more_than_its_timings():
    agents, queued = Agents(serving(1), serving(2), None, serving(3)), asyncio.Queue()
    ReportPoller(agents, queued.put_nowait).start(KEY, [pod(serving(0))], 0.001)
    assert await asyncio.wait_for(queued.get(), 30) == KEY
    await asyncio.sleep(0.02)
    assert agents.reports == [serving(3)]
    metrics.forget(KEY)


async def test_a_poll_that_is_stopped_asks_no_more():
    agents = Agents(None)
    polls = ReportPoller(agents, print)
    polls.start(KEY, [pod(serving(0))], 0.001)
    polls.stop(KEY)
    await asyncio.sleep(0.02)
    assert agents.reports == [None]


async def test_closing_stops_every_poll():
    before, polls = asyncio.all_tasks(), ReportPoller(Agents(), print)
    for name in "ab":
        polls.start(Key("ModelDeployment", "ns", name), [pod(serving(0))], 3600)
    tasks = asyncio.all_tasks() - before
    polls.close()
    await asyncio.wait(tasks, timeout=30)
    assert [task.cancelled() for task in tasks] == [True, True]
