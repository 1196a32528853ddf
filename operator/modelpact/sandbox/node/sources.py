"""The values that a pod can refer to: its own fields and resources, ConfigMaps and Secrets."""

import base64
import math
import re
from decimal import Decimal

from modelpact.api.schema import Json
from modelpact.kube.client import Api, ApiError
from modelpact.sandbox.node.machine import CAPACITY

_UNITS = {
    **{unit: Decimal(1000) ** power for power, unit in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", start=1)},
}


class SourceError(Exception):
    """Something a pod refers to is not there, in the kubelet's words. It may be later."""


async def read(api: Api, pod: Json, kind: str, name: str, optional: bool) -> dict[str, bytes]:
    """The content of a `ConfigMap` or `Secret` beside the pod."""
    try:
        found = await api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind.lower()}s/{name}")
    except ApiError as error:
        if error.status != 404:
            raise SourceError(str(error)) from error
        if optional:
            return {}
        raise SourceError(f'{kind.lower()} "{name}" not found') from None
    plain, encoded = (
        (found.get("data"), found.get("binaryData")) if kind == "ConfigMap" else ({}, found.get("data"))
    )
    return {key: text.encode() for key, text in (plain or {}).items()} | {
        key: base64.b64decode(text) for key, text in (encoded or {}).items()
    }


def downward(pod: Json, source: Json, container: str = "") -> str:
    """The value of a `fieldRef` or a `resourceFieldRef`."""
    if "fieldRef" in source:
        return _field(pod, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" not in source:
        raise SourceError(f"the sandbox's node does not support {', '.join(source)}")
    reference = source["resourceFieldRef"]
    name = reference.get("containerName") or container
    containers = {
        spec["name"]: spec for spec in (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
    }
    if name not in containers:
        raise SourceError(f"container {name} not found")
    bound, _, resource = reference["resource"].partition(".")
    default = CAPACITY.get(resource, "0") if bound == "limits" else "0"
    amount = containers[name].get("resources", {}).get(bound, {}).get(resource, default)
    return str(math.ceil(quantity(amount) / (quantity(reference.get("divisor", "0")) or 1)))


def quantity(text: str) -> Decimal:
    number = text.rstrip("numkKMGTPEi")
    return Decimal(number) * _UNITS[text[len(number) :]]


def _field(pod: Json, path: str) -> str:
    if entry := re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path):
        return str(pod["metadata"].get(entry[1], {}).get(entry[2], ""))
    section, _, name = path.partition(".")
    value = pod[section].get(name.replace("IPs", "IP"), "")
    if isinstance(value, dict):
        return "\n".join(f'{key}="{text}"' for key, text in sorted(value.items()))
    return str(value)
