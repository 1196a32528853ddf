"""Fields that are written and left empty. The API server drops them, so only the file shows the slip."""

from collections.abc import Iterator

from modelpact.api.status import Violation
from modelpact.cli.documents import Node
from modelpact.contract.catalogue import SETTING_IGNORED

_ON_CPU = "no GPU is asked for"
# Those for which `{}` turns something on, and what happens without it.
_SWITCHES = {
    "spec.batching.dynamic": "requests are not merged",
    "spec.triton.gpu": _ON_CPU,
    "spec.gpu": _ON_CPU,
    "spec.modelMesh": "the model gets Triton pods of its own",
    "spec.modelMesh.runtime.gpu": _ON_CPU,
    "spec.modelMesh.tls": "it does not turn TLS on",
    "spec.endpoint.tls": "it does not turn TLS on",
}


def blank_switches(document: Node) -> Iterator[Violation]:
    """Whoever writes null or ~ has said what they mean."""
    for field, outcome in _SWITCHES.items():
        node: Node | None = document
        for name in field.split("."):
            node = node.children.get(name) if node else None
        if node and node.is_blank:
            yield SETTING_IGNORED.at(
                f"{field} is empty, which counts as left out, so {outcome}",
                field=field,
                fix=f"write `{name}: {{}}` to turn it on, or remove the line",
            )
