"""What MLServer's model-settings.json adds to the spec that `init` writes from the files beside it."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from modelpact.api.deployment import MODEL_NAME
from modelpact.api.schema import Json
from modelpact.artifacts.initial_spec import InitialSpec

SETTINGS_FILE = "model-settings.json"
MAX_SETTINGS_BYTES = 2**20


def is_stock_runtime(implementation: str) -> bool:
    """Whether a class is one of MLServer's own, which only call the model's library."""
    return bool(re.match(r"mlserver_(sklearn|xgboost|lightgbm|mlflow|huggingface)\.", implementation))


def with_settings(draft: InitialSpec, text: bytes) -> InitialSpec:
    """Take the model's name from the settings, and comment on those that are not applied."""
    try:
        settings = json.loads(text)
        name = settings.get("name") or ""
        name = name if re.fullmatch(MODEL_NAME, name) and len(name) <= 128 else None
        comments = list(_changes(settings, has_several_models="format" in draft.notes))
    except (ValueError, RecursionError, TypeError, AttributeError, KeyError):
        name, comments = None, [f"{SETTINGS_FILE} cannot be read as MLServer's settings, and is not applied."]
    note = "\n".join(filter(None, [draft.notes.get("model"), *comments]))
    return replace(draft, model_name=draft.model_name or name, notes=draft.notes | {"model": note})


def _changes(settings: Json, *, has_several_models: bool) -> Iterator[str]:
    parameters = settings.get("parameters") or {}
    yield f"Of MLServer's {SETTINGS_FILE}, only the name is kept. Clients use the contract's tensors."
    if (implementation := settings.get("implementation")) and not is_stock_runtime(implementation):
        yield f"The class {implementation} is not run. To keep what it does, write it as a Triton model.py."
    if has_several_models and parameters.get("uri"):
        yield f"It names {parameters['uri']} as the model. If another is served, put that file in `uri`."
    tensors = [*settings.get("inputs", ()), *settings.get("outputs", ())]
    if tensors:
        yield f"Its tensors were {', '.join(tensor['name'] for tensor in tensors)}."
    if any("content_type" in (part.get("parameters") or {}) for part in (settings, *tensors)):
        yield "No content_type is applied to a request."
    if extra := parameters.get("extra"):
        yield f"Not carried over from parameters.extra: {', '.join(extra)}."
    if settings.get("max_batch_size", 0) > 1:
        yield f"It merged up to {settings['max_batch_size']} requests. Here spec.batching does that."
