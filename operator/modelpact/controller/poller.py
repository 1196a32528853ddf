"""Polls agents' reports, since a change in one raises no Kubernetes event."""

import asyncio
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from modelpact.agentapi.report import AgentReport
from modelpact.controller import metrics
from modelpact.controller.agents import AgentClient
from modelpact.controller.pods import Pod
from modelpact.kube.workqueue import Key

# Reads a second, over all pods. Beyond that every period is stretched, but to no more than MAX_PERIOD.
MAX_RATE, MAX_PERIOD = 150, 30.0


@dataclass(frozen=True, slots=True)
class _PolledPod:
    name: str
    address: str
    report_hash: int


class ReportPoller:
    """Runs one polling task for each resource, within a shared rate limit."""

    def __init__(self, agents: AgentClient, enqueue: Callable[[Key], None]) -> None:
        self._agents, self._enqueue = agents, enqueue
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        # The reads a second that each resource asks for, and their sum.
        self._rates: dict[Key, float] = {}
        self._total_rate = 0.0

    def start(self, key: Key, pods: Iterable[Pod], period: float) -> None:
        """Poll these pods' agents, and queue the resource once a report differs from the pod's given one."""
        self.stop(key)
        if polled := [_PolledPod(pod.name, pod.address, _hash(pod.report)) for pod in pods if pod.address]:
            self._rates[key] = len(polled) / period
            self._total_rate += self._rates[key]
            self._tasks[key] = asyncio.create_task(self._poll(key, polled, period))

    def stop(self, key: Key) -> None:
        if task := self._tasks.pop(key, None):
            task.cancel()
            self._total_rate -= self._rates.pop(key)

    def close(self) -> None:
        """Stop all polling."""
        for key in list(self._tasks):
            self.stop(key)

    async def _poll(self, key: Key, pods: list[_PolledPod], period: float) -> None:
        # The first wait is random, or a new operator would poll all its agents in step ever after.
        await asyncio.sleep(self._stretch(period) * random.uniform(0.25, 1))
        while await self._unchanged(key, pods):
            await asyncio.sleep(self._stretch(period))
        self._enqueue(key)

    def _stretch(self, period: float) -> float:
        return max(period, min(period * self._total_rate / MAX_RATE, MAX_PERIOD))

    async def _unchanged(self, key: Key, pods: list[_PolledPod]) -> bool:
        reports = await asyncio.gather(*(self._agents.report(pod.address) for pod in pods))
        pairs = list(zip(pods, reports, strict=True))
        metrics.update_timings(key, {pod.name: report.timings if report else None for pod, report in pairs})
        return all(pod.report_hash == _hash(report) for pod, report in pairs)


def _hash(report: AgentReport | None) -> int:
    """Hash a report without its timings, which every periodic check changes and only metrics show."""
    return hash(report.model_dump_json(exclude={"timings"}) if report else "")
