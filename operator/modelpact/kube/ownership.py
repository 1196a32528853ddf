"""Whose an object is, and whose its fields are. No I/O."""

from modelpact.api.names import MANAGER
from modelpact.api.schema import Json

# What others add under these is drift. Metadata is left to them: `kubectl rollout restart` annotates the
# pod template, and service meshes and cost tools label whatever they find.
_GUARDED = ("f:spec", "f:data", "f:binaryData")


def controller_of(manifest: Json) -> Json | None:
    references = manifest["metadata"].get("ownerReferences") or ()
    return next((each for each in references if each.get("controller")), None)


def is_owned(manifest: Json, uid: str) -> bool:
    return (controller_of(manifest) or {}).get("uid") == uid


def with_foreign_fields_claimed(manifest: Json) -> list[Json] | None:
    """managedFields that make others' additions ours, so that our next apply removes them.

    Server-side apply alone never removes what `kubectl set env` added. None if there is no such addition.
    """
    entries = manifest["metadata"].get("managedFields") or []
    ours = next((each for each in entries if _is_ours(each)), None)
    claimed, kept = dict(ours["fieldsV1"]) if ours else {}, []
    for entry in entries:
        if entry is ours:
            continue
        fields = entry.get("fieldsV1") or {}
        guarded, rest = _split(fields)
        claimed = _merged(claimed, guarded)
        if rest:
            kept.append(entry | {"fieldsV1": rest})
    if claimed == (ours["fieldsV1"] if ours else {}):
        return None
    base = ours or {"manager": MANAGER, "operation": "Apply", "fieldsType": "FieldsV1"}
    return [{"apiVersion": manifest["apiVersion"], **base, "fieldsV1": claimed}, *kept]


def _is_ours(entry: Json) -> bool:
    return (entry.get("manager"), entry.get("operation"), entry.get("subresource")) == (
        MANAGER,
        "Apply",
        None,
    )


def _split(fields: Json) -> tuple[Json, Json]:
    guarded = {key: value for key, value in fields.items() if key in _GUARDED}
    rest = {key: value for key, value in fields.items() if key not in _GUARDED}
    spec = guarded.get("f:spec", {})
    if "f:metadata" in (template := spec.get("f:template", {})):
        rest["f:spec"] = {"f:template": {"f:metadata": template["f:metadata"]}}
        guarded["f:spec"] = spec | {
            "f:template": {key: template[key] for key in template if key != "f:metadata"}
        }
    return guarded, rest


def _merged(one: Json, other: Json) -> Json:
    return one | {key: _merged(one.get(key, {}), value) for key, value in other.items()}
