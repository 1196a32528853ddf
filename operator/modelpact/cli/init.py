"""`modelpact init`: a resource for a model that exists already."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.schema import Json
from modelpact.cli.addresses import address_of, is_endpoint, last_name, server_and_model, telling_name
from modelpact.cli.exits import Exit, fail

if TYPE_CHECKING:
    from modelpact.artifacts.drafts import Draft

TENSOR = "NAME:DTYPE:SHAPE"


def init(
    source: Annotated[
        str,
        typer.Argument(
            help="A model's file, folder or archive, its storage address, a config.pbtxt, a live endpoint, "
            "or the manifest of an InferenceService or a Predictor."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="The resource's name.")] = None,
    model_name: Annotated[
        str | None, typer.Option(help="What clients call the model. An endpoint needs this.")
    ] = None,
    uri: Annotated[str | None, typer.Option(help="Where the cluster is to fetch the model.")] = None,
    format: Annotated[Format | None, typer.Option(case_sensitive=False, help="Detected if left out.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar=TENSOR, help="An input, such as image:FP32:batch,3,224,224. Repeatable."
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar=TENSOR, help="An output, likewise.")
    ] = None,
) -> None:
    """Print a ModelDeployment for a model, a Triton config, a live endpoint or an InferenceService."""
    from modelpact.artifacts.drafts import is_config
    from modelpact.cli.credentials import credentials_note, without_credentials
    from modelpact.cli.drafting import draft_of
    from modelpact.cli.migration import is_manifest
    from modelpact.render.outline import outline, resource_name

    given = {"inputs": list(map(_tensor, inputs or ())), "outputs": list(map(_tensor, outputs or ()))}
    source, model_name = server_and_model(source, model_name)
    if is_manifest(source):
        return _migrate(source, name, {"uri": uri, "format": format, "name": model_name}, given)
    draft = draft_of(source, format, model_name)
    served, address = is_endpoint(source, model_name), uri or source
    source = without_credentials(source)
    spec, notes = _with_tensors(draft, given, source), dict(draft.notes)
    folder_name = last_name(address_of(source, 1)) if is_config(source) else None
    model_name = model_name or draft.model_name or folder_name
    name = name or resource_name(model_name or telling_name(address_of(source, 0)))
    if not uri and served:
        uri = f"s3://bucket/{name}/"
        notes["uri"] = "A server does not say where its files are. Replace this with their address."
    elif not uri:
        uri = address_of(source, draft.levels_up + (is_config(source) and "://" in source))
        if uri.startswith("file://"):
            notes["uri"] = (
                "Replace this with an address that the cluster can reach: s3://, hf:// or https://."
            )
    if without_credentials(address) != address:
        uri, notes["uri"] = without_credentials(uri), f"{notes.get('uri', '')} {credentials_note()}".strip()
    called = {"name": model_name} if model_name not in (None, name) else {}
    spec["model"] = {"uri": uri, **called, **spec["model"]}
    _check(name, spec, source)
    typer.echo(outline(name, spec, notes), nl=False)


def _with_tensors(draft: "Draft", given: Json, source: str) -> Json:
    """The draft's spec. The options replace its inputs, its outputs or both."""
    spec = dict(draft.spec)
    if not (any(given.values()) or draft.unstated):
        return spec
    stated = spec.pop("contract", {})
    contract = {side: tensors or stated.get(side) for side, tensors in given.items()}
    if not all(contract.values()):
        fail(
            f"{source} does not state its tensors' dtypes and shapes"
            f"{f': it is {draft.unstated}' if draft.unstated else ''}.\n"
            f"Give each as --input {TENSOR} or --output {TENSOR}, in order. For example:\n"
            "  --input image:FP32:batch,3,224,224 --output scores:FP32:batch,1000"
        )
    return {"model": spec.pop("model"), "contract": contract, **spec}


def _migrate(source: str, name: str | None, model: dict[str, str | None], contract: dict[str, Any]) -> None:
    from modelpact.cli.credentials import credentials_note, without_credentials
    from modelpact.cli.migration import conversions
    from modelpact.render.outline import outline

    documents = []
    for its_name, namespace, converted in conversions(source, name, model["name"]):
        chosen = {key: str(value) for key, value in model.items() if value}
        fields = converted.spec["model"] | chosen
        notes = converted.notes | ({"uri": ""} if "uri" in chosen else {})
        if isinstance(uri := fields["uri"], str) and without_credentials(uri) != uri:
            fields["uri"] = without_credentials(uri)
            notes["uri"] = credentials_note(on_mesh="modelMesh" in converted.spec)
        spec = converted.spec | {"model": fields}
        spec |= {"contract": contract} if any(contract.values()) else {}
        _check(its_name, spec, source)
        documents.append(outline(its_name, spec, notes, namespace))
    typer.echo("---\n".join(documents), nl=False)


def _tensor(text: str) -> dict[str, Any]:
    from modelpact.api.dtypes import parse_dtype

    # TensorFlow's names hold colons, so the split is from the right.
    parts = text.rsplit(":", 2)
    if len(parts) < 3:
        fail(f"{text} is not {TENSOR}, such as image:FP32:batch,3,224,224")
    try:
        dtype = parse_dtype(parts[1])
    except ValueError as error:
        fail(f"in {text}, {error}")
    axes = re.findall(r"[^\s,\[\]()]+", parts[2])
    shape = [int(axis) if re.fullmatch(r"-?[0-9]{1,18}", axis) else axis for axis in axes]
    return {"name": parts[0], "dtype": str(dtype), "shape": shape}


def _check(name: str, spec: dict[str, Any], source: str) -> None:
    """Nothing is printed that the cluster would refuse."""
    from pydantic import ValidationError

    from modelpact.contract.catalogue import ViolationError
    from modelpact.render.extras import extra_config

    try:
        extra_config(ModelDeployment.model_validate({"metadata": {"name": name}, "spec": spec}).spec)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "metadata.name"
        why = f"{field}: {first['msg'].removeprefix('Value error, ')}"
    except ViolationError as refusal:
        why = refusal.violation.message
    else:
        return
    fail(f"no valid resource can be made from {source}: {why}", Exit.VIOLATION)
