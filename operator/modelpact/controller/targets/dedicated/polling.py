"""How often a resource's agents are asked for their reports. No I/O."""

from collections.abc import Iterable

from modelpact.agentapi.record import Record, State
from modelpact.api.scalars import seconds
from modelpact.controller.pods import Pod, agent_blocker
from modelpact.revisions.history import History
from modelpact.revisions.summary import RESYNC, RETRY

# While a verdict or a ready pod is awaited.
FAST_POLL = 0.1


def poll_period(pods: Iterable[Pod], history: History) -> float:
    """Return the seconds between two reads."""
    return min((_period(pod, history.get(pod.revision)) for pod in pods), default=RESYNC)


def stale_mounts(pods: Iterable[Pod], history: History) -> list[Pod]:
    """Return the pods whose agents have yet to see what their records ask of them."""
    records = ((pod, history.get(pod.revision)) for pod in pods)
    return [
        pod for pod, record in records if record and record.state is not State.REFUSED and _lags(pod, record)
    ]


def _period(pod: Pod, record: Record | None) -> float:
    if record and pod.as_replica().too_old_for(record):
        return RETRY
    if record and (pod.name == record.verifier_pod or _lags(pod, record)):
        return FAST_POLL
    if not pod.ready:
        return RETRY if pod.blocker or agent_blocker(pod) else FAST_POLL
    if record is None:
        return RESYNC
    if record.state is State.UNDECIDED:
        return FAST_POLL
    return min(max(seconds(record.spec.verification.interval) / 2, 1), RESYNC if pod.report else RETRY)


def _lags(pod: Pod, record: Record) -> bool:
    return pod.report is not None and pod.report.config_hash != record.config_hash
