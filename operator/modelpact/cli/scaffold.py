"""How `modelpact init` writes a resource from a model's files, a running server or KServe's manifests."""

import asyncio
import os
import re
import tempfile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import typer
from pydantic import ValidationError

from modelpact.api.addresses import has_password, reject_mlflow_address, split_model_route
from modelpact.api.contract import parse_dtype
from modelpact.api.deployment import Format, Model, ModelDeployment
from modelpact.api.schema import Json
from modelpact.artifacts import initial_spec
from modelpact.artifacts.hub_selection import hub_selector
from modelpact.artifacts.initial_contract import contract_of
from modelpact.artifacts.initial_huggingface import hugging_face_fields
from modelpact.artifacts.initial_spec import InitialSpec, is_config, spec_from_config, spec_from_files
from modelpact.cli.exits import Exit, fail
from modelpact.contract.catalogue import ARTIFACT_UNAVAILABLE, ViolationError
from modelpact.conversion import mlserver
from modelpact.conversion.convert import Choices, convert
from modelpact.conversion.leftovers import describe_other_kinds
from modelpact.conversion.service import KINDS, ConversionError, metadata_of
from modelpact.formats.table import FORMATS
from modelpact.library.errors import ModelpactError
from modelpact.library.manifests import read_objects
from modelpact.render.config import extra_config
from modelpact.render.manifest_text import manifest_yaml, resource_name
from modelpact.storage import fetching, hf
from modelpact.storage.redaction import redact_text, redact_uri

_TENSOR = "NAME:DTYPE:SHAPE"
_LOCAL_NOTE = "Replace this with an address that the cluster can reach: s3://, hf:// or https://."
_CREDENTIALS_NOTE = (
    "The address held credentials, which are left out. Put them in a Secret, and name it in `secretRef`"
)
# Parts of an address that say nothing of which model it is.
_GENERIC_SEGMENT = (
    r"v?\d+|models?(_\w+)?|config|inference|saved_model|onnx|openvino(_model)?|resolve|main|__model__"
)
# The folders that MLflow makes above a logged model, and the file that describes one.
_MLFLOW_STORE = r"(/mlruns|/mlartifacts)?(/\d+)?/(models/m-)?[0-9a-f]{32}/artifacts(?=/|$)|/MLmodel$"
# Query parameters that sign or authorise a request, as in S3's, Google's and Azure's signed addresses.
_CREDENTIAL = re.compile(r"sig|token|key|secret|pass|pwd|credential|auth|jwt|session|^(code|sas|hmac)$", re.I)
_WITH_QUERY = ("http", "https", "az")


def scaffold(
    source: str,
    name: str | None,
    model_name: str | None,
    uri: str | None,
    asked: Model,
    tensors: Json,
) -> str:
    """Return the YAML that `init` prints. `asked` and `tensors` have what was given as options."""
    try:
        source, model_name = split_model_route(reject_mlflow_address(source), model_name)
    except ValueError as error:
        fail(str(error))
    is_other = asked.format not in (None, Format.HUGGINGFACE) or _is_manifest(source)
    if (asked.task or asked.trust_remote_code) and (is_other or _is_endpoint(source, model_name)):
        fail("--task and --trust-remote-code are for the folder or the address of a Hugging Face model")
    if _is_manifest(source):
        return _from_manifests(source, Choices(name, model_name, uri, asked.format), tensors)
    draft = _draft_of(source, asked, model_name)
    is_server, given_address = _is_endpoint(source, model_name), uri or source
    source = _without_credentials(source)
    spec, notes = _with_tensors(draft, tensors, source), dict(draft.notes)
    folder_name = _last_segment(_address_of(source, 1)) if is_config(source) else None
    model_name = model_name or draft.model_name or folder_name
    name = name or resource_name(model_name or _guess_name(_address_of(source, 0)))
    if not uri and is_server:
        uri = f"s3://bucket/{name}/"
        notes["uri"] = "A server does not say where its files are. Replace this with their address."
    elif not uri and draft.commit:
        uri = hf.at_commit(source, draft.commit)
    elif not uri:
        uri = _address_of(source, draft.levels_up + (is_config(source) and "://" in source))
        if uri.startswith("file://"):
            notes["uri"] = _LOCAL_NOTE
    if _without_credentials(given_address) != given_address:
        uri, notes["uri"] = _without_credentials(uri), f"{notes.get('uri', '')} {_CREDENTIALS_NOTE}.".strip()
    served_name = {"name": model_name} if model_name not in (None, name) else {}
    spec["model"] = {"uri": uri, **served_name, **spec["model"]}
    if why := _why_invalid(name, spec):
        fail(f"no valid resource can be made from {source}: {why}", Exit.VIOLATION)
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
    # The sums are between the inputs' axes.
    contract = contract if given["inputs"] else stated | contract
    return {"model": spec.pop("model"), "contract": contract, **spec}


def _from_manifests(source: str, choices: Choices, tensors: Json) -> str:
    """Convert each InferenceService or Predictor of a file. If one cannot be, print the others and fail."""
    objects = [node.value for node in read_objects(source)]
    manifests = [manifest for manifest in objects if manifest.get("kind") in KINDS]
    if not manifests:
        fail(f"there is no {' or '.join(KINDS)} in {source}")
    if choices.name and manifests[1:]:
        fail(f"--name names one resource, and {source} holds {len(manifests)}")
    documents, refusals = [], []
    for manifest in manifests:
        try:
            documents.append(_from_manifest(manifest, choices, tensors))
        except ConversionError as error:
            which = f"{manifest['kind']} {metadata_of(manifest).get('name') or f'with no name in {source}'}"
            refusals.append(f"no ModelDeployment can be made from the {which}: {error}")
    text = "---\n".join(documents) + (describe_other_kinds(objects) if documents else "")
    if refusals:
        typer.echo(text, nl=False)
        fail("\nerror: ".join(refusals), Exit.VIOLATION)
    return text


def _from_manifest(manifest: Json, choices: Choices, tensors: Json) -> str:
    converted = convert(manifest, choices)
    spec, notes = converted.spec | ({"contract": tensors} if any(tensors.values()) else {}), converted.notes
    if (bare := _without_credentials(spec["model"]["uri"])) != spec["model"]["uri"]:
        on_mesh = "; for ModelMesh to read the files itself, use `storageKey`" if "modelMesh" in spec else ""
        spec["model"]["uri"], notes["uri"] = bare, f"{_CREDENTIALS_NOTE}{on_mesh}."
    if why := _why_invalid(converted.name, spec):
        raise ConversionError(why)
    return manifest_yaml(converted.name, spec, notes, converted.namespace)


def _why_invalid(name: str, spec: Json) -> str | None:
    """Say why the cluster would refuse the resource, if it would."""
    try:
        extra_config(ModelDeployment.model_validate({"metadata": {"name": name}, "spec": spec}).spec)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "metadata.name"
        return f"{field}: {first['msg'].removeprefix('Value error, ')}"
    except ViolationError as error:
        return error.violation.message
    return None


def _draft_of(source: str, asked: Model, model_name: str | None) -> InitialSpec:
    """Draft a spec from a model's files, here or in storage, or from a running server."""
    try:
        if _is_endpoint(source, model_name):
            if not model_name:
                fail(
                    "an endpoint may serve many models: say which with --model-name. To check a server "
                    "where it runs, use init --endpoint"
                )
            return asyncio.run(_draft_from_server(source, asked.format, model_name))
        with tempfile.TemporaryDirectory(prefix="modelpact-") as scratch:
            if "://" in source:
                typer.echo(f"Fetching {redact_uri(source)}", err=True)
                selector = hub_selector(asked.replace(uri=source), model_name or "", only_describe=True)
                fetched = asyncio.run(fetching.fetch(source, Path(scratch), os.environ, selector=selector))
                if selector and selector.description and fetched.version:
                    fields, notes = hugging_face_fields(selector.description, asked)
                    return InitialSpec(fields, notes=notes, commit=fetched.version.revision)
                root = fetched.root
            elif not (root := Path(source).absolute()).exists():
                fail(f"there is no file or folder {source}")
            elif fetching.needs_unpacking(root):
                root = fetching.read_local(root, Path(scratch)).root
            return _with_mlserver_settings(
                spec_from_files(root, asked.stated_format, model_name, asked), root
            )
    except (ViolationError, fetching.StorageUnavailableError) as error:
        violation = error.violation
        code = Exit.UNCHECKED if violation.code == ARTIFACT_UNAVAILABLE.name else Exit.VIOLATION
        fix = violation.fix.replace("spec.model.format", "--format")
        fix = fix.replace("point spec.model.uri at", "run init on")
        fix = fix.replace("spec.model.name", "--model-name")
        fix = fix.replace("spec.model.task", "--task")
        fix = fix.replace("set spec.model.trustRemoteCode to true", "add --trust-remote-code")
        fail(str(ModelpactError.of(violation.replace(fix=fix))), code)
    except OSError as error:
        fail(f"cannot read {error.filename or _without_credentials(source)}: {error.strerror}")


def _with_mlserver_settings(draft: InitialSpec, root: Path) -> InitialSpec:
    settings = root / mlserver.SETTINGS_FILE
    if not (settings.is_file() and FORMATS[draft.spec["model"]["format"]].is_fallback):
        return draft
    with settings.open("rb") as file:
        return mlserver.with_settings(draft, file.read(mlserver.MAX_SETTINGS_BYTES))


async def _draft_from_server(url: str, format: Format | None, model_name: str) -> InitialSpec:
    from modelpact.protocols.endpoints import BadAddressError, connect
    from modelpact.protocols.server import MalformedReplyError, RequestRejectedError, UnreachableError

    try:
        async with connect(url, model=model_name) as server:
            if config := await server.config():
                return spec_from_config(initial_spec.without_server_defaults(config), format)
            contract = contract_of(await server.metadata()).dump_non_default()
    except BadAddressError as error:
        fail(str(error))
    except (UnreachableError, RequestRejectedError, MalformedReplyError) as error:
        fail(f"cannot ask the endpoint about {model_name}: {redact_text(str(error), {})}", Exit.UNCHECKED)
    return InitialSpec({"model": {"format": str(format)} if format else {}, "contract": contract})


def _is_manifest(source: str) -> bool:
    """Whether the source is a manifest. Paddle's models are .json too, but never name KServe's group."""
    path = Path(source)
    if "://" in source or (source != "-" and not path.is_file()):
        return False
    if path.suffix.lower() != ".json":
        return source == "-" or path.suffix.lower() in (".yaml", ".yml")
    try:
        with path.open("rb") as file:
            return b'"serving.kserve.io/' in file.read(2**20)
    except OSError:
        return False


def _is_endpoint(source: str, model_name: str | None) -> bool:
    """Whether the source is a running server. A web address that names a file is storage."""
    scheme, _, rest = source.partition("://")
    if scheme in ("http", "https"):
        path = rest.partition("?")[0].partition("/")[2]
        return not path or (model_name is not None and not PurePosixPath(path).suffix)
    return scheme in ("grpc", "grpcs")


def _address_of(source: str, levels_up: int) -> str:
    """Return the URI of a source, or of the folder that many levels above it."""
    if "://" in source:
        return f"{source.rstrip('/').rsplit('/', levels_up)[0]}/" if levels_up else source
    path = Path(os.path.normpath(Path(source).absolute()))
    for _ in range(levels_up):
        path = path.parent
    return path.as_uri().rstrip("/") + "/" * path.is_dir()


def _last_segment(address: str) -> str:
    """Return the last part of an address, as a valid model name."""
    name = re.sub(r"[^-\w.]+", "_", unquote(PurePosixPath(address).name), flags=re.ASCII)
    return name.lstrip("-.") or "model"


def _guess_name(address: str) -> str:
    """Return the last part of an address that says which model it is."""
    parts = re.sub(_MLFLOW_STORE, "", unquote(urlsplit(address).path)).split("/")
    parts[-1] = re.sub(r"(\.tar)?\.[A-Za-z]\w*$", "", parts[-1])
    names = (part.partition("@")[0] for part in reversed(parts))
    return next((name for name in names if name and not re.fullmatch(_GENERIC_SEGMENT, name)), "model")


def _without_credentials(address: str) -> str:
    """Remove a user, a password and any query that holds a credential. A path is left as it is."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return address
    is_web = scheme.lower() in ("http", "https", "grpc", "grpcs")
    if has_password(address) or (is_web and "@" in re.split(r"[/?#]", rest)[0]):
        bare = redact_uri(address)
        # `redact_uri` also drops the query, which may say which file is meant.
        query = address.rpartition(bare.partition("://")[2])[2]
        address = bare + query if query.startswith("?") else bare
    path, _, query = address.partition("?")
    names = (unquote(parameter.partition("=")[0]) for parameter in re.split(r"[&;#]", query))
    # The other parameters of a signed address mean nothing without the signature.
    return path if scheme.lower() in _WITH_QUERY and any(map(_CREDENTIAL.search, names)) else address
