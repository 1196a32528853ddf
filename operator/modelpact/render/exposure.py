"""Render more ways to reach a model's Service: a headless Service, and Gateway API routes."""

from collections.abc import Iterable, Mapping

from modelpact.api.deployment import Metadata, Spec
from modelpact.api.names import GRPC_PORT, HTTP_PORT
from modelpact.api.pool import PoolSpec
from modelpact.api.schema import Json
from modelpact.api.status import Violation
from modelpact.api.targets import Route, Routes
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.render.metadata import child_of, without_empty

GATEWAY_API = "gateway.networking.k8s.io/v1"
HEADLESS = "-headless"


def headless(service: Json) -> Json:
    """Render a headless copy of a Service.

    DNS then lists the ready pods, and a gRPC client can spread its calls over them.
    """
    metadata = service["metadata"] | {"name": service["metadata"]["name"] + HEADLESS}
    spec = {key: value for key, value in service["spec"].items() if key != "sessionAffinity"}
    return service | {"metadata": metadata, "spec": spec | {"clusterIP": "None"}}


def withheld_routes(
    spec: Spec, pools: Mapping[str, PoolSpec | None], *, sequential: bool
) -> dict[str, tuple[str, Violation]]:
    """Return, by kind, the routes that the spec asks for and may not have, with a reason and a violation.

    `pools` are those that the model is in or is moving to, by name.
    """
    withheld = {}
    for name, pool in pools.items():
        if violation := shared_grpc_route_violation(spec, name, pool):
            withheld["GRPCRoute"] = "GrpcRoutesNotAllowed", violation
    if sequential and (violation := _split_sequence_violation(spec)):
        withheld |= dict.fromkeys(("HTTPRoute", "GRPCRoute"), ("SequenceNeedsOnePod", violation))
    return withheld


def shared_grpc_route_violation(spec: Spec, pool_name: str, pool: PoolSpec | None) -> Violation | None:
    """Return why a member of this pool may not have the GRPCRoute that it asks for."""
    if not spec.routes.grpc or (pool and pool.allow_grpc_routes):
        return None
    return INVALID_SPEC.at(
        f"a GRPCRoute would reach every model of the pool {pool_name}, since gRPC names the model inside the "
        "request",
        field="spec.routes.grpc",
        fix="use routes.http or spec.triton, or set the pool's spec.allowGrpcRoutes if all its models may be "
        "reached",
    )


def _split_sequence_violation(spec: Spec) -> Violation | None:
    """Return why a model that serves sequences may not have the routes that it asks for."""
    autoscaling = spec.triton and spec.triton.autoscaling
    pods = autoscaling.max_replicas if autoscaling else spec.replicas
    if pods < 2 or not (spec.routes.http or spec.routes.grpc):
        return None
    return INVALID_SPEC.at(
        f"the model serves sequences, and a gateway would spread one sequence's requests over {pods} pods",
        field="spec.routes",
        fix="run one replica, or remove spec.routes and write a route that keeps each client on one pod",
    )


def routes(owner: Metadata, wanted: Routes, models: Iterable[str]) -> list[Json]:
    """Render the routes. They match on the model's name, so that many models can share one HTTP host name."""
    paths = [
        *({"type": "PathPrefix", "value": f"/v2/models/{model}"} for model in sorted(set(models))),
        {"type": "PathPrefix", "value": "/v2/health"},
        {"type": "Exact", "value": "/v2"},
    ]
    inference = {"method": {"type": "Exact", "service": "inference.GRPCInferenceService"}}
    return [
        _route(owner, kind, route, matches, port)
        for kind, route, matches, port in (
            ("HTTPRoute", wanted.http, [{"path": path} for path in paths], HTTP_PORT),
            ("GRPCRoute", wanted.grpc, [inference], GRPC_PORT),
        )
        if route
    ]


def _route(owner: Metadata, kind: str, route: Route, matches: list[Json], port: int) -> Json:
    spec = {
        "parentRefs": [parent.dump() for parent in route.parent_refs],
        "hostnames": route.hostnames,
        "rules": [{"matches": matches, "backendRefs": [{"name": owner.name, "port": port}]}],
    }
    return {"apiVersion": GATEWAY_API, "kind": kind, "metadata": child_of(owner), "spec": without_empty(spec)}
