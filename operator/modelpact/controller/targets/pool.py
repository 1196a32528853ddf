"""Running revisions in ModelPools. This target only asks; each pool's reconciler places the copies."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.api.pool import PoolSpec
from modelpact.controller.component import NotObservedError
from modelpact.controller.modelpool.cache import PoolState
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus, RequestedRevision
from modelpact.controller.targets.base import Target
from modelpact.kube.blockers import Blocker
from modelpact.render.review import membership_fault
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.location import POOL, Location
from modelpact.revisions.rollout import allowed_replicas
from modelpact.revisions.satisfaction import advice
from modelpact.revisions.state import Observed, Plan, Role


class PoolTarget(Target):
    # Both by the pool's name: those that the resource asks for or may still be in, and what it asks of them.
    _pools: Mapping[str, PoolState] = {}
    _requests: Mapping[str, PlacementRequest] = {}

    async def observe(self, observed: Observed) -> Observed:
        named = (observed.request.location, observed.traffic or Location())
        names = {*(location.pool for location in named), *(record.pool for record in observed.history)}
        pools = self.context.shared.placements.pools(self.context.key, sorted(filter(None, names)))
        if pools is None:
            raise NotObservedError
        self._pools = pools
        for pool in pools.values():
            observed = observed.with_replicas(*_placement(observed, pool).copies)
        return _with_size(observed)

    def annotate(self, observed: Observed, plan: Plan, now: datetime) -> Plan:
        for desired in plan.desired:
            if desired.location.pool and desired.role is not Role.DRAINING:
                plan = plan.changed(desired.revision, copies=observed.request.replicas)
        return plan

    async def apply(self, observed: Observed, plan: Plan) -> None:
        requests = ((name, _request(observed, plan, name, pool)) for name, pool in self._pools.items())
        self._requests = {name: request for name, request in requests if request}
        self.context.shared.placements.post(self.context.key, observed.owner.uid, self._requests)

    def details(self, observed: Observed, plan: Plan, now: datetime) -> StatusDetails:
        record = plan.attempted
        if not (record and record.pool):
            return StatusDetails()
        pool = self._pools[record.pool]
        if pool.spec is None:
            message = (
                f"there is no valid ModelPool {record.pool} in this namespace; create it, or name another"
            )
            return StatusDetails(blocker=Blocker("PoolNotFound", message))
        # What the pool said of an earlier spec must not be reported of this one.
        placement = _placement(observed, pool)
        unplaced = placement.shortfall if placement.wish == self._requests.get(record.pool) else None
        return StatusDetails(
            blocker=_storage_blocker(record, pool.spec) or unplaced or _sequence_blocker(observed, record)
        )

    async def cleanup(self) -> bool:
        self.context.shared.placements.post(self.context.key, None, {})
        return True


def _placement(observed: Observed, pool: PoolState) -> PlacementStatus:
    """Return what the pool says of this resource, and not of an earlier one of its name."""
    placement = (pool.standings or {}).get(observed.owner.name)
    return placement if placement and placement.uid in ("", observed.owner.uid) else PlacementStatus()


def _with_size(observed: Observed) -> Observed:
    """Note the size of a new revision's files, from which its pool estimates its memory."""
    record = observed.history.newest
    if not (record and record.pool and record.state is State.UNDECIDED):
        return observed
    reports = (replica.current_report(record) for replica in observed.replicas_of(record.revision))
    size = next((report.size for report in reports if report and report.size), record.size)
    return replace(observed, history=observed.history.changed(record.revision, size=size))


def _request(observed: Observed, plan: Plan, name: str, pool: PoolState) -> PlacementRequest | None:
    """Return what the plan asks of this pool, if anything."""
    location = Location(POOL, name)
    stable = plan.find(Role.STABLE, Role.DRAINING, location=location)
    candidate = plan.find(Role.CANDIDATE, location=location)
    if candidate and _storage_blocker(plan.history[candidate.revision], pool.spec):
        candidate = None
    # What serves without a record is left alone.
    ready = (replica for replica in observed.replicas if replica.ready and replica.location == location)
    if not (stable or candidate or any(replica.revision not in plan.history for replica in ready)):
        return None
    copies = stable.replicas if stable else observed.request.replicas
    if observed.request.suspended:
        record = plan.history[stable.revision] if stable else None
        # A record of format 1 does not say how many copies it had.
        kept = (
            record.copies
            if record and record.copies is not None
            else _placement(observed, pool).asked or copies
        )
        copies = allowed_replicas(record, kept) if record else kept
    revisions = (
        RequestedRevision.of(plan.history.stored[desired.revision]) if desired else None
        for desired in (stable, candidate)
    )
    return PlacementRequest(observed.owner.uid, copies, *revisions)


def _storage_blocker(record: Record, pool: PoolSpec | None) -> Blocker | None:
    fault = membership_fault(record.spec, pool) if pool else None
    return Blocker("StorageNotInPool", advice([fault]), stalls=True) if fault else None


def _sequence_blocker(observed: Observed, record: Record) -> Blocker | None:
    requested = observed.request.replicas
    if record.state is not State.ADMITTED or allowed_replicas(record, requested) == requested:
        return None
    message = (
        "the model serves sequences, so it gets one copy: a pool makes gRPC clients reconnect, which would "
        "take a sequence to another. Fix: set spec.replicas to 1, or use spec.triton"
    )
    return Blocker("SequenceNeedsOnePod", message, stalls=True)
