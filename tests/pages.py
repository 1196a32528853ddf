"""The pages of the manual that are made from the CRDs and from the catalogue."""

import json
from itertools import groupby

from modelpact.api.crd import definitions
from modelpact.contract.catalogue import CODES

_LIMITS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "maxItems": "up to {} entries",
    "maxProperties": "up to {} entries",
}


def violations_page(notice):
    lines = [
        f"<!-- {notice} -->",
        "# Violation codes",
        "",
        "A code names a cause, whichever stage finds it, and is never renamed. An Error refuses a revision",
        "unless it is [waived](contracts.md#waivers-and-policy). `modelpact explain CODE` prints an entry.",
    ]
    for stage, codes in groupby(CODES.values(), lambda code: code.stage):
        lines += ["", f"## {'Signature' if stage == 'Metadata' else stage}"]
        for code in codes:
            standing = f"{code.severity}{', cannot be waived' * code.fatal}"
            lines += ["", f"### {code.name}", "", f"*{standing}.* {code.meaning}", "", f"Fix: {code.fix}."]
    return "\n".join(lines) + "\n"


def reference_page(notice):
    lines = [f"<!-- {notice} -->", "# API reference", "", "`kubectl explain` shows the same descriptions."]
    for crd in definitions():
        (version,) = crd["spec"]["versions"]
        schema = version["schema"]["openAPIV3Schema"]
        lines += ["", f"## {crd['spec']['names']['kind']}", ""]
        lines += [f"`{crd['spec']['group']}/{version['name']}`. {schema['description']}", *_rules(schema)]
        seen = {}
        for name in ("spec", "status"):
            lines += _sections(name, schema["properties"][name], seen)
    return "\n".join(lines) + "\n"


def _sections(path, schema, seen):
    """A table for the object, and then for each object in it. One that occurs twice is described once."""
    fields = json.dumps(schema["properties"], sort_keys=True)
    if fields in seen:
        return ["", f"### {path}", "", f"As `{seen[fields]}`."]
    seen[fields] = path
    lines = ["", f"### {path}", "", "| Field | Type | Description |", "| --- | --- | --- |"]
    nested = []
    for name, field in schema["properties"].items():
        notes = ["required"] * (name in schema.get("required", ())) + _notes(field)
        described = field["description"].replace("|", r"\|") + f" *({'; '.join(notes)})*" * bool(notes)
        lines.append(f"| `{name}` | {_type(field)} | {described} |")
        if "properties" in (inner := field.get("items", field)):
            nested += _sections(f"{path}.{name}{'[]' * ('items' in field)}", inner, seen)
    return [*lines, *_rules(schema), *nested]


def _type(field):
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    return "integer or string" if field.get("x-kubernetes-int-or-string") else field.get("type", "any")


def _notes(field):
    notes = [f"default `{json.dumps(field['default'])}`"] if field.get("default", {}) != {} else []
    return notes + [
        text.format(field[key]) for key, text in _LIMITS.items() if field.get(key, 2**31) < 2**31 - 1
    ]


def _rules(schema):
    rules = [f"- Rule: {rule['message']}." for rule in schema.get("x-kubernetes-validations", ())]
    return ["", *rules] if rules else []
