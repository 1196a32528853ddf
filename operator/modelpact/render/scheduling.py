"""Getting a pod onto the right node, and its GPUs into it."""

import copy
import math

from modelpact.api.scalars import amount
from modelpact.api.schema import Json
from modelpact.api.targets import Gpu, Triton
from modelpact.render.metadata import without_empty

PRODUCT_LABEL = "nvidia.com/gpu.product"
MEMORY_LABEL = "nvidia.com/gpu.memory"  # In MiB.


def placement(target: Triton) -> Json:
    """The fields of a pod spec that the scheduler reads."""
    pod, gpu = target.pod, target.gpu
    tolerated = [{"key": gpu.resource_name, "operator": "Exists", "effect": "NoSchedule"}] if gpu else []
    return without_empty(
        {
            "nodeSelector": pod.node_selector,
            "affinity": _requiring(pod.affinity, _node_requirements(gpu)) if gpu else pod.affinity,
            "tolerations": [*pod.tolerations, *(each for each in tolerated if each not in pod.tolerations)],
        }
    )


def resources(target: Triton) -> Json:
    gpus = {target.gpu.resource_name: target.gpu.count} if target.gpu else {}
    return without_empty({"requests": target.resources.requests, "limits": target.resources.limits | gpus})


def _node_requirements(gpu: Gpu) -> list[Json]:
    requirements = []
    if gpu.product:
        requirements.append({"key": PRODUCT_LABEL, "operator": "In", "values": [gpu.product]})
    if gpu.min_memory:
        below = math.ceil(amount(gpu.min_memory) / 2**20) - 1
        requirements.append({"key": MEMORY_LABEL, "operator": "Gt", "values": [str(below)]})
    return requirements


def _requiring(affinity: Json | None, requirements: list[Json]) -> Json | None:
    """A node need match only one term, so the requirements go into each."""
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
