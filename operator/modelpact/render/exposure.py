"""More ways to reach a model's Service: a headless twin, and Gateway API routes."""

from collections.abc import Iterable

from modelpact.api.deployment import Metadata
from modelpact.api.names import GRPC_PORT, HTTP_PORT
from modelpact.api.operation import Route, Routes
from modelpact.api.schema import Json
from modelpact.render.metadata import child_of, without_empty

GATEWAY_API = "gateway.networking.k8s.io/v1"
HEADLESS = "-headless"


def headless(service: Json) -> Json:
    """DNS then lists the ready pods, and a gRPC client can spread its calls over them."""
    metadata = service["metadata"] | {"name": service["metadata"]["name"] + HEADLESS}
    return service | {"metadata": metadata, "spec": service["spec"] | {"clusterIP": "None"}}


def routes(owner: Metadata, wanted: Routes, models: Iterable[str]) -> list[Json]:
    """Matching on the model's name lets many models share one HTTP host name."""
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
        "parentRefs": [each.dump() for each in route.parent_refs],
        "hostnames": route.hostnames,
        "rules": [{"matches": matches, "backendRefs": [{"name": owner.name, "port": port}]}],
    }
    return {"apiVersion": GATEWAY_API, "kind": kind, "metadata": child_of(owner), "spec": without_empty(spec)}
