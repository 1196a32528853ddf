"""What an agent finds raises no event. So its report is polled, and a change in it queues the resource."""

import asyncio
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from modelpact.agentapi.report import AgentReport
from modelpact.controller import metrics
from modelpact.controller.agents import Agents
from modelpact.controller.pods import Pod
from modelpact.kube.workqueue import Key

# When many pods start at once, each is asked less often: so many reports a second in all, down to a floor.
BUDGET, SLOWEST = 150, 30.0


@dataclass(frozen=True, slots=True)
class _Asked:
    pod: str
    address: str
    gist: int


class Polls:
    def __init__(self, agents: Agents, wake: Callable[[Key], None]) -> None:
        self._agents, self._wake = agents, wake
        # Between two reads a poll is only a timer. At exit, kopf would wait for a task that sleeps.
        self._pending: dict[Key, asyncio.TimerHandle | asyncio.Task[None]] = {}
        # The reports a second that each asks for, and their sum.
        self._rates: dict[Key, float] = {}
        self._demand = 0.0

    def start(self, key: Key, pods: Iterable[Pod], period: float) -> None:
        """Until a report differs from the one that its pod has here."""
        self.stop(key)
        if asked := [_Asked(pod.name, pod.address, _gist(pod.report)) for pod in pods if pod.address]:
            self._rates[key] = len(asked) / period
            self._demand += self._rates[key]
            # At random, or a new operator would ask all its agents at once ever after.
            self._later(key, asked, period, share=random.uniform(0.25, 1))

    def stop(self, key: Key) -> None:
        if pending := self._pending.pop(key, None):
            pending.cancel()
            self._demand -= self._rates.pop(key)

    def _later(self, key: Key, asked: list[_Asked], period: float, share: float = 1) -> None:
        def begin() -> None:
            self._pending[key] = asyncio.create_task(self._poll(key, asked, period))

        wait = max(period, min(period * self._demand / BUDGET, SLOWEST))
        self._pending[key] = asyncio.get_running_loop().call_later(wait * share, begin)

    async def _poll(self, key: Key, asked: list[_Asked], period: float) -> None:
        if await self._unchanged(key, asked):
            self._later(key, asked, period)
        else:
            self._wake(key)

    async def _unchanged(self, key: Key, asked: list[_Asked]) -> bool:
        reports = await asyncio.gather(*(self._agents.report(each.address) for each in asked))
        pairs = list(zip(asked, reports, strict=True))
        metrics.note_timings(key, {each.pod: report.timings if report else None for each, report in pairs})
        return all(each.gist == _gist(report) for each, report in pairs)


def _gist(report: AgentReport | None) -> int:
    """Every periodic check changes the timings, which only metrics show."""
    return hash(report.model_dump_json(exclude={"timings"}) if report else "")
