"""The state machine: which revisions should run, where, and which of them gets the traffic."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from modelpact.agentapi.record import Record, Replacement, ReplacementPhase, State
from modelpact.agentapi.trial import TrialPhase
from modelpact.api.targets import UpdateStrategy
from modelpact.render.defaults import Defaults
from modelpact.render.record import package_index_of, self_heal_of
from modelpact.revisions.analysis import with_traffic_windows
from modelpact.revisions.attempt import record_current_spec, record_of
from modelpact.revisions.candidates import advance_candidates, with_candidates, with_no_higher_weight
from modelpact.revisions.comparison import with_serving_told
from modelpact.revisions.healing import next_healing
from modelpact.revisions.location import Location
from modelpact.revisions.replacement import advance_replacement, is_in
from modelpact.revisions.state import Desired, History, Observed, Plan, RolloutRole, last_served
from modelpact.revisions.triton.condition import triton_standing
from modelpact.revisions.triton.succession import with_successor
from modelpact.revisions.triton.trials import advance_trial, with_trial_pod
from modelpact.revisions.verdicts import apply_later_findings


def plan_rollout(observed: Observed, defaults: Defaults, now: datetime) -> Plan:
    """Record the current spec and the latest verdicts, and decide what should run."""
    if observed.request.suspended or observed.blocker:
        plan = frozen_plan(observed)
    else:
        plan = _advanced_plan(replace(observed, history=with_successor(observed)), defaults, now)
    return replace(plan, triton=triton_standing(observed, plan, defaults, now))


def _advanced_plan(observed: Observed, defaults: Defaults, now: datetime) -> Plan:
    history, attempted = record_current_spec(observed, defaults, now)
    if (stable := history.stable) and stable.revision != attempted:
        replicas = observed.replicas_of(stable.revision)
        history = history.with_record(apply_later_findings(history.stored[stable.revision], replicas))
    history, waiting = advance_candidates(history, attempted, observed, now)
    history = with_traffic_windows(history, attempted, observed)
    if goal := _goal(history, attempted):
        history = _with_progress(history, goal, observed)
    if attempted:
        replacement = next_replacement(observed, history[attempted], history.stable, now)
        history = history.changed(attempted, replacement=replacement)
    for record in history:
        if (index := package_index_of(record, defaults)) != record.package_index:
            history = history.changed(record.revision, package_index=index)
    history = advance_trial(history, attempted, observed, defaults, now)
    history = with_serving_told(_with_healing(history, attempted, observed, now), attempted)
    restoring = attempted and is_in(history[attempted].replacement, ReplacementPhase.RESTORING)
    goal = history.stable if restoring else history.trial_in(TrialPhase.MOVING) or _goal(history, attempted)
    plan = with_trial_pod(_plan(observed, history, attempted, goal))
    return replace(plan, history=history.pruned(plan.needed), waiting=waiting)


def frozen_plan(observed: Observed) -> Plan:
    """Return the plan that changes no record, keeps what serves, and starts nothing."""
    attempted = record_of(observed.request.resource, observed.history)
    plan = _plan(observed, observed.history, attempted.revision if attempted else None, goal=None)
    return replace(with_no_higher_weight(plan, observed), frozen=True)


def allowed_replicas(record: Record, requested: int) -> int:
    """Return how many replicas the revision's target lets it have."""
    limit = Location.of(record.spec).capabilities.max_sequence_replicas
    return min(requested, limit) if limit and record.is_sequential else requested


def _goal(history: History, attempted: str | None) -> Record | None:
    """Return the revision to roll out: the current spec's, unless it is refused or held back by its steps."""
    record = history.get(attempted)
    is_goal = record and record.state is not State.REFUSED and not record.is_held_back
    return record if is_goal else history.stable


def _with_progress(history: History, goal: Record, observed: Observed) -> History:
    """Make an admitted goal the stable revision once it serves, and note when it has replaced the others."""
    ready, rolls = observed.ready_count(goal.revision), Location.of(goal.spec).capabilities.rolling_update
    if goal.state is not State.ADMITTED or (rolls and not ready):
        return history
    others = max((record.served for record in history if record.revision != goal.revision), default=0)
    alone = all(replica.revision == goal.revision and not replica.is_apart for replica in observed.replicas)
    return history.changed(
        goal.revision,
        served=max(goal.served, others + 1),
        rolled_out=goal.rolled_out or (alone and ready >= observed.request.replicas),
    )


def _with_healing(history: History, attempted: str | None, observed: Observed, now: datetime) -> History:
    """Give today's selfHeal to every revision that runs, and decide on their unhealthy replicas."""
    request = observed.request
    for record in history:
        replicas = observed.replicas_of(record.revision)
        if request.parsed and (replicas or record.revision == attempted):
            record = record.replace(self_heal=self_heal_of(request.parsed.spec))
        healing = next_healing(record, replicas, allowed_replicas(record, request.replicas), now)
        history = history.changed(record.revision, self_heal=record.self_heal, healing=healing)
    return history


def _plan(observed: Observed, history: History, attempted: str | None, goal: Record | None) -> Plan:
    stable, traffic = history.stable, _traffic(observed, history, goal)
    serving = _serving_in(traffic, observed, history)
    # A later role wins where one revision has two.
    roles = ((serving, RolloutRole.DRAINING), (goal, RolloutRole.CANDIDATE), (stable, RolloutRole.STABLE))
    running = {record.revision: (record, role) for record, role in roles if record}
    routable = (
        record.revision
        for record in (goal, serving)
        if record and record.state is State.ADMITTED and Location.of(record.spec) == traffic
    )
    routed = next(routable, None)
    desired = tuple(
        Desired(
            revision,
            Location.of(record.spec),
            role,
            allowed_replicas(record, observed.request.replicas),
            weight=100 if revision == routed else 0,
        )
        for revision, (record, role) in running.items()
    )
    needed = {attempted, *running, *observed.retained, *(replica.revision for replica in observed.replicas)}
    plan = Plan(history, attempted, desired, traffic, frozenset(filter(None, needed)))
    return with_candidates(plan, observed)


def _traffic(observed: Observed, history: History, goal: Record | None) -> Location:
    """Decide where traffic goes. It moves once the goal's location can carry what the present one does."""
    ready = Counter(replica.location for replica in observed.answering)
    destination = Location.of(goal.spec) if goal else observed.request.location
    present = observed.traffic or max(ready, key=ready.__getitem__, default=destination)
    if goal is None:
        return present
    is_empty = not ready[present] and not _serving_in(present, observed, history)
    can_carry = ready[destination] >= min(observed.request.replicas, ready[present] or 1)
    return destination if is_empty or can_carry else present


def _serving_in(location: Location, observed: Observed, history: History) -> Record | None:
    """Return the admitted revision that this location served last, if it is stable or still runs there."""
    if (stable := history.stable) and Location.of(stable.spec) == location:
        return stable
    running = {replica.revision for replica in observed.replicas if replica.location == location}
    return last_served(record for record in history if record.revision in running)


def next_replacement(
    observed: Observed, attempted: Record, stable: Record | None, now: datetime
) -> Replacement | None:
    """Return how the update from the stable revision to the attempted one stands, if it is held up.

    The stable revision is brought back when `Replace` has stopped its pod for one that cannot start.
    """
    if (
        stable is None
        or observed.request.triton.update_strategy is not UpdateStrategy.REPLACE
        or attempted.state is State.REFUSED
        or attempted.revision == stable.revision
        or not all(Location.of(record.spec).capabilities.replace_strategy for record in (attempted, stable))
    ):
        return None
    silences = (replica.silence(now) for replica in observed.replicas_of(attempted.revision))
    blockers = (*observed.blockers_of(attempted), *filter(None, silences))
    # Waiting for the old pod to stop is what Replace does, and a load that is only slow must get to end.
    blocker = next((blocker for blocker in blockers if blocker.reason not in ("RollingOut", "Loading")), None)
    is_restored = observed.ready_count(stable.revision) >= observed.request.replicas
    return advance_replacement(attempted.replacement, blocker, is_restored, now)
