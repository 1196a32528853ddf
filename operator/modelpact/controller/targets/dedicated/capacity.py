"""What a shortage of nodes or GPUs means for an update, and for a drain. No I/O."""

import re
from datetime import datetime, timedelta

from modelpact.api.scalars import seconds
from modelpact.api.targets import Triton, UpdateStrategy
from modelpact.controller.pods import CLAIMS, Pod, creation_blocker
from modelpact.controller.targets.dedicated.workload import Workload
from modelpact.kube.blockers import Blocker
from modelpact.revisions.request import SpecRequest


def gpu_wait(pod: Pod, live: Workload, triton: Triton) -> Blocker | None:
    """Explain a pod that finds no free GPU while the resource's other pods hold some."""
    verdict = (pod.unschedulable or "").partition(" preemption:")[0]
    gpu = next(
        (device for device in pod.devices if _is_gpu(device, triton) and _lacks(verdict, device)), None
    )
    if gpu is None:
        return None
    if stopping := next((other for other in live.terminating if other.node and gpu in other.devices), None):
        message = f"the pod {pod.name} waits for the GPU of the pod {stopping.name}, which is stopping"
        return Blocker("RollingOut", message, pod.created)
    holders = [
        other for other in live.pods if other.revision != pod.revision and other.node and gpu in other.devices
    ]
    if not holders or triton.update_strategy is UpdateStrategy.REPLACE:
        return None
    needed = pod.devices[gpu]
    fits = any(holder.devices[gpu] >= needed and holder.placement == pod.placement for holder in holders)
    what = "its resource claims" if gpu == CLAIMS else f"{needed} {gpu}"
    advice = ", or set spec.triton.updateStrategy: Replace to stop an old pod first" if fits else ""
    return Blocker(
        "WaitingForGpu",
        f"revision {pod.revision} waits for a spare GPU: the pod {pod.name} needs {what}, and revision "
        f"{holders[0].revision} holds {sum(holder.devices[gpu] for holder in holders)} until that pod is "
        f"ready. Fix: free or add a GPU{advice}. The scheduler says: {verdict}",
        pod.created,
    )


def stuck_pods(live: Workload, request: SpecRequest, now: datetime) -> int:
    """Count the replicas that a drain has waited for long enough."""
    patience, refusal = _drain_patience(request), creation_blocker(live.deployment)

    def is_overdue(since: datetime | None) -> bool:
        return since is not None and now - since >= patience

    overdue = sum(is_overdue(pod.unready_since) for pod in live.pods)
    # A stuck pod beyond the replicas, as an update makes, takes nothing from the budget.
    missing = max(request.replicas - (len(live.pods) - overdue), 0)
    return missing if refusal and is_overdue(refusal.since) else min(missing, overdue)


def drain_deadlines(live: Workload, request: SpecRequest) -> list[datetime]:
    """Return the moments at which `stuck_pods` may rise."""
    refusal = creation_blocker(live.deployment)
    starts = (*(pod.unready_since for pod in live.pods), refusal.since if refusal else None)
    return [start + _drain_patience(request) for start in starts if start]


def _drain_patience(request: SpecRequest) -> timedelta:
    return timedelta(seconds=min(seconds(request.triton.disruption_budget.patience), 1e9))


def _is_gpu(device: str, triton: Triton) -> bool:
    return device in (CLAIMS, triton.gpu and triton.gpu.resource_name) or "gpu" in device


def _lacks(verdict: str, device: str) -> bool:
    shortage = "cannot allocate all claims" if device == CLAIMS else f"Insufficient {re.escape(device)}"
    return bool(re.search(rf"{shortage}(,|\.?$|\. )", verdict))
