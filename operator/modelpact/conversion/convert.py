"""Convert an InferenceService or a Predictor to the spec of a ModelDeployment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from modelpact.api.deployment import MODEL_NAME, Format
from modelpact.api.schema import Json
from modelpact.conversion import huggingface, servers
from modelpact.conversion.address import forget_address, readable, take_address
from modelpact.conversion.arguments import Arguments
from modelpact.conversion.leftovers import advise_on_leftovers, describe_leftovers
from modelpact.conversion.mlserver import is_stock_runtime
from modelpact.conversion.pods import take_pods
from modelpact.conversion.servers import Server
from modelpact.conversion.service import ConversionError, Service, metadata_of, read_service
from modelpact.formats.table import FORMATS
from modelpact.render.manifest_text import resource_name
from modelpact.render.metadata import without_empty

_STAGING = (
    "To have batching and dtypes applied, stage the model, and move storageKey there: "
    "`staging: {uri: s3://BUCKET/staged, storageKey: KEY}`.\n"
    "When you do, remove `format` if the model has a config.pbtxt, or that config is ignored."
)
_TORCHSERVE = (
    "This ran on TorchServe, whose .mar archives and handlers Triton cannot run. Export the model with "
    "torch.jit.save,\nand put that file's address here. Clients then send tensors, so move what the handler "
    "did to them, or to a Python model."
)
_SIZED_FOR_ANOTHER = "These were set for another server. Triton and the model's libraries may need more."


@dataclass(frozen=True)
class Conversion:
    """A converted resource, with the comments to print above its fields."""

    name: str
    namespace: str | None
    spec: Json
    # Comments, by the key that each stands above.
    notes: dict[str, str]


@dataclass(frozen=True)
class Choices:
    """What the user says in place of the manifest."""

    name: str | None = None
    # What clients call the model.
    model_name: str | None = None
    uri: str | None = None
    format: Format | None = None


def convert(manifest: Json, choices: Choices) -> Conversion:
    """Convert a manifest of one of KINDS. Raises ConversionError."""
    try:
        service, namespace = read_service(manifest), metadata_of(manifest).get("namespace")
        name = choices.name or resource_name(service.name)
        spec, notes = _convert(service, name, choices)
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        what = f"it has no {error}" if isinstance(error, KeyError) else "a field is of the wrong type"
        raise ConversionError(f"it is not a whole {manifest['kind']}: {what}") from None
    return Conversion(name, str(namespace) if namespace else None, spec, notes)


def _convert(service: Service, name: str, choices: Choices) -> tuple[Json, dict[str, str]]:
    if not choices.format:
        huggingface.refuse_llm_server(service)
    format = choices.format or servers.format_of(service)
    arguments = Arguments(service.model.pop("args", None) or [])
    uri, uri_note = _take_address(service, arguments, choices.uri)
    model, notes = {"uri": uri, "format": str(format)}, {"uri": uri_note}
    stays = service.on_mesh and servers.may_be_on_triton(service, format) and not FORMATS[format].needs_runner
    if stays:
        spec, comments = _stay_on_mesh(service, model, name, choices, notes)
    else:
        spec, comments = _move_to_pods(service, arguments, model, name, choices, notes)
    if schema := service.storage.pop("schemaPath", None):
        file = schema.partition("?")[0].rpartition("/")[2]
        comments.append(f"{file} is no longer read: declare its tensors in spec.contract.")
    service.model.pop("protocolVersion", None)
    # ModelMesh ignores these fields too, so a model that stays there needs nothing in their place.
    advice = () if stays else advise_on_leftovers(service)
    notes["model"] = "\n".join([*comments, *describe_leftovers(service, arguments), *advice])
    return spec, notes


def _take_address(service: Service, arguments: Arguments, given: str | None) -> tuple[str, str]:
    """Return the model's address, and a comment on it."""
    if given:
        arguments.take("model_id")
    elif hub_address := huggingface.take_hub_address(arguments):
        # The server prefers it to the files that KServe fetched.
        return readable(hub_address), ""
    else:
        return take_address(service, arguments)
    forget_address(service)
    return given, ""


def _stay_on_mesh(
    service: Service, model: Json, name: str, choices: Choices, notes: dict[str, str]
) -> tuple[Json, list[str]]:
    """Return the spec and the comments for spec.model. The other comments are added to `notes`."""
    runtime = {"name": service.runtime} if service.runtime else None
    mesh = without_empty({"runtime": runtime, "storageKey": service.storage.pop("key", None)})
    notes["modelMesh"] = _STAGING
    if service.kind == "Predictor":
        notes["modelMesh"] = f"Delete the Predictor, since ModelMesh refuses two of one name.\n{_STAGING}"
    elif service.name == name:  # Only a resource of the same name can adopt it.
        mesh["adopt"] = True
        notes["adopt"] = "Once verified, the InferenceService is this resource's, and is deleted with it."
    renamed = f"On ModelMesh, clients call the resource's name: {name}, no longer {service.name}."
    model |= without_empty({"name": choices.model_name})
    return {"model": model, "modelMesh": mesh}, [renamed] if service.name != name else []


def _move_to_pods(
    service: Service, arguments: Arguments, model: Json, name: str, choices: Choices, notes: dict[str, str]
) -> tuple[Json, list[str]]:
    """Return the spec and the comments for spec.model. The other comments are added to `notes`."""
    format, server = Format(model["format"]), servers.server_of(service)
    _refuse_own_runtime_class(service)
    called = choices.model_name or _take_model_name(service, arguments) or name
    model = {"uri": model["uri"], **({"name": called} if called != name else {}), **model}
    comments = list(_new_place(service, server, name))
    if servers.may_be_on_triton(service, format):
        # A stated format would set a stored config aside.
        if format is not Format.TRITON and not choices.format:
            del model["format"]
        comments += _triton_changes(service, called, choices)
    else:
        comments += servers.client_changes(service, server, format, called)
        notes["resources"] = _SIZED_FOR_ANOTHER
    if server is Server.TORCHSERVE and not choices.uri:
        notes["uri"] = _TORCHSERVE
    if format is Format.HUGGINGFACE:
        model |= huggingface.take_fields(service, arguments, model["uri"])
        comments += huggingface.client_changes(model)
    secret, agent_variables, token_comments = huggingface.take_hub_access(service)
    model |= without_empty({"secretRef": secret})
    comments += token_comments if secret or token_comments else _storage_keys(service, model["uri"])
    return {"model": model, **take_pods(service, format, agent_variables, notes)}, comments


def _refuse_own_runtime_class(service: Service) -> None:
    implementation = service.setting("MLSERVER_MODEL_IMPLEMENTATION")
    if implementation and not is_stock_runtime(implementation):
        raise ConversionError(
            f"MLServer runs it with a class of its own, {implementation}; rewrite that as a Triton "
            f"model.py and run init on its folder, or {servers.KEEP_IT}"
        )


def _take_model_name(service: Service, arguments: Arguments) -> str | None:
    """Return what clients call the model, if that is a name that Triton can serve."""
    stated = arguments.take("served_model_name", "model_name", "load_model")
    names = (stated, service.setting("MLSERVER_MODEL_NAME"), service.name)
    valid = (name for name in names if name and re.fullmatch(MODEL_NAME, name) and len(name) <= 128)
    return next(valid, None)


def _new_place(service: Service, server: Server | None, name: str) -> Iterator[str]:
    if service.on_mesh:
        yield (
            f"This ran on ModelMesh's {server or service.runtime or 'runtime'}. Here it gets Triton pods of "
            "its own.\nTo share pods with other models, add "
            f"`pool: {{name: POOL}}`. Delete the {service.kind} once its clients have moved."
        )
    elif service.runtime and not server:
        yield f"This ran on the runtime {service.runtime}. What that sets, or does to requests, is not known."
    old_place = "ModelMesh" if service.on_mesh else "KServe"
    yield f"Clients reach it at the Service {name}, and no longer at {old_place}'s address."


def _triton_changes(service: Service, called: str, choices: Choices) -> Iterator[str]:
    yield "A config.pbtxt among the files stays in force as long as `format` is left out or is triton."
    if not (choices.model_name or service.on_mesh):
        yield (
            f"On Triton, clients call a model by the name of its folder in storage. Here they call {called}: "
            "if the folder has another name, set spec.model.name to it."
        )
    yield "One version of one model is served. Give any other that clients call a resource of its own."


def _storage_keys(service: Service, uri: str) -> Iterator[str]:
    if key := service.storage.pop("key", None):
        yield f"The entry {key} of storage-config is not read. Put its keys in a Secret, and add secretRef."
    elif not uri.startswith("pvc://"):
        yield "Add secretRef if the storage needs keys."
