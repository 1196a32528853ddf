"""A pool's agent installs for each member apart, beside a real Triton."""

import threading

import pytest

from modelpact.agentapi.packages import PackageIndex
from modelpact.agentapi.record import State
from tests.integration.pool.pod import until
from tests.servers import web
from tests.servers.index import package_index


@pytest.fixture
def index():
    with package_index() as index:
        index.add("factor", "2")
        yield index


def assign(pod, index, member, requirements):
    """Assign an undecided model that multiplies by the version of `factor`."""
    pod.python(member, "factor.VERSION", execute="import factor")
    pod.assign(member, member, admitted=False, requirements=requirements)
    pod.amend(member, member, package_index=PackageIndex(url=index.url))


async def verdict(pod, member):
    return (await pod.revision_report(member, member, "result")).result


async def test_an_outage_holds_up_no_neighbour_and_the_admitted_lock_replaces_a_pods_own(bare_pod, index):
    pod, reachable = bare_pod, threading.Event()
    index.intercept = lambda request: None if reachable.is_set() else web.Reply(503)
    assign(pod, index, "first", ["factor"])
    async with pod.agent_running():
        waiting = await pod.revision_report("first", "first", "blockers")
        assert (waiting.blockers[0].code, waiting.result) == ("DependencyUnavailable", None)
        await pod.serve("neighbour", pod.python("neighbour", 7))

        reachable.set()
        first = await verdict(pod, "first")
        index.add("factor", "3")
        assign(pod, index, "second", ["factor"])
        second = await verdict(pod, "second")
        assert [result.lock.installed for result in (first, second)] == [{"factor": "2"}, {"factor": "3"}]

        # As if another pod had given the verdict, with the versions that it had found.
        admitted = {"state": State.ADMITTED, "result": second, "digest": second.digest}
        pod.amend("second", "second", **admitted, packages=[first.lock])
        await until(lambda: pod.is_serving("second"))
        assert await pod.ask("second") == 2

    index.requests.clear()
    await pod.kill_triton()
    async with pod.agent_running():
        await until(lambda: pod.is_serving("second"))
        assert (await pod.ask("second"), index.requests) == (2, [])
        assert len(list(pod.folder.glob("models/.modelpact/models/second/*/packages/*"))) == 1

        pod.remove("first")
        pod.remove("second")
        await until(lambda: not pod.report("first") and not pod.report("second"))
    assert [*pod.folder.glob("models/**/factor"), *pod.folder.glob("models/modelpact@python*")] == []
