"""Fields that `{}` turns on. YAML reads a bare `gpu:` as null, which turns it off."""

from modelpact.api.schema import Json

_ON_CPU = "the model runs on the CPU"
_NO_TLS = "it does not turn TLS on"
# Each field's path, and what happens without it.
SWITCHES = {
    "spec.batching.dynamic": "requests are not merged",
    "spec.triton.gpu": _ON_CPU,
    "spec.gpu": "the pool's models run on the CPU",
    "spec.modelMesh": "the model does not run on ModelMesh",
    "spec.modelMesh.runtime.gpu": _ON_CPU,
    "spec.modelMesh.tls": _NO_TLS,
    "spec.endpoint.tls": _NO_TLS,
}


def switch_fix(path: str) -> str:
    """Return the advice for a switch that was left empty."""
    return f"write `{path.rpartition('.')[2]}: {{}}` to turn it on, or remove the line"


def refuse_null_switches(schema: Json) -> None:
    """Make a CRD's schema refuse null for each switch that it has.

    The API server drops a null before validating, unless the field is nullable. CEL takes a null field for
    an absent one, so the rule compares the number of keys with the number of fields that have a value.
    """
    for path in SWITCHES:
        *steps, name = path.split(".")
        parent = schema
        for step in steps:
            parent = parent.get("properties", {}).get(step, {})
        fields = parent.get("properties", {})
        if name in fields:
            fields[name]["nullable"] = True
            given = ", ".join(f"has(self.{field})" for field in fields)
            rule = {
                "rule": f"size(dyn(self)) == [{given}].filter(given, given).size()",
                "message": f"{name} is empty: {switch_fix(path)}",
                "fieldPath": f".{name}",
            }
            parent["x-kubernetes-validations"] = [*parent.get("x-kubernetes-validations", ()), rule]
