"""A ModelDeployment's side of being in a pool. No I/O."""

from collections.abc import Mapping
from dataclasses import replace

from modelpact.agentapi.record import Record, State
from modelpact.api.pool import PoolSpec
from modelpact.controller.deployments.moves import settled_on
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.modelpool.cache import PoolState
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus, RequestedRevision
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import advice
from modelpact.render.review import membership_fault

Tables = Mapping[str, PoolState]


def pools_of(observed: Observed) -> set[str]:
    """Those that it asks for, or may still be in."""
    names = {
        observed.request.pool,
        observed.selected,
        *(each.record.pool for each in observed.records.values()),
    }
    return {name for name in names if name}


def with_copies(observed: Observed, tables: Tables) -> Observed:
    """A copy counts as a pod, so verdicts, rollouts and status are the same in a pool as out of one."""
    copies = (copy for pool in sorted(tables) for copy in _standing(observed, tables[pool]).copies)
    return replace(observed, pods=(*observed.pods, *copies))


def wishes_of(observed: Observed, rollout: Rollout, tables: Tables) -> dict[str, PlacementRequest]:
    wishes, deployed = {}, rollout.deployed
    for pool in pools_of(observed):
        base, table = settled_on(pool, observed, rollout), tables[pool]
        trial = deployed if deployed and deployed.pool == pool else None
        if trial and ((base and base.revision == trial.revision) or _barred(trial, table.spec)):
            trial = None
        # What serves without a record is left alone.
        unrecorded = any(
            pod.pool == pool and pod.revision not in rollout.records for pod in observed.pods if pod.ready
        )
        if base or trial or unrecorded:
            versions = (
                RequestedRevision.of(rollout.records[each.revision]) if each else None
                for each in (base, trial)
            )
            wishes[pool] = PlacementRequest(observed.owner.uid, _copies(observed, base, table), *versions)
    return wishes


def _copies(observed: Observed, base: Record | None, table: PoolState) -> int:
    copies = observed.request.replicas
    if observed.request.suspended and base and base.copies is not None:
        copies = base.copies
    elif observed.request.suspended:  # A record of format 1 does not say.
        copies = _standing(observed, table).asked or copies
    return min(copies, 1) if base and base.is_sequential else copies


def with_shortfall(
    observed: Observed, rollout: Rollout, tables: Tables, wishes: Mapping[str, PlacementRequest]
) -> Observed:
    record = rollout.attempted
    if not (record and record.pool):
        return observed
    table, standing = tables[record.pool], _standing(observed, tables[record.pool])
    if table.spec is None:
        message = f"there is no valid ModelPool {record.pool} in this namespace; create it, or name another"
        return replace(observed, shortfall=Blocker("PoolNotFound", message))
    # What the pool said of an earlier spec must not be reported of this one.
    current = standing.shortfall if standing.wish == wishes.get(record.pool) else None
    return replace(observed, shortfall=_barred(record, table.spec) or current or _one_copy(observed, record))


def _one_copy(observed: Observed, record: Record) -> Blocker | None:
    if not (record.state is State.ADMITTED and record.is_sequential and observed.request.replicas > 1):
        return None
    message = (
        "the model serves sequences, so it gets one copy: a pool makes gRPC clients reconnect, which would "
        "take a sequence to another. Fix: set spec.replicas to 1, or use spec.triton"
    )
    return Blocker("SequenceNeedsOnePod", message, stalls=True)


def _standing(observed: Observed, table: PoolState) -> PlacementStatus:
    standing = (table.standings or {}).get(observed.owner.name)
    return standing if standing and standing.uid in ("", observed.owner.uid) else PlacementStatus()


def _barred(record: Record, pool: PoolSpec | None) -> Blocker | None:
    fault = membership_fault(record.spec, pool) if pool else None
    return Blocker("StorageNotInPool", advice([fault]), stalls=True) if fault else None
