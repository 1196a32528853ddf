"""Resolving a pod's spec into what its processes start with: command lines, variables and volume folders."""

import base64
import math
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from modelpact.api.schema import Json
from modelpact.kube.client import Api, ApiError
from modelpact.sandbox.node.context import CAPACITY, Image
from modelpact.sandbox.node.translation import Translation, expand

WHOLE = {"configMapRef": "ConfigMap", "secretRef": "Secret"}
KEYED = {"configMapKeyRef": "ConfigMap", "secretKeyRef": "Secret"}
_MISSING_KEY = {
    "secret": "references non-existent secret key",
    "configMap": "configmap references non-existent config key",
}


@dataclass(frozen=True)
class ProcessSpec:
    """A container's resolved command line and environment."""

    command: list[str]
    environment: dict[str, str]


async def resolve_process(
    api: Api, pod: Json, container: Json, image: Image, translate: Translation
) -> ProcessSpec:
    """Resolve a container's spec. Only its literal text is translated, before `$(NAME)` is expanded."""
    variables = await _variables(api, pod, container, translate)
    command, args = (
        [expand(translate(word), variables) for word in container.get(field, [])]
        for field in ("command", "args")
    )
    defaults = {**image.environment, "HOSTNAME": pod["metadata"]["name"]}
    # A pod's own loopback has another address here, which a proxy must not be asked for.
    if any(name.upper().endswith("_PROXY") for name in defaults):
        exempt = defaults.get("no_proxy") or defaults.get("NO_PROXY") or "localhost,127.0.0.1"
        defaults |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{translate.address}")
    return ProcessSpec([*(command or image.entrypoint), *args], defaults | variables)


async def _variables(api: Api, pod: Json, container: Json, translate: Translation) -> dict[str, str]:
    variables: dict[str, str] = {}
    for entry in container.get("envFrom", []):
        for field in WHOLE.keys() & entry.keys():
            content = await _read_variables(api, pod, WHOLE[field], entry[field])
            variables |= {entry.get("prefix", "") + key: value for key, value in content.items()}
    for entry in container.get("env", []):
        if "valueFrom" not in entry:
            variables[entry["name"]] = expand(translate(entry.get("value", "")), variables)
        elif (value := await _value(api, pod, container, entry["valueFrom"])) is not None:
            variables[entry["name"]] = value
    return variables


async def _value(api: Api, pod: Json, container: Json, source: Json) -> str | None:
    field = next(iter(source))
    if field not in KEYED:
        return downward(pod, source, container["name"])
    reference = source[field]
    value = (await _read_variables(api, pod, KEYED[field], reference)).get(reference["key"])
    if value is None and not reference.get("optional"):
        where = f"{pod['metadata']['namespace']}/{reference['name']}"
        raise SourceError(f"couldn't find key {reference['key']} in {KEYED[field]} {where}")
    return value


async def _read_variables(api: Api, pod: Json, kind: str, reference: Json) -> dict[str, str]:
    content = await _read_object(api, pod, kind, reference["name"], reference.get("optional", False))
    return {key: value.decode(errors="surrogateescape") for key, value in content.items()}


async def mount_volumes(api: Api, pod: Json, root: Path) -> None:
    """Set up each volume as a folder of `root`, or bring it up to date."""
    for volume in pod["spec"].get("volumes", []):
        folder = root / volume["name"]
        kind = next(key for key in volume if key != "name")
        try:
            if kind == "emptyDir":
                folder.mkdir(exist_ok=True)
            elif kind == "hostPath":
                _link(folder, volume[kind]["path"])
            else:
                files: dict[str, bytes] = {}
                parts = volume[kind].get("sources", []) if kind == "projected" else [{kind: volume[kind]}]
                for source in parts:
                    files |= await _files(api, pod, source)
                project(folder, files)
        except (SourceError, OSError) as error:
            raise SourceError(f'MountVolume.SetUp failed for volume "{volume["name"]}" : {error}') from error


def mount_paths(container: Json, root: Path) -> dict[str, str]:
    """Map each of a container's mount paths to its folder on this machine."""
    found = {}
    for mount in container.get("volumeMounts", []):
        path = root / mount["name"] / mount.get("subPath", "")
        if not path.exists():
            path.mkdir(parents=True)
        found["/" + mount["mountPath"].strip("/")] = str(path)
    return found


def project(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace a folder's files all at once, by way of a `..data` link, as the kubelet does."""
    folder.mkdir(exist_ok=True)
    data = folder / "..data"
    old = folder / data.readlink() if data.is_symlink() else None
    current = (path for path in (old.rglob("*") if old else ()) if path.is_file())
    if old and files == {str(path.relative_to(old)): path.read_bytes() for path in current}:
        return
    new = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        (new / name).write_bytes(content)
    _link(folder / "..data_tmp", new.name)
    (folder / "..data_tmp").replace(data)
    for entry in new.iterdir():
        _link(folder / entry.name, f"..data/{entry.name}")
    for entry in folder.iterdir():
        if not entry.exists():
            entry.unlink()
    if old:
        shutil.rmtree(old)


async def _files(api: Api, pod: Json, source: Json) -> dict[str, bytes]:
    [(kind, spec)] = source.items()
    if kind == "serviceAccountToken":
        return {}  # No process would find it: clients look at a fixed path.
    if kind == "downwardAPI":
        return {item["path"]: downward(pod, item).encode() for item in spec.get("items", [])}
    if kind not in _MISSING_KEY:
        raise SourceError(f"the sandbox's node has no {kind} volumes")
    name, optional = spec.get("name") or spec["secretName"], spec.get("optional", False)
    content = await _read_object(api, pod, "Secret" if kind == "secret" else "ConfigMap", name, optional)
    if "items" not in spec:
        return content
    for item in spec["items"]:
        if item["key"] not in content and not optional:
            raise SourceError(f"{_MISSING_KEY[kind]}: {item['key']}")
    return {item["path"]: content[item["key"]] for item in spec["items"] if item["key"] in content}


def _link(path: Path, target: str) -> None:
    if not path.is_symlink():
        path.symlink_to(target)


class SourceError(Exception):
    """Something that a pod refers to is not there yet. The message is the kubelet's."""


async def _read_object(api: Api, pod: Json, kind: str, name: str, optional: bool) -> dict[str, bytes]:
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
