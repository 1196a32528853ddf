"""Addresses as ModelMesh reads them, and the name that it gives to each revision of a model."""

import hashlib
import json
import re
from urllib.parse import unquote, urlsplit

from modelpact.api.schema import Json
from modelpact.api.targets import AZURE_BLOB

SECRET_KEY, SCHEMA_PATH, SERVING_RUNTIME = (
    f"serving.kserve.io/{name}" for name in ("secretKey", "schemaPath", "servingRuntime")
)
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def parse_storage_uri(uri: str) -> tuple[str, dict[str, str]] | None:
    """Return the path and the storage parameters of a storageUri. None if ModelMesh cannot read it."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    path = unquote(parts.path).removeprefix("/")
    if re.match(AZURE_BLOB, uri):
        container, _, path = path.partition("/")
        return path, {"type": "azure", "account_name": parts.netloc.partition(".")[0], "container": container}
    if parts.scheme in ("http", "https"):
        return path, {"type": "http", "url": parts._replace(path="").geturl()}
    if parts.scheme == "pvc":
        return path, {"type": "pvc", "name": parts.netloc}
    kind = {"s3": "s3", "gs": "gcs"}.get(parts.scheme)
    return (path, {"type": kind, "bucket": parts.netloc}) if kind else None


def model_in(service: Json) -> Json:
    """Return what an InferenceService has ModelMesh load.

    Empty in the older form, which names a format instead.
    """
    return service["spec"]["predictor"].get("model") or {}


def concrete_id(service: Json) -> str:
    """Return NAME__isvc-HASH, the name in ModelMesh's replies.

    Pass the object as it is stored, since webhooks add to it.
    """
    model = model_in(service)
    storage, annotations = model.get("storage") or {}, service["metadata"].get("annotations") or {}
    path, derived = parse_storage_uri(model.get("storageUri", "")) or (storage.get("path"), {})
    format = model.get("modelFormat") or {}
    # The order of the keys is that of the fields in ModelMesh's Go types.
    spec = {
        "modelType": _given(name=format.get("name", ""), version=format.get("version")),
        "path": "",
        "storage": _given(
            path=path,
            schemaPath=storage.get("schemaPath", annotations.get(SCHEMA_PATH)),
            parameters=dict(sorted(((storage.get("parameters") or {}) | derived).items())),
            key=storage.get("key", annotations.get(SECRET_KEY)),
        ),
        **_given(
            runtime={"name": model["runtime"]} if model.get("runtime") else None,
            protocolVersion=model.get("protocolVersion"),
        ),
    }
    text = json.dumps(spec, separators=(",", ":"), ensure_ascii=False).translate(_GO_ESCAPES)
    digest = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
    return f"{service['metadata']['name']}__isvc-{digest[:10]}"


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
