"""The command line and environment that a container's process starts with."""

from dataclasses import dataclass

from modelpact.api.schema import Json
from modelpact.kube.client import Api
from modelpact.sandbox.node import sources
from modelpact.sandbox.node.context import Image
from modelpact.sandbox.node.sources import SourceError
from modelpact.sandbox.node.translation import Translation, expand

WHOLE = {"configMapRef": "ConfigMap", "secretRef": "Secret"}
KEYED = {"configMapKeyRef": "ConfigMap", "secretKeyRef": "Secret"}


@dataclass(frozen=True)
class ProcessSpec:
    """A container's resolved command line and environment."""

    command: list[str]
    environment: dict[str, str]


async def resolve(api: Api, pod: Json, container: Json, image: Image, translate: Translation) -> ProcessSpec:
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
            content = await _read(api, pod, WHOLE[field], entry[field])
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
        return sources.downward(pod, source, container["name"])
    reference = source[field]
    value = (await _read(api, pod, KEYED[field], reference)).get(reference["key"])
    if value is None and not reference.get("optional"):
        where = f"{pod['metadata']['namespace']}/{reference['name']}"
        raise SourceError(f"couldn't find key {reference['key']} in {KEYED[field]} {where}")
    return value


async def _read(api: Api, pod: Json, kind: str, reference: Json) -> dict[str, str]:
    content = await sources.read(api, pod, kind, reference["name"], reference.get("optional", False))
    return {key: value.decode(errors="surrogateescape") for key, value in content.items()}
