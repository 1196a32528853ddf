"""All the objects that a ModelDeployment is made of, but for its records."""

from collections.abc import Iterable

from modelpact.agentapi.record import Record
from modelpact.api.deployment import ModelDeployment
from modelpact.api.pool import ModelPool
from modelpact.api.schema import Json
from modelpact.api.targets import Triton
from modelpact.render import exposure, scaling, workload
from modelpact.render.metadata import child_of, selector


def children(resource: ModelDeployment, record: Record, pool: ModelPool | None) -> list[Json]:
    """Render the objects. A member of a pool has no pods of its own; `pool` is that pool, if it is known."""
    owner, spec = resource.metadata, resource.spec
    service = workload.service(owner, record.pool, sequential=record.is_sequential)
    pools = {record.pool: pool.spec if pool else None} if record.pool else {}
    withheld = exposure.withheld_routes(spec, pools, sequential=record.is_sequential)
    routes = [route for route in routes_of(resource, record.pool) if route["kind"] not in withheld]
    optional = [exposure.headless(service), *routes, *scaling_of(resource)]
    if record.pool:
        return [service, *optional]
    strategy = (spec.triton or Triton()).update_strategy
    return [workload.deployment(owner, record.template, spec.replicas, strategy), service, *optional]


def routes_of(resource: ModelDeployment, pool: str | None, served_as: Iterable[str] = ()) -> list[Json]:
    """Render the routes. The Service selects `pool`, and `served_as` are the names that are served."""
    names = [*served_as]
    # In a pool, the name that the spec asks for may be a neighbour's, which the route would then reach.
    if not (names and pool):
        names.append(resource.model_name)
    return exposure.routes(resource.metadata, resource.spec.routes, names)


def scaling_of(resource: ModelDeployment, stuck: int = 0) -> list[Json]:
    """Render the disruption budget and the autoscaler of a resource with pods of its own."""
    owner, triton, manifests = resource.metadata, resource.spec.triton or Triton(), []
    if triton.disruption_budget.enabled and not resource.spec.pool:
        manifests.append(
            scaling.disruption_budget(child_of(owner), selector(owner.name), triton.disruption_budget, stuck)
        )
    if triton.autoscaling:
        manifests.append(scaling.autoscaler(owner, triton.autoscaling))
    return manifests
