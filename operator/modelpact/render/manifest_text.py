"""Print a resource as the YAML that a person would write, with comments on what is worth adding."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from modelpact.api.contract import BATCH, FREE
from modelpact.api.deployment import MAX_NAME, Format
from modelpact.api.names import API_VERSION
from modelpact.api.schema import Json

# What kubectl's YAML 1.1 reads as something other than text. So may anything that starts with a digit.
_RESERVED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_PLAIN = r"[A-Za-z_][-\w./]*|\d+(us|ms|s)"
_ADDRESS = r"[a-z0-9]+://[-\w./%@+=~:]*[\w/]"


def resource_name(name: str) -> str:
    """Return the nearest name that suits a Service."""
    words = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return (words if words[:1].isalpha() else f"model-{words}")[:MAX_NAME].rstrip("-")


# In these, a BYTES input is known to hold text, or else the format's reader has said how to probe it.
_TEXT_FORMATS = (Format.HUGGINGFACE, Format.SKLEARN, Format.MLFLOW)


def manifest_yaml(
    name: str,
    spec: Json,
    notes: Mapping[str, str],
    namespace: str | None = None,
    kind: str = "ModelDeployment",
) -> str:
    """Print the manifest. `notes` are comments, by the key that each stands above."""
    lines = [
        f"apiVersion: {API_VERSION}",
        f"kind: {kind}",
        "metadata:",
        f"  name: {_flow(name)}",
        *([f"  namespace: {_flow(namespace)}"] if namespace else []),
        "spec:",
    ]
    for section, fields in spec.items():
        lines += _comment(notes.get(section), "  ")
        if not (fields and isinstance(fields, dict)):
            lines += _field(section, fields, "  ")
            continue
        lines.append(f"  {section}:")
        for key, value in fields.items():
            lines += [*_comment(notes.get(key), "    "), *_field(key, value, "    ")]
        if section == "contract":
            takes_text = spec.get("model", {}).get("format") in _TEXT_FORMATS
            lines += (f"    # {_printable(line)}" for line in _bounds(fields, takes_text=takes_text))
    if "batching" not in spec and {"model", "contract"} <= spec.keys() and _could_batch(spec):
        lines += [
            "  # To merge concurrent requests into batches:",
            "  # batching: {maxBatchSize: 8, dynamic: {maxQueueDelay: 5ms}}",
        ]
    return "".join(f"{line}\n" for line in lines)


def _field(key: str, value: Any, indent: str) -> list[str]:
    if isinstance(value, list):
        return [f"{indent}{key}:", *(line for item in value for line in _item(item, f"{indent}  "))]
    if isinstance(value, str) and value.endswith("\n") and value.replace("\n", "").isprintable():
        return [f"{indent}{key}: |", *(f"{indent}  {line}" for line in value.splitlines())]
    if isinstance(value, str) and re.fullmatch(_ADDRESS, value, re.ASCII):
        return [f"{indent}{key}: {value}"]
    return [f"{indent}{key}: {_flow(value)}"]


def _item(item: Any, indent: str) -> list[str]:
    """Write a list's item on one line, but a sample with a line for each tensor."""
    if not (isinstance(item, dict) and "inputs" in item):
        return [f"{indent}- {_flow(item)}"]
    first, *rest = (line for key, value in item.items() for line in _field(key, value, f"{indent}  "))
    return [f"{indent}- {first.lstrip()}", *rest]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(_PLAIN, value, re.ASCII) and value.lower() not in _RESERVED:
        return value
    return yaml.dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).rstrip("\n")


def _comment(text: str | None, indent: str) -> list[str]:
    return [f"{indent}# {_printable(line)}" for line in text.split("\n")] if text else []


def _printable(text: str) -> str:
    """Replace unprintable characters.

    YAML has more line breaks than the newline, and any would end a comment.
    """
    return "".join(character if character.isprintable() else "?" for character in text)


def _bounds(contract: Json, *, takes_text: bool) -> Iterator[str]:
    inputs = contract["inputs"]
    axes = dict.fromkeys(axis for tensor in inputs for axis in tensor["shape"])
    sums = [dimension["name"] for dimension in contract.get("dimensions", ())]
    if named := [axis for axis in axes if isinstance(axis, str) and axis not in (BATCH, *sums)]:
        yield "State the sizes that clients send. Each bound is then tried:"
        if not sums:
            yield "dimensions:"
        yield from (f"  - {_flow({'name': axis, 'min': 1, 'max': 512})}" for axis in named)
    elif FREE in axes:
        yield "Give each -1 a name, and bound it under `dimensions`. Each bound is then tried."
    unbounded = [
        tensor["name"] for tensor in inputs if "values" not in tensor and tensor["dtype"].startswith("INT")
    ]
    if unbounded:
        yield (
            f"Only 0 and 1 are sent in {', '.join(unbounded[:4])}, until given `values: "
            f"{{min: 0, max: ...}}`."
        )
    if not takes_text and any(tensor["dtype"] == "BYTES" and "values" not in tensor for tensor in inputs):
        yield "If an input holds image files, give it `values: {role: Image}`."
        yield "If it holds other files, such as audio, add verification.samples and set `synthetic: false`."


def _could_batch(spec: Json) -> bool:
    tensors = (*spec["contract"]["inputs"], *spec["contract"]["outputs"])
    return spec["model"].get("format") != "triton" and all(
        tensor["shape"][:1] == [BATCH] for tensor in tensors
    )
