"""The Deployment and the Service."""

from modelpact.api.deployment import Metadata
from modelpact.api.names import GRPC_PORT, HTTP_PORT
from modelpact.api.schema import Json
from modelpact.api.status import Endpoints
from modelpact.render.metadata import child_of, selector

PROGRESS_DEADLINE_SECONDS = 600


def deployment(owner: Metadata, template: Json, replicas: int) -> Json:
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": child_of(owner),
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": selector(owner.name)},
            # No pod goes before another is ready, and a pod is ready only once its revision is admitted.
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
            "progressDeadlineSeconds": PROGRESS_DEADLINE_SECONDS,
            "revisionHistoryLimit": 2,
            "template": template,
        },
    }


def service(owner: Metadata) -> Json:
    ports = [
        {"name": name, "port": port, "targetPort": port, "protocol": "TCP", "appProtocol": protocol}
        for name, port, protocol in (("http", HTTP_PORT, "http"), ("grpc", GRPC_PORT, "kubernetes.io/h2c"))
    ]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": child_of(owner),
        "spec": {"type": "ClusterIP", "selector": selector(owner.name), "ports": ports},
    }


def endpoints(owner: Metadata) -> Endpoints:
    host = f"{owner.name}.{owner.namespace}.svc"
    return Endpoints(grpc=f"{host}:{GRPC_PORT}", http=f"http://{host}:{HTTP_PORT}")
