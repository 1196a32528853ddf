"""An InferenceService of either API version, or a Predictor, in the one form that the other modules read."""

from copy import deepcopy
from dataclasses import dataclass, field

from modelpact.api.names import DEPLOYMENT_MODE_ANNOTATION, MODEL_MESH
from modelpact.api.schema import Json
from modelpact.render.mesh import storage
from modelpact.render.metadata import without_empty

KINDS = ("InferenceService", "Predictor")
# Before `model`, a predictor held its settings under the name of the format.
_FORMAT_KEYS = (
    *("sklearn", "xgboost", "lightgbm", "huggingface", "pmml"),
    *("onnx", "pytorch", "tensorflow", "tensorrt", "paddle", "triton"),
)


class ConversionError(Exception):
    """No ModelDeployment can stand for the manifest. The message says why, and what to do."""


@dataclass
class Service:
    """The parts of a manifest that are not converted yet."""

    kind: str
    name: str
    # KServe's name for the format. None if the predictor names none, as with a container of its own.
    format: str | None
    runtime: str | None = None
    on_mesh: bool = False
    is_v1alpha2: bool = False
    labels: Json = field(default_factory=dict)
    annotations: Json = field(default_factory=dict)
    # Each of these three is without the next.
    spec: Json = field(default_factory=dict)
    predictor: Json = field(default_factory=dict)
    model: Json = field(default_factory=dict)
    # The model's `storage`, with what older fields and annotations say of it.
    storage: Json = field(default_factory=dict)

    def variable(self, name: str) -> Json | None:
        """Remove one of the server's environment variables, and return its entry."""
        variables: list[Json] = self.model.get("env") or []
        self.model["env"] = [entry for entry in variables if entry["name"] != name]
        return next((entry for entry in reversed(variables) if entry["name"] == name), None)

    def setting(self, name: str) -> str | None:
        """Remove a variable whose value the manifest holds, and return the value."""
        if any(entry["name"] == name and "valueFrom" in entry for entry in self.model.get("env") or []):
            return None
        return str(entry.get("value", "")) if (entry := self.variable(name)) else None


def metadata_of(manifest: Json) -> Json:
    return metadata if isinstance(metadata := manifest.get("metadata"), dict) else {}


def read_service(manifest: Json) -> Service:
    """Take a manifest of one of KINDS apart. It is not changed."""
    spec, metadata = deepcopy(manifest["spec"]), metadata_of(manifest)
    name = str(metadata.get("name") or "model")
    labels, annotations = dict(metadata.get("labels") or {}), dict(metadata.get("annotations") or {})
    service = Service(manifest["kind"], name, None, labels=labels, annotations=annotations, spec=spec)
    if service.kind == "Predictor":
        _read_predictor(service)
    else:
        _read_inference_service(service)
    return service


def _read_inference_service(service: Service) -> None:
    spec, annotations = service.spec, service.annotations
    service.is_v1alpha2 = "default" in spec
    if service.is_v1alpha2:
        spec |= spec.pop("default")
    service.on_mesh = annotations.pop(DEPLOYMENT_MODE_ANNOTATION, None) == MODEL_MESH
    predictor = service.predictor = spec.pop("predictor")
    if key := next((key for key in _FORMAT_KEYS if key in predictor), None):
        service.format, service.model = key, predictor.pop(key) or {}
    elif "model" in predictor:
        service.model = predictor.pop("model")
        service.format = service.model.pop("modelFormat")["name"] or ""
    # The name of the container, which the API server fills in.
    service.model.pop("name", None)
    annotated_runtime = annotations.pop(storage.SERVING_RUNTIME, None)
    service.runtime = service.model.pop("runtime", None) or annotated_runtime
    older = {
        "key": annotations.pop(storage.SECRET_KEY, None),
        "schemaPath": annotations.pop(storage.SCHEMA_PATH, None),
    }
    service.storage = without_empty(older) | (service.model.pop("storage", None) or {})


def _read_predictor(service: Service) -> None:
    spec, service.on_mesh = service.spec, True
    service.format = spec.pop("modelType")["name"] or ""
    service.runtime = (spec.pop("runtime", None) or {}).get("name")
    service.model = without_empty({"protocolVersion": spec.pop("protocolVersion", None)})
    stored = spec.pop("storage", None) or {}
    s3, claim = stored.pop("s3", None) or {}, stored.pop("persistentVolumeClaim", None)
    parameters = {"type": "pvc", "name": claim["claimName"]} if claim else {"bucket": s3.get("bucket")}
    older = {
        "key": s3.get("secretKey"),
        "path": spec.pop("path", None),
        "schemaPath": spec.pop("schemaPath", None),
        "parameters": without_empty(parameters),
    }
    service.storage = without_empty(older) | stored
