"""The labels and the owner of everything that the operator makes."""

from modelpact.api.deployment import Metadata
from modelpact.api.names import API_VERSION, MANAGED_BY_LABEL, MANAGER, MODEL_LABEL
from modelpact.api.schema import Json


def selector(name: str) -> dict[str, str]:
    return {MODEL_LABEL: name}


def labels(name: str) -> dict[str, str]:
    return {MANAGED_BY_LABEL: MANAGER, **selector(name)}


def child_of(owner: Metadata, name: str | None = None, extra_labels: dict[str, str] | None = None) -> Json:
    """None of the owner's own labels is copied, or Argo CD would take the child for its own."""
    metadata: Json = {"name": name or owner.name, "labels": labels(owner.name) | (extra_labels or {})}
    if owner.namespace:
        metadata["namespace"] = owner.namespace
    if owner.uid:
        reference = {
            "apiVersion": API_VERSION,
            "kind": "ModelDeployment",
            "name": owner.name,
            "uid": owner.uid,
        }
        metadata["ownerReferences"] = [reference | {"controller": True, "blockOwnerDeletion": True}]
    return metadata


def without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}
