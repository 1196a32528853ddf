"""The kinds that the operator reads and writes, and their paths. No I/O."""

from dataclasses import dataclass

from modelpact.api.names import API_VERSION
from modelpact.render.children import GATEWAY_API, KEDA_API


@dataclass(frozen=True)
class Kind:
    """A kind of Kubernetes object, at one API version."""

    api_version: str
    name: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None) -> str:
        """Return the URL path of an object, or without a name that of its collection."""
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{scope}/{self.plural}" + (f"/{name}" if name else "")


MODEL_DEPLOYMENT = Kind(API_VERSION, "ModelDeployment", "modeldeployments")
MODEL_POOL = Kind(API_VERSION, "ModelPool", "modelpools")
ENDPOINT_CONTRACT = Kind(API_VERSION, "EndpointContract", "endpointcontracts")
OUR_KINDS = (MODEL_DEPLOYMENT, MODEL_POOL, ENDPOINT_CONTRACT)
INFERENCE_SERVICE = Kind("serving.kserve.io/v1beta1", "InferenceService", "inferenceservices")
SERVING_RUNTIME = Kind("serving.kserve.io/v1alpha1", "ServingRuntime", "servingruntimes")
JOB = Kind("batch/v1", "Job", "jobs")
SECRET = Kind("v1", "Secret", "secrets")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
SERVICE = Kind("v1", "Service", "services")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
POD = Kind("v1", "Pod", "pods")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
HPA = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
SCALED_OBJECT = Kind(KEDA_API, "ScaledObject", "scaledobjects")
HTTP_ROUTE = Kind(GATEWAY_API, "HTTPRoute", "httproutes")
GRPC_ROUTE = Kind(GATEWAY_API, "GRPCRoute", "grpcroutes")
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
