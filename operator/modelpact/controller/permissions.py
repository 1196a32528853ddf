"""All that the operator may do, as RBAC rules. It cannot read a Secret."""

from modelpact.api.names import GROUP
from modelpact.api.schema import Json

_READ = ["get", "list", "watch"]

RULES: list[Json] = [
    {"apiGroups": [GROUP], "resources": ["modeldeployments"], "verbs": _READ},
    {"apiGroups": [GROUP], "resources": ["modeldeployments/status"], "verbs": ["patch"]},
    # Setting blockOwnerDeletion on a child needs this, where the API server enforces it.
    {"apiGroups": [GROUP], "resources": ["modeldeployments/finalizers"], "verbs": ["update"]},
    {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": [*_READ, "create", "patch", "delete"]},
    {
        "apiGroups": [""],
        "resources": ["configmaps", "services"],
        "verbs": [*_READ, "create", "patch", "delete"],
    },
    # A change of annotation makes the kubelet refresh a pod's record at once.
    {"apiGroups": [""], "resources": ["pods"], "verbs": [*_READ, "patch"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
]
