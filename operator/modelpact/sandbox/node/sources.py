"""The values that a pod can refer to: its own fields and resources, ConfigMaps and Secrets."""

import base64
import math
import re

from modelpact.api.schema import Json
from modelpact.kube.client import Api, ApiError
from modelpact.sandbox.node.context import CAPACITY


class SourceError(Exception):
    """Something that a pod refers to is not there yet. The message is the kubelet's."""


async def read(api: Api, pod: Json, kind: str, name: str, optional: bool) -> dict[str, bytes]:
    """Read a `ConfigMap` or `Secret` in the pod's namespace."""
    try:
        found = await api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind.lower()}s/{name}")
    except ApiError as error:
        if error.status != 404:
            raise SourceError(str(error)) from error
        if optional:
            return {}
        raise SourceError(f'{kind.lower()} "{name}" not found') from None
    # A Secret's `data` is base64, as a ConfigMap's `binaryData` is.
    plain = {} if kind == "Secret" else found.get("data") or {}
    encoded = found.get("data" if kind == "Secret" else "binaryData") or {}
    decoded = {key: base64.b64decode(text) for key, text in encoded.items()}
    return {key: text.encode() for key, text in plain.items()} | decoded


def downward(pod: Json, source: Json, container: str = "") -> str:
    """Return the value of a `fieldRef` or a `resourceFieldRef`."""
    if "fieldRef" in source:
        return _field(pod, source["fieldRef"]["fieldPath"])
    if "resourceFieldRef" not in source:
        raise SourceError(f"the sandbox's node does not support {', '.join(source)}")
    reference = source["resourceFieldRef"]
    name = reference.get("containerName") or container
    specs = (*pod["spec"].get("initContainers", []), *pod["spec"]["containers"])
    containers = {spec["name"]: spec for spec in specs}
    if name not in containers:
        raise SourceError(f"container {name} not found")
    from kubernetes.utils import parse_quantity  # It is slow to import, and few pods get here.

    bound, _, resource = reference["resource"].partition(".")
    default = CAPACITY.get(resource, "0") if bound == "limits" else "0"
    amount = containers[name].get("resources", {}).get(bound, {}).get(resource, default)
    return str(math.ceil(parse_quantity(amount) / (parse_quantity(reference.get("divisor", "0")) or 1)))


def _field(pod: Json, path: str) -> str:
    if entry := re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path):
        return str(pod["metadata"].get(entry[1], {}).get(entry[2], ""))
    section, _, name = path.partition(".")
    value = pod[section].get(name.replace("IPs", "IP"), "")
    if isinstance(value, dict):
        return "\n".join(f'{key}="{text}"' for key, text in sorted(value.items()))
    return str(value)
