"""When a resource must be looked at without an event. No I/O."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

from modelpact.agentapi.record import Record, State
from modelpact.agentapi.replacement import ReplacementPhase
from modelpact.api.scalars import seconds
from modelpact.controller.deployments.capacity import drain_patience
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.deployments.waits import ORDINARY_START
from modelpact.controller.pods import Pod, agent_blocker, creation_blocker
from modelpact.controller.replacement import is_in
from modelpact.kube.blockers import STALL_TIMEOUT

POLL, NUDGE, WAIT, RESYNC = 0.1, 0.5, 5.0, 300.0


def poll_period(observed: Observed, rollout: Rollout) -> float:
    """Seconds between reads of its agents' reports."""

    def period(pod: Pod, record: Record | None) -> float:
        if record and (pod.name == record.verifier_pod or _lags(pod, record)):
            return POLL
        if not pod.ready:
            return WAIT if pod.blocker or agent_blocker(pod) else POLL
        if record is None:
            return RESYNC
        if record.state is State.UNDECIDED:
            return POLL
        return min(max(seconds(record.spec.verification.interval) / 2, 1), RESYNC if pod.report else WAIT)

    return min((period(*each) for each in _with_records(observed, rollout)), default=RESYNC)


def next_look(observed: Observed, rollout: Rollout, now: datetime) -> float:
    """Seconds until the next reconcile. Infinite at rest, where events and polls tell of every change."""
    request = observed.request
    if request.suspended:
        return math.inf
    waits = [(moment - now).total_seconds() + NUDGE for moment in _deadlines(observed) if moment >= now]
    if request.blocker:
        waits.append(RESYNC if request.blocker.stalls else WAIT)
    # The user's ConfigMaps lack our label, so they are not watched.
    if request.written and any(each.config_map_ref for each in request.written.spec.verification.samples):
        waits.append(RESYNC)
    if rollout.attempted and is_in(rollout.attempted.replacement, ReplacementPhase.BLOCKED):
        waits.append(WAIT)
    if any(stale_mounts(observed, rollout)):
        waits.append(NUDGE)
    return min(waits, default=math.inf)


def stale_mounts(observed: Observed, rollout: Rollout) -> Iterator[tuple[Pod, Record]]:
    """The pods whose agents have yet to see what their records ask of them."""
    for pod, record in _with_records(observed, rollout):
        if record and record.state is not State.REFUSED and _lags(pod, record):
            yield pod, record


def _lags(pod: Pod, record: Record) -> bool:
    return pod.report is not None and pod.report.config_hash != record.config_hash


def _with_records(observed: Observed, rollout: Rollout) -> Iterator[tuple[Pod, Record | None]]:
    for pod in observed.own_pods:  # A pool polls its own, and says when a copy changes.
        stored = rollout.records.get(pod.revision)
        yield pod, stored.record if stored else None


def _deadlines(observed: Observed) -> Iterator[datetime]:
    """Every moment at which a wait may turn into a stall, or stop holding up a drain."""
    starts: list[datetime | None] = []
    for pod in observed.pods:
        if not pod.ready:
            starts += [pod.created, pod.placed, pod.unready_since, None if pod.report else pod.last_seen]
    starts += [each.since for each in (observed.shortfall, creation_blocker(observed.deployment)) if each]
    spans: tuple[timedelta, ...] = (ORDINARY_START, STALL_TIMEOUT, drain_patience(observed))
    return (start + span for start in starts if start for span in spans)
