"""The Deployment and the Service."""

from modelpact.api.deployment import Metadata
from modelpact.api.names import GRPC_PORT, HTTP_PORT
from modelpact.api.scalars import INT32_MAX
from modelpact.api.schema import Json
from modelpact.api.status import Endpoints
from modelpact.api.targets import UpdateStrategy
from modelpact.render.metadata import child_of, selector

_STEPS = {
    # No pod goes before another is ready, and a pod is ready only once its revision is admitted.
    UpdateStrategy.SURGE: {"maxUnavailable": 0, "maxSurge": 1},
    # One pod goes first. Recreate would stop them all for a revision that nobody has verified.
    UpdateStrategy.REPLACE: {"maxUnavailable": 1, "maxSurge": 0},
}


def deployment(
    owner: Metadata, template: Json, replicas: int, strategy: UpdateStrategy = UpdateStrategy.SURGE
) -> Json:
    """Render the Deployment of a model with pods of its own."""
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": child_of(owner),
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": selector(owner.name)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": dict(_STEPS[strategy])},
            # No deadline. The Deployment cannot tell a slow load from a stall, and our status can.
            "progressDeadlineSeconds": INT32_MAX,
            "revisionHistoryLimit": 2,
            "template": template,
        },
    }


def service(owner: Metadata, pool: str | None = None, *, sequential: bool = False) -> Json:
    """Render a model's Service. With `sequential`, every connection from one client goes to the same pod."""
    affinity = {"sessionAffinity": "ClientIP"} if sequential else {}
    ports = [
        {"name": name, "port": port, "targetPort": port, "protocol": "TCP", "appProtocol": protocol}
        for name, port, protocol in (("http", HTTP_PORT, "http"), ("grpc", GRPC_PORT, "kubernetes.io/h2c"))
    ]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": child_of(owner),
        "spec": {"type": "ClusterIP", "selector": selector(owner.name, pool), "ports": ports, **affinity},
    }


def endpoints(owner: Metadata) -> Endpoints:
    """Return the addresses of a model's Service, for its status."""
    host = f"{owner.name}.{owner.namespace}.svc"
    return Endpoints(grpc=f"{host}:{GRPC_PORT}", http=f"http://{host}:{HTTP_PORT}")
