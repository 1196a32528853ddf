"""What keeps a revision's pods from becoming ready. No I/O."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from modelpact.agentapi.record import Record
from modelpact.controller.deployments.capacity import gpu_wait
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.pods import agent_blocker, creation_blocker
from modelpact.kube.blockers import Blocker

ORDINARY_START = timedelta(seconds=30)


def pod_obstacles(observed: Observed, record: Record) -> Iterator[Blocker]:
    if observed.shortfall:
        yield observed.shortfall
    for pod in observed.pods_of(record.revision):
        if pod.blocker:
            yield gpu_wait(observed, pod) or pod.blocker
        elif not pod.ready and (obstacle := agent_blocker(pod)):
            yield obstacle
    if refusal := creation_blocker(observed.deployment):
        yield refusal


def silent_pods(observed: Observed, record: Record, now: datetime) -> Iterator[Blocker]:
    """A volume that will not mount, or a NetworkPolicy in our way, shows nowhere in a pod's status."""
    for pod in observed.pods_of(record.revision):
        if pod.report is None:
            why = (
                "has not answered yet; the operator must be able to reach its port 8090"
                if pod.address
                else "has not started yet; `kubectl describe pod` says what it waits for"
            )
            # Neither a long wait for a node nor one missed report, late in a long load, is this stall.
            since = max(each for each in (pod.created, pod.placed, pod.last_seen) if each)
            if now - since > ORDINARY_START:
                yield Blocker("Starting", f"the pod {pod.name} {why}", since)
