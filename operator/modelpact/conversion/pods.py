"""A predictor's pod, as spec.replicas and spec.triton."""

import re

from pydantic import ValidationError

from modelpact.api.addresses import has_password, has_signature
from modelpact.api.deployment import Format
from modelpact.api.pods import PodOptions
from modelpact.api.schema import Json
from modelpact.artifacts.initial_spec import with_backends_image
from modelpact.conversion.service import Service
from modelpact.formats.table import FORMATS
from modelpact.render.metadata import without_empty

_POD_FIELDS = (
    *("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "priorityClassName"),
    *("runtimeClassName", "serviceAccountName", "imagePullSecrets", "resourceClaims"),
)
# Variables that only another server reads.
_SERVER_VARIABLE = re.compile(r"(MLSERVER|VLLM|TS|KSERVE|LMCACHE|RAY)_.*|STORAGE_URI|PREDICT_PROBA")
_CREDENTIAL_NAME = re.compile(r"TOKEN(?!IZER)|SECRET|PASS|PWD|KEY|CREDENTIAL|AUTH|CONNECTION", re.IGNORECASE)


def take_pods(service: Service, format: Format, agent_variables: list[Json], notes: dict[str, str]) -> Json:
    """Return spec.replicas and spec.triton, and add their comments to `notes`."""
    gpu, resources = _take_resources(service.model)
    if FORMATS[format].needs_gpu:
        gpu = gpu or {"count": 1}
    pod = _take_pod(service) | ({"agent": {"env": agent_variables}} if agent_variables else {})
    if "serviceAccountName" in pod:
        notes["pod"] = "Keys in the service account's Secrets are not read. A workload identity works."
    triton = without_empty({"gpu": gpu, "resources": resources, "pod": pod})
    spec = without_empty({"replicas": _take_replicas(service.predictor), "triton": triton})
    return with_backends_image(spec, [FORMATS[format].backend], notes)


def _take_replicas(predictor: Json) -> int | None:
    """Return the number of pods, if it is not 1. Scaling to zero, or above that number, is left behind."""
    replicas: int = predictor.get("minReplicas", 1) or 1
    for key in ("minReplicas", "maxReplicas"):
        if predictor.get(key) == replicas:
            del predictor[key]
    return replicas if replicas > 1 else None


def _take_resources(model: Json) -> tuple[Json | None, Json]:
    """Return the GPUs, and the other requests and limits."""
    given = model.pop("resources", None) or {}
    gpu, resources = None, {}
    for side in ("requests", "limits"):
        amounts = {name: str(amount) for name, amount in (given.get(side) or {}).items()}
        for name in [name for name in amounts if name.startswith("nvidia.com/")]:
            if (count := amounts.pop(name)) != "0":
                gpu = {"count": int(count) if count.isdecimal() else count, "resourceName": name}
        resources[side] = amounts
    return gpu, without_empty(resources)


def _take_pod(service: Service) -> Json:
    """Move each setting that our pods allow."""
    predictor, model, pod = service.predictor, service.model, {}
    # Kubernetes' older name for the field.
    if account := predictor.pop("serviceAccount", None):
        predictor.setdefault("serviceAccountName", account)
    for key in _POD_FIELDS:
        if key in predictor and _is_allowed({key: predictor[key]}):
            pod[key] = predictor.pop(key)
    volumes = {"volumes": predictor.get("volumes"), "volumeMounts": model.get("volumeMounts")}
    if all(volumes.values()) and _is_allowed(volumes):
        pod |= {"volumes": predictor.pop("volumes"), "volumeMounts": model.pop("volumeMounts")}
    names = dict.fromkeys(entry["name"] for entry in model.get("env") or [] if _can_move(entry))
    return without_empty(pod | {"env": [service.variable(name) for name in names]})


def _can_move(variable: Json) -> bool:
    name, value = variable["name"], str(variable.get("value", ""))
    is_credential = (value and _CREDENTIAL_NAME.search(name)) or has_password(value) or has_signature(value)
    return not (is_credential or _SERVER_VARIABLE.fullmatch(name)) and _is_allowed({"env": [variable]})


def _is_allowed(settings: Json) -> bool:
    try:
        PodOptions.model_validate(settings)
    except ValidationError:
        return False
    return True
