"""What `lint` says of a pool's members, where they come in the same files."""

from collections.abc import Iterator, Sequence

from modelpact.api.deployment import ModelDeployment
from modelpact.api.pool import ModelPool
from modelpact.api.scalars import amount, quantity
from modelpact.api.status import Violation
from modelpact.cli.resources import Entry
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.findings import Finding
from modelpact.render.exposure import shared_grpc_route_fault
from modelpact.render.review import membership_fault

POOL = "Pool"


def membership(entry: Entry, entries: Sequence[Entry]) -> list[Finding]:
    """No finding for a resource that is in no pool."""
    resource = entry.resource
    if resource is None or resource.spec.pool is None:
        return []
    where = (resource.metadata.namespace, resource.spec.pool.name)
    pool = pool_of(resource, entries)
    members = (each.resource for each in entries[: entries.index(entry)] if each.resource)
    faults = [
        INVALID_SPEC.at(
            f"the ModelDeployment {each.metadata.name} is served as {each.model_name} in the same pool",
            field="spec.model.name",
            fix="give each model of a pool a name of its own",
        )
        for each in members
        if each.spec.pool
        and (each.metadata.namespace, each.spec.pool.name) == where
        and each.model_name == resource.model_name
        and each.metadata.name != entry.name
    ]
    if pool is None and not faults:
        return [Finding.skipped(POOL, f"the ModelPool {where[1]} is not among the files")]
    if pool:
        faults += filter(None, [membership_fault(resource.spec, pool.spec)])
        faults += filter(None, [shared_grpc_route_fault(resource.spec, where[1], pool.spec)])
        faults += _excesses(
            resource.spec.replicas, resource.spec.pool.memory, pool.spec.replicas, pool.spec.offered
        )
    return [Finding.of(POOL, faults, "its pool has its storage, and a pod for each copy")]


def pool_of(resource: ModelDeployment, entries: Sequence[Entry]) -> ModelPool | None:
    """Find the resource's pool among the files."""
    where = (resource.metadata.namespace, resource.spec.pool and resource.spec.pool.name)
    pools = (entry.pool for entry in entries if entry.pool)
    return next((pool for pool in pools if (pool.metadata.namespace, pool.metadata.name) == where), None)


def _excesses(copies: int, memory: int | str | None, pods: int, offered: int) -> Iterator[Violation]:
    if copies > pods:
        yield INVALID_SPEC.at(
            f"each copy needs a pod of its own, and spec.replicas is {copies} where the pool's is {pods}",
            field="spec.replicas",
            fix="raise the pool's, or lower this one",
        )
    if memory and 2 * amount(memory) > offered:
        yield INVALID_SPEC.at(
            f"an update needs {quantity(amount(memory))} twice over, and a pod offers {quantity(offered)}",
            field="spec.pool.memory",
            fix="raise the pool's spec.memory, or use spec.triton",
        )
