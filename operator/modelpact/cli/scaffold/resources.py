"""Writing the YAML of a new ModelDeployment from a source and the options of `modelpact init`."""

import re

from pydantic import ValidationError

from modelpact.api.addresses import split_model_route
from modelpact.api.contract import parse_dtype
from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.schema import Json
from modelpact.artifacts.initial_spec import InitialSpec, is_config
from modelpact.cli.exits import Exit, fail
from modelpact.cli.scaffold.addresses import (
    address_of,
    guess_name,
    is_endpoint,
    last_segment,
    without_credentials,
)
from modelpact.cli.scaffold.sources import convert_manifests, draft_of, is_manifest
from modelpact.contract.catalogue import ViolationError
from modelpact.render.manifest_text import manifest_yaml, resource_name
from modelpact.render.user_config import extra_config

_TENSOR = "NAME:DTYPE:SHAPE"
_LOCAL_NOTE = "Replace this with an address that the cluster can reach: s3://, hf:// or https://."
_CREDENTIALS_NOTE = (
    "The address held credentials, which are left out. Put them in a Secret, and name it in `secretRef`"
)


def scaffold(
    source: str,
    name: str | None,
    model_name: str | None,
    uri: str | None,
    format: Format | None,
    tensors: Json,
) -> str:
    """Return the YAML that `init` prints. `tensors` has the inputs and outputs that were given as options."""
    source, model_name = split_model_route(source, model_name)
    if is_manifest(source):
        return _from_manifests(source, name, {"uri": uri, "format": format, "name": model_name}, tensors)
    draft = draft_of(source, format, model_name)
    is_server, given_address = is_endpoint(source, model_name), uri or source
    source = without_credentials(source)
    spec, notes = _with_tensors(draft, tensors, source), dict(draft.notes)
    folder_name = last_segment(address_of(source, 1)) if is_config(source) else None
    model_name = model_name or draft.model_name or folder_name
    name = name or resource_name(model_name or guess_name(address_of(source, 0)))
    if not uri and is_server:
        uri = f"s3://bucket/{name}/"
        notes["uri"] = "A server does not say where its files are. Replace this with their address."
    elif not uri:
        uri = address_of(source, draft.levels_up + (is_config(source) and "://" in source))
        if uri.startswith("file://"):
            notes["uri"] = _LOCAL_NOTE
    if without_credentials(given_address) != given_address:
        uri, notes["uri"] = without_credentials(uri), f"{notes.get('uri', '')} {_CREDENTIALS_NOTE}.".strip()
    served_name = {"name": model_name} if model_name not in (None, name) else {}
    spec["model"] = {"uri": uri, **served_name, **spec["model"]}
    _require_valid(name, spec, source)
    return manifest_yaml(name, spec, notes)


def parse_tensor(text: str) -> Json:
    """Parse the value of --input or --output."""
    # TensorFlow's names hold colons, so the split is from the right.
    parts = text.rsplit(":", 2)
    if len(parts) < 3:
        fail(f"{text} is not {_TENSOR}, such as image:FP32:batch,3,224,224")
    try:
        dtype = parse_dtype(parts[1])
    except ValueError as error:
        fail(f"in {text}, {error}")
    axes = re.findall(r"[^\s,\[\]()]+", parts[2])
    shape = [int(axis) if re.fullmatch(r"-?[0-9]{1,18}", axis) else axis for axis in axes]
    return {"name": parts[0], "dtype": str(dtype), "shape": shape}


def _with_tensors(draft: InitialSpec, given: Json, source: str) -> Json:
    """Return the draft's spec, with its inputs, its outputs or both replaced by those given."""
    spec = dict(draft.spec)
    if not (any(given.values()) or draft.unstated):
        return spec
    stated = spec.pop("contract", {})
    contract = {side: tensors or stated.get(side) for side, tensors in given.items()}
    if not all(contract.values()):
        fail(
            f"{source} does not state its tensors' dtypes and shapes"
            f"{f': it is {draft.unstated}' if draft.unstated else ''}.\n"
            f"Give each as --input {_TENSOR} or --output {_TENSOR}, in order. For example:\n"
            "  --input image:FP32:batch,3,224,224 --output scores:FP32:batch,1000"
        )
    return {"model": spec.pop("model"), "contract": contract, **spec}


def _from_manifests(source: str, name: str | None, model: dict[str, str | None], tensors: Json) -> str:
    documents, overrides = [], {key: str(value) for key, value in model.items() if value}
    for new_name, namespace, converted in convert_manifests(source, name, model["name"]):
        fields = converted.spec["model"] | overrides
        notes = converted.notes | ({"uri": ""} if "uri" in overrides else {})
        if isinstance(uri := fields["uri"], str) and without_credentials(uri) != uri:
            on_mesh = "; for ModelMesh to read the files itself, use `storageKey`"
            fields["uri"] = without_credentials(uri)
            notes["uri"] = f"{_CREDENTIALS_NOTE}{on_mesh if 'modelMesh' in converted.spec else ''}."
        spec = converted.spec | {"model": fields} | ({"contract": tensors} if any(tensors.values()) else {})
        _require_valid(new_name, spec, source)
        documents.append(manifest_yaml(new_name, spec, notes, namespace))
    return "---\n".join(documents)


def _require_valid(name: str, spec: Json, source: str) -> None:
    """Fail, so that nothing is printed, if the cluster would refuse the resource."""
    try:
        extra_config(ModelDeployment.model_validate({"metadata": {"name": name}, "spec": spec}).spec)
        return
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "metadata.name"
        why = f"{field}: {first['msg'].removeprefix('Value error, ')}"
    except ViolationError as error:
        why = error.violation.message
    fail(f"no valid resource can be made from {source}: {why}", Exit.VIOLATION)
