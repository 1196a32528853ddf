"""What a shortage of nodes or GPUs means for an update, and for a drain. No I/O."""

import re
from datetime import datetime, timedelta

from modelpact.api.operation import UpdateStrategy
from modelpact.api.scalars import seconds
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.pods import CLAIMS, Pod, creation_blocker
from modelpact.kube.blockers import Blocker


def gpu_wait(observed: Observed, pod: Pod) -> Blocker | None:
    """The scheduler finds no free GPU for this pod, and the resource's other pods hold some."""
    verdict = (pod.unschedulable or "").partition(" preemption:")[0]
    name = next((each for each in pod.devices if _is_gpu(observed, each) and _lacks(verdict, each)), None)
    if name is None or pod.pool:
        return None
    if leaving := next((each for each in observed.leaving if each.node and name in each.devices), None):
        message = f"the pod {pod.name} waits for the GPU of the pod {leaving.name}, which is stopping"
        return Blocker("RollingOut", message, pod.created)
    holders = [
        each for each in observed.pods if each.revision != pod.revision and each.node and name in each.devices
    ]
    if not holders or observed.request.target.update_strategy is UpdateStrategy.REPLACE:
        return None
    needed = pod.devices[name]
    fits = any(each.devices[name] >= needed and each.placement == pod.placement for each in holders)
    what = "its resource claims" if name == CLAIMS else f"{needed} {name}"
    advice = ", or set spec.triton.updateStrategy: Replace to stop an old pod first" if fits else ""
    return Blocker(
        "WaitingForGpu",
        f"revision {pod.revision} waits for a spare GPU: the pod {pod.name} needs {what}, and revision "
        f"{holders[0].revision} holds {sum(each.devices[name] for each in holders)} until that pod is "
        f"ready. Fix: free or add a GPU{advice}. The scheduler says: {verdict}",
        pod.created,
    )


def _is_gpu(observed: Observed, device: str) -> bool:
    gpu = observed.request.target.gpu
    return device in (CLAIMS, gpu and gpu.resource_name) or "gpu" in device


def _lacks(verdict: str, device: str) -> bool:
    shortage = "cannot allocate all claims" if device == CLAIMS else f"Insufficient {re.escape(device)}"
    return bool(re.search(rf"{shortage}(,|\.?$|\. )", verdict))


def drain_patience(observed: Observed) -> timedelta:
    return timedelta(seconds=min(seconds(observed.request.target.disruption_budget.patience), 1e9))


def stuck_pods(observed: Observed, now: datetime) -> int:
    """How many of the replicas a drain has waited for long enough."""
    limit = drain_patience(observed)

    def is_overdue(since: datetime | None) -> bool:
        return since is not None and now - since >= limit

    overdue = sum(is_overdue(pod.unready_since) for pod in observed.own_pods)
    # A stuck pod beyond the replicas, as an update makes, takes nothing from the budget.
    short = max(observed.request.replicas - (len(observed.own_pods) - overdue), 0)
    refusal = creation_blocker(observed.deployment)
    return short if refusal and is_overdue(refusal.since) else min(short, overdue)
