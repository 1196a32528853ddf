"""Render the fields that get a pod onto the right node, and GPUs into it."""

import copy
import math

from modelpact.api.scalars import parse_quantity
from modelpact.api.schema import Json
from modelpact.api.targets import NVIDIA_GPU, Gpu, PodSettings
from modelpact.render.metadata import without_empty

PRODUCT_LABEL = "nvidia.com/gpu.product"
MEMORY_LABEL = "nvidia.com/gpu.memory"  # In MiB.


def placement(settings: PodSettings, selector: dict[str, str] | None = None) -> Json:
    """Render the fields of a pod spec that the scheduler reads. `selector` matches the pod and its peers."""
    pod, gpu = settings.pod, settings.gpu
    peers = {"labelSelector": {"matchLabels": selector}} if selector else {}
    return without_empty(
        {
            "nodeSelector": pod.node_selector,
            "affinity": _add_requirements(pod.affinity, _node_requirements(gpu)) if gpu else pod.affinity,
            "tolerations": [
                *pod.tolerations,
                *(toleration for toleration in _tolerations(settings) if toleration not in pod.tolerations),
            ],
            "topologySpreadConstraints": [
                peers | constraint for constraint in pod.topology_spread_constraints
            ],
            "priorityClassName": pod.priority_class_name,
            "runtimeClassName": pod.runtime_class_name,
            "resourceClaims": [claim.dump() for claim in pod.resource_claims],
        }
    )


def resources(settings: PodSettings) -> Json:
    """Render the resources of the Triton container."""
    gpus = {settings.gpu.resource_name: settings.gpu.count} if settings.gpu else {}
    return without_empty(
        {
            "requests": settings.resources.requests,
            "limits": settings.resources.limits | gpus,
            "claims": [{"name": claim.name} for claim in settings.pod.resource_claims],
        }
    )


def _tolerations(settings: PodSettings) -> list[Json]:
    if not settings.has_gpu:
        return []
    name = settings.gpu.resource_name if settings.gpu else NVIDIA_GPU
    # A node that offers slices is tainted nvidia.com/gpu all the same.
    keys = dict.fromkeys([name, NVIDIA_GPU] if name.startswith("nvidia.com/") else [name])
    return [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]


def _node_requirements(gpu: Gpu) -> list[Json]:
    requirements = []
    if gpu.product:
        requirements.append({"key": PRODUCT_LABEL, "operator": "In", "values": [gpu.product]})
    if gpu.min_memory:
        below = math.ceil(parse_quantity(gpu.min_memory) / 2**20) - 1
        requirements.append({"key": MEMORY_LABEL, "operator": "Gt", "values": [str(below)]})
    return requirements


def _add_requirements(affinity: Json | None, requirements: list[Json]) -> Json | None:
    """Add requirements to every term of a node affinity, since a node need match only one term."""
    if not requirements:
        return affinity
    merged = copy.deepcopy(affinity or {})
    try:
        node = merged.setdefault("nodeAffinity", {})
        required = node.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
        required["nodeSelectorTerms"] = required.get("nodeSelectorTerms") or [{}]
        for term in required["nodeSelectorTerms"]:
            term["matchExpressions"] = [*term.get("matchExpressions", ()), *requirements]
    except (AttributeError, TypeError):
        return affinity  # It is no affinity, and the API server will say where it is wrong.
    return merged
