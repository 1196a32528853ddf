"""All the objects that a ModelDeployment is made of, but for its records."""

from collections.abc import Iterable

from modelpact.agentapi.record import Record
from modelpact.api.deployment import ModelDeployment
from modelpact.api.names import SERVES_PREFIX
from modelpact.api.pool import ModelPool
from modelpact.api.schema import Json
from modelpact.api.targets import Triton
from modelpact.render import exposure, scaling, workload
from modelpact.render.metadata import child_of, selector


def children(resource: ModelDeployment, record: Record, pool: ModelPool | None) -> list[Json]:
    """A member of a pool has no pods of its own. `pool` is that pool, if it is known."""
    owner, spec = resource.metadata, resource.spec
    service = workload.service(owner, record.pool, sequential=record.is_sequential)
    pools = {record.pool: pool.spec if pool else None} if record.pool else {}
    withheld = exposure.withheld_routes(spec, pools, sequential=record.is_sequential)
    companions = [
        manifest for manifest in companions_of(resource, service) if manifest["kind"] not in withheld
    ]
    if record.pool:
        return [service, *companions]
    strategy = (spec.triton or Triton()).update_strategy
    return [workload.deployment(owner, record.template, spec.replicas, strategy), service, *companions]


def companions_of(
    resource: ModelDeployment, service: Json, *, served_as: Iterable[str] = (), stuck: int = 0
) -> list[Json]:
    """What a model can serve without. `served_as` are its names in the revisions that run."""
    owner, spec = resource.metadata, resource.spec
    names = [*served_as]
    # In a pool, the name that the spec asks for may be a neighbour's, which the route would then reach.
    if not names or SERVES_PREFIX + owner.name not in service["spec"]["selector"]:
        names.append(resource.model_name)
    found = [exposure.headless(service), *exposure.routes(owner, spec.routes, names)]
    if not spec.pool:
        target = spec.triton or Triton()
        if target.disruption_budget.enabled:
            found.append(
                scaling.disruption_budget(
                    child_of(owner), selector(owner.name), target.disruption_budget, stuck
                )
            )
        if target.autoscaling:
            found.append(scaling.autoscaler(owner, target.autoscaling))
    return found
