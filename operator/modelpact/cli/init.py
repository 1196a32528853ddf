"""`modelpact init`: a resource for a model that exists already."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote, urlsplit

import typer

from modelpact.api.deployment import Format, ModelDeployment
from modelpact.cli.addresses import server_and_model
from modelpact.cli.exits import Exit, fail

if TYPE_CHECKING:
    from modelpact.artifacts.drafts import Draft

TENSOR = "NAME:DTYPE:SHAPE"
# Parts of an address that say nothing of which model it is.
_ANONYMOUS = (
    r"v?\d+|models?(_\w+)?|config|inference|saved_model|onnx|openvino(_model)?|resolve|main|__model__"
)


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
    from modelpact.cli.migration import is_manifest
    from modelpact.render.outline import outline, resource_name

    given = {"inputs": list(map(_tensor, inputs or ())), "outputs": list(map(_tensor, outputs or ()))}
    source, model_name = server_and_model(source, model_name)
    if is_manifest(source):
        return _migrate(source, name, {"uri": uri, "format": format, "name": model_name}, given)
    draft = _draft(source, format, model_name)
    spec, notes = dict(draft.spec), dict(draft.notes)
    if inputs or outputs or draft.unstated:
        contract = {side: tensors or spec.get("contract", {}).get(side) for side, tensors in given.items()}
        if not all(contract.values()):
            fail(
                f"{source} does not state its tensors' dtypes and shapes"
                f"{f': it is {draft.unstated}' if draft.unstated else ''}.\n"
                f"Give each as --input {TENSOR} or --output {TENSOR}, in order. For example:\n"
                "  --input image:FP32:batch,3,224,224 --output scores:FP32:batch,1000"
            )
        spec = {
            "model": spec.pop("model"),
            "contract": contract,
            **{k: v for k, v in spec.items() if k != "contract"},
        }

    is_endpoint = _is_endpoint(source, model_name)
    folder_name = _last_name(_address(source, 1)) if is_config(source) else None
    model_name = model_name or draft.model_name or folder_name
    name = name or resource_name(model_name or _telling_name(_address(source, 0)))
    if not uri and is_endpoint:
        uri = f"s3://bucket/{name}/"
        notes["uri"] = "A server does not say where its files are. Replace this with their address."
    elif not uri:
        uri = _address(source, draft.levels_up + (is_config(source) and "://" in source))
        if uri.startswith("file://"):
            notes["uri"] = (
                "Replace this with an address that the cluster can reach: s3://, hf:// or https://."
            )
    spec["model"] = {
        "uri": uri,
        **({"name": model_name} if model_name not in (None, name) else {}),
        **spec["model"],
    }
    _check(name, spec, source)
    typer.echo(outline(name, spec, notes), nl=False)


def _migrate(source: str, name: str | None, model: dict[str, str | None], contract: dict[str, Any]) -> None:
    from modelpact.cli.migration import conversions
    from modelpact.render.outline import outline

    documents = []
    for its_name, namespace, converted in conversions(source, name):
        chosen = {key: str(value) for key, value in model.items() if value}
        spec = converted.spec | {"model": converted.spec["model"] | chosen}
        spec |= {"contract": contract} if any(contract.values()) else {}
        _check(its_name, spec, source)
        notes = converted.notes | ({"uri": ""} if "uri" in chosen else {})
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


def _is_endpoint(source: str, model_name: str | None) -> bool:
    """A web address that names a file is storage, whatever the model is to be called."""
    scheme, _, rest = source.partition("://")
    if scheme in ("http", "https"):
        path = rest.partition("?")[0].partition("/")[2]
        return not path or (model_name is not None and not PurePosixPath(path).suffix)
    return scheme in ("grpc", "grpcs")


def _draft(source: str, format: Format | None, model_name: str | None) -> "Draft":
    import asyncio
    import tempfile

    from modelpact.artifacts import archives, fetching
    from modelpact.artifacts.drafts import draft_files
    from modelpact.contract.catalogue import ARTIFACT_UNAVAILABLE, Refusal

    try:
        if _is_endpoint(source, model_name):
            if not model_name:
                fail("an endpoint may serve many models: say which with --model-name")
            return asyncio.run(_served(source, format, model_name))
        with tempfile.TemporaryDirectory(prefix="modelpact-") as scratch:
            if "://" in source:
                typer.echo(f"Fetching {fetching.redacted(source)}", err=True)
                root = asyncio.run(fetching.fetch(source, Path(scratch), os.environ)).root
            elif not (root := Path(source).absolute()).exists():
                fail(f"there is no file or folder {source}")
            elif root.is_file() and archives.is_archive(root):
                root = fetching.local(root, Path(scratch)).root
            return draft_files(root, format, model_name)
    except (Refusal, fetching.Outage) as error:
        violation = error.violation
        code = Exit.UNCHECKED if violation.code == ARTIFACT_UNAVAILABLE.name else Exit.VIOLATION
        fix = violation.fix.replace("spec.model.format", "--format").replace(
            "spec.model.name", "--model-name"
        )
        fail(f"{violation.code}: {violation.message}\nfix: {fix}", code)
    except OSError as error:
        fail(f"cannot read {error.filename or source}: {error.strerror}")


async def _served(url: str, format: Format | None, model_name: str) -> "Draft":
    from modelpact.artifacts.drafts import Draft, draft_config
    from modelpact.protocols.endpoints import BadAddress, connect
    from modelpact.protocols.server import Malformed, Rejected, Unreachable
    from modelpact.render.adoption import as_written, contract_of

    try:
        async with connect(url, model=model_name) as server:
            if config := await server.config():
                return draft_config(as_written(config), format)
            contract = contract_of(await server.metadata()).essentials()
    except BadAddress as error:
        fail(str(error))
    except (Unreachable, Rejected, Malformed) as error:
        fail(f"cannot ask the endpoint about {model_name}: {error}", Exit.UNCHECKED)
    return Draft({"model": {"format": str(format)} if format else {}, "contract": contract})


def _address(source: str, levels_up: int) -> str:
    if "://" in source:
        return f"{source.rstrip('/').rsplit('/', levels_up)[0]}/" if levels_up else source
    path = Path(os.path.normpath(Path(source).absolute()))
    for _ in range(levels_up):
        path = path.parent
    return path.as_uri().rstrip("/") + "/" * path.is_dir()


def _last_name(address: str) -> str:
    return (
        re.sub(r"[^-\w.]+", "_", unquote(PurePosixPath(address).name), flags=re.ASCII).lstrip("-.") or "model"
    )


def _telling_name(address: str) -> str:
    parts = unquote(urlsplit(address).path).split("/")
    parts[-1] = re.sub(r"(\.tar)?\.[A-Za-z]\w*$", "", parts[-1])
    names = (part.partition("@")[0] for part in reversed(parts))
    return next((name for name in names if name and not re.fullmatch(_ANONYMOUS, name)), "model")


def _check(name: str, spec: dict[str, Any], source: str) -> None:
    """Nothing is printed that the cluster would refuse."""
    from pydantic import ValidationError

    from modelpact.contract.catalogue import Refusal
    from modelpact.render.config import extra_config

    try:
        extra_config(ModelDeployment.model_validate({"metadata": {"name": name}, "spec": spec}).spec)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "metadata.name"
        why = f"{field}: {first['msg'].removeprefix('Value error, ')}"
    except Refusal as refusal:
        why = refusal.violation.message
    else:
        return
    fail(f"no valid resource can be made from {source}: {why}", Exit.VIOLATION)
