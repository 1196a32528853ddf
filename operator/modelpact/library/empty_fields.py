"""Finding fields that a file leaves empty. `kubectl apply` drops them, so only the file shows the mistake."""

import re
from collections.abc import Iterator

from modelpact.api.schema import Schema
from modelpact.api.status import Violation
from modelpact.api.switches import SWITCHES, switch_fix
from modelpact.contract.catalogue import INVALID_SPEC, SETTING_IGNORED
from modelpact.library.documents import YamlNode

# Lists that drop a check, a restriction or a GPU when they are empty.
_SIGNIFICANT_LISTS = re.compile(r".*\.(verification\.(samples|requests)|dimensions|hostnames|resourceClaims)")
# Optional fields that lose nothing when empty. Templates often leave a pod's settings so.
_HARMLESS = re.compile(
    r"spec\.(triton|model\.format|(triton\.)?pod\..*"
    r"|modelMesh\.(runtime\.(resources|nodeSelector|tolerations|imagePullSecrets)"
    r"|staging\.(serviceAccountName|fsGroup)))"
)
_OUTCOMES = SWITCHES | {
    "spec.pool": "the model does not join a pool",
    "spec.batching": "no batching is asked for",
    "spec.contract": "the model is held only to the tensors that it states",
    "spec.model.digest": "any files are accepted",
    "spec.verification.samples": "no known answer is checked",
}


def empty_field_errors(document: YamlNode, spec: Schema) -> Iterator[Violation]:
    """Report as an Error each empty field that turns a setting or a check off."""
    for path, node, is_optional in _null_fields(document.children["spec"], spec, "spec"):
        matters = _SIGNIFICANT_LISTS.fullmatch(path) or (is_optional and not _HARMLESS.fullmatch(path))
        if node.is_empty and matters:
            outcome = f", so {_OUTCOMES[path]}" if path in _OUTCOMES else ""
            yield INVALID_SPEC.at(
                f"{path} is empty, which counts as left out{outcome}",
                field=path,
                fix=switch_fix(path) if path in SWITCHES else "give it a value, or remove the line",
            )


def null_switch_warnings(document: YamlNode) -> Iterator[Violation]:
    """Warn of a switch that is set to null. That may be meant, but only client-side apply accepts it."""
    for path, outcome in SWITCHES.items():
        node: YamlNode | None = document
        for name in path.split("."):
            node = node.children.get(name) if node else None
        if node and node.value is None and not node.is_empty:
            yield SETTING_IGNORED.at(
                f"{path} is null, so {outcome}; `kubectl create` and server-side apply refuse that",
                field=path,
                fix=switch_fix(path),
            )


def _null_fields(node: YamlNode, value: object, path: str) -> Iterator[tuple[str, YamlNode, bool]]:
    """Yield the path and node of each null field under a validated value, and whether it has no default."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, Schema):
                yield from _null_fields(node.children[index], item, f"{path}[{index}]")
    elif isinstance(value, Schema):
        for name, field in type(value).model_fields.items():
            child = node.children.get(field.alias or name)
            if child and child.value is None:
                yield f"{path}.{field.alias or name}", child, field.default is None
            elif child:
                yield from _null_fields(child, getattr(value, name), f"{path}.{field.alias or name}")
