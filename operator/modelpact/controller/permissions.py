"""The operator's RBAC rules, from which the chart's are generated. It can neither list nor watch Secrets."""

from modelpact.api.names import GROUP
from modelpact.api.schema import Json

_KINDS = ["modeldeployments", "modelpools", "endpointcontracts"]
_READ = ["get", "list", "watch"]
_MANAGE = [*_READ, "create", "patch", "delete"]

RULES: list[Json] = [
    {"apiGroups": [GROUP], "resources": _KINDS, "verbs": _READ},
    {"apiGroups": [GROUP], "resources": [f"{kind}/status" for kind in _KINDS], "verbs": ["patch"]},
    {
        "apiGroups": ["serving.kserve.io"],
        "resources": ["inferenceservices", "servingruntimes"],
        "verbs": _MANAGE,
    },
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": _MANAGE},
    # ModelMesh does nothing, and says nothing, in a namespace that lacks its label or this Secret.
    {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]},
    {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["storage-config"], "verbs": ["get"]},
    # Setting blockOwnerDeletion on a child needs this, where the API server enforces it.
    {
        "apiGroups": [GROUP],
        "resources": ["modeldeployments/finalizers", "modelpools/finalizers"],
        "verbs": ["update"],
    },
    {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": _MANAGE},
    {"apiGroups": [""], "resources": ["configmaps", "services"], "verbs": _MANAGE},
    {"apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": _MANAGE},
    {"apiGroups": ["autoscaling"], "resources": ["horizontalpodautoscalers"], "verbs": _MANAGE},
    {"apiGroups": ["keda.sh"], "resources": ["scaledobjects"], "verbs": _MANAGE},
    {"apiGroups": ["gateway.networking.k8s.io"], "resources": ["httproutes", "grpcroutes"], "verbs": _MANAGE},
    # A change of annotation makes the kubelet refresh a pod's record at once. A pool's pods are our own.
    {"apiGroups": [""], "resources": ["pods"], "verbs": _MANAGE},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
]
