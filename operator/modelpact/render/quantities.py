"""Checks of CPU, memory and other amounts.

What the API server would refuse in a pod is an Error. A unit that is probably wrong is a Warning.
"""

import math
import re
from collections.abc import Iterator, Mapping

from modelpact.api.deployment import Spec
from modelpact.api.pods import Resources
from modelpact.api.scalars import closest_match, parse_exact_quantity
from modelpact.api.status import Violation
from modelpact.api.targets import Gpu, PodSettings
from modelpact.contract.catalogue import AMOUNT_UNLIKELY, INVALID_SPEC
from modelpact.render.additions import with_additions
from modelpact.render.defaults import Defaults
from modelpact.render.pod import bare_template

Amounts = Mapping[str, int | str]

_STANDARD = ["cpu", "memory", "ephemeral-storage"]
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUALIFIED = re.compile(rf"{_LABEL}(\.{_LABEL})*/[A-Za-z0-9]([-A-Za-z0-9_.]{{0,61}}[A-Za-z0-9])?")
_HUGE_PAGES = "hugepages-"
_MANY_CORES = 200
_FEW_MILLICORES = 10
_LEAST_CONTAINER_MEMORY = 16 * 2**20
_LEAST_BYTES = 2**20
_MOST_BYTES = 64 * 2**40


def amounts_in_spec(spec: Spec) -> Iterator[Violation]:
    """Check every amount in a ModelDeployment's spec."""
    if spec.triton:
        yield from amounts_in_pod(spec.triton, "spec.triton")
    if spec.pool:
        yield from unlikely_size(spec.pool.memory, "spec.pool.memory")
    if runtime := spec.model_mesh and spec.model_mesh.own_runtime:
        yield from _triton(runtime.resources or Resources(), runtime.gpu, "spec.modelMesh.runtime")
        yield from unlikely_size(runtime.capacity, "spec.modelMesh.runtime.capacity")


def amounts_in_pod(settings: PodSettings, path: str) -> Iterator[Violation]:
    """Check the amounts in the pod settings at the field `path`."""
    yield from _triton(settings.resources, settings.gpu, path)
    yield from unlikely_size(settings.pod.shared_memory, f"{path}.pod.sharedMemory")
    given = settings.pod.agent.resources
    if given.requests or given.limits:
        # The agent has defaults, which the given amounts may contradict.
        template = bare_template(settings, Defaults(), peers={}, record={}, flags=[])
        template["metadata"]["labels"] = {}
        agent = with_additions(template, settings.pod)["spec"]["containers"][1]["resources"]
        yield from _invalid_amounts(agent["requests"], agent["limits"], f"{path}.pod.agent.resources")
        yield from _unlikely_amounts(given, f"{path}.pod.agent.resources")


def unlikely_size(size: int | str | None, field: str, least: int = _LEAST_BYTES) -> Iterator[Violation]:
    """Warn of a number of bytes that no machine would have. Zero is taken as meant."""
    if size is None or not (count := parse_exact_quantity(size)) or least <= count <= _MOST_BYTES:
        return
    if count > _MOST_BYTES:
        why = "more than a node has"
    elif str(size).endswith("m"):
        why = "and m means thousandths of a byte"
    else:
        why = f"which is only {math.ceil(count)} byte{'s' * (count > 1)}"
    yield AMOUNT_UNLIKELY.at(
        f"{field} is {size}, {why}", field=field, fix="write a size with its unit, such as 512Mi or 4Gi"
    )


def _triton(resources: Resources, gpu: Gpu | None, path: str) -> Iterator[Violation]:
    gpus = {gpu.resource_name: gpu.count} if gpu else {}
    yield from _invalid_amounts(resources.requests, resources.limits | gpus, f"{path}.resources")
    yield from _unlikely_amounts(resources, f"{path}.resources")
    if gpu:
        yield from unlikely_size(gpu.min_memory, f"{path}.gpu.minMemory")


def _invalid_amounts(requests: Amounts, limits: Amounts, path: str) -> Iterator[Violation]:
    """Apply the rules of Kubernetes' ValidateContainerResourceRequirements."""
    for side, amounts in (("requests", requests), ("limits", limits)):
        for name, size in amounts.items():
            field = f"{path}.{side}.{name}"
            problem = _bad_entry(name, size)
            if not problem and side == "requests":
                problem = _bad_request(name, size, limits.get(name))
            if problem:
                yield INVALID_SPEC.at(f"{field} {problem[0]}", field=field, fix=problem[1])


def _bad_entry(name: str, size: int | str) -> tuple[str, str] | None:
    """Return what is wrong with one name and amount, and the fix."""
    if not (name in _STANDARD or name.startswith(_HUGE_PAGES) or _QUALIFIED.fullmatch(name)):
        meant = "the gpu field" if "gpu" in name.lower() else closest_match(name, _STANDARD)
        return "is not a resource of a container", f"use {meant or 'cpu, memory, or a name with a domain'}"
    if _is_extended(name) and _thousandths(size) % 1000:
        return f"is {size}, and must be a whole number", "ask for whole devices"
    return None


def _bad_request(name: str, request: int | str, limit: int | str | None) -> tuple[str, str] | None:
    """Return how a request disagrees with its limit, and the fix."""
    if _is_extended(name) or name.startswith(_HUGE_PAGES):
        if limit is None or _thousandths(request) != _thousandths(limit):
            found = "no limit" if limit is None else f"a limit of {limit}"
            return f"is {request} with {found}, and the two must be equal", "set it in limits only"
    elif limit is not None and _thousandths(request) > _thousandths(limit):
        return f"is {request}, which is above its limit of {limit}", "lower the request, or raise the limit"
    return None


def _unlikely_amounts(resources: Resources, path: str) -> Iterator[Violation]:
    for side, amounts in (("requests", resources.requests), ("limits", resources.limits)):
        is_limit = side == "limits"
        if "cpu" in amounts:
            yield from _unlikely_cpu(amounts["cpu"], f"{path}.{side}.cpu", is_limit=is_limit)
        least = _LEAST_CONTAINER_MEMORY if is_limit else _LEAST_BYTES
        yield from unlikely_size(amounts.get("memory"), f"{path}.{side}.memory", least)
        yield from unlikely_size(amounts.get("ephemeral-storage"), f"{path}.{side}.ephemeral-storage")


def _unlikely_cpu(size: int | str, field: str, *, is_limit: bool) -> Iterator[Violation]:
    millicores = _thousandths(size)
    if millicores >= _MANY_CORES * 1000:
        why = f"which is {millicores // 1000} cores"
    elif is_limit and 0 < millicores < _FEW_MILLICORES:
        why = "which is less than a hundredth of a core"
    else:
        return
    yield AMOUNT_UNLIKELY.at(
        f"{field} is {size}, {why}",
        field=field,
        fix="write cores or thousandths of one, such as 2 or 500m; are cpu and memory swapped?",
    )


def _is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


def _thousandths(size: int | str) -> int:
    """Round up, as the API server does before it compares."""
    return math.ceil(parse_exact_quantity(size) * 1000)
