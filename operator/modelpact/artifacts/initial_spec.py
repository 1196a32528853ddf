"""Work out the spec that `modelpact init` prints, from a model's files, its signature or a Triton config."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import ValidationError
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.contract import BATCH, Contract
from modelpact.api.deployment import MODEL_NAME, Format, Model, Spec
from modelpact.api.scalars import INT32_MAX
from modelpact.api.schema import Json
from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from modelpact.artifacts import triton_repository
from modelpact.artifacts.initial_contract import contract_of, contract_of_onnx
from modelpact.artifacts.initial_huggingface import hugging_face_fields
from modelpact.artifacts.layout import Layout, locate
from modelpact.artifacts.package_needs import unread_file
from modelpact.artifacts.query import ModelQuery
from modelpact.artifacts.selection import describe_selection
from modelpact.contract.catalogue import UNSUPPORTED_TENSOR, ViolationError
from modelpact.contract.releases import KNOWN_BACKENDS, NvidiaImage
from modelpact.formats import huggingface
from modelpact.formats.base import Artifact, corrupt_error
from modelpact.formats.folders import list_folder, version_number
from modelpact.formats.requirements import FILE
from modelpact.formats.table import FORMATS, SPECS, format_by_backend, format_by_default_file, read_model
from modelpact.render.config import name_scheduler
from modelpact.render.pbtxt import ENSEMBLE, backend_of, batching_of, config_text, signature_of

# An image that is not known, and a GPU: whether the model suits its target is for `lint` to say.
_ANYWHERE = {"model": {"uri": "file:///"}, "triton": {"image": "unknown", "gpu": {}}}
_STATED_AT_LOAD = "The model states its tensors when it loads, and status.signature then shows them."
_SAMPLES_ONLY = (
    "Only the samples are sent, since the model may rightly refuse made-up values.\n"
    "For more checks, give each input the `values` that it takes, and remove this."
)


@dataclass(frozen=True)
class InitialSpec:
    """A spec to start from, with the comments to print above its fields."""

    # All but model.uri and model.name.
    spec: Json
    # What clients call the model, where the source says.
    model_name: str | None = None
    # How many folders above the source the model's address is.
    levels_up: int = 0
    # What the files are, if they state no tensors and nor will the load.
    unstated: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    # The commit on the hub that was read, for the address to name.
    commit: str | None = None


def is_config(name: str) -> bool:
    """Return whether a file is named as a Triton config. Windows editors add .txt."""
    return name.lower().endswith((".pbtxt", ".pbtxt.txt"))


def spec_from_files(
    root: Path, format: Format | None, model_name: str | None, asked: Model | None = None
) -> InitialSpec:
    """Work out a spec from a model's folder or file. Raises ViolationError, as inspection does.

    `asked` has the task and the trust that a Hugging Face model is given.
    """
    query = ModelQuery(model_name or "", bool(model_name), format, None, ModelConfig())
    inside = list_folder(root) if root.is_dir() else [root]
    if len(inside) == 1 and inside[0].is_file() and is_config(inside[0].name):
        config = triton_repository.read_config(inside[0], query)
        if not config.ByteSize():
            raise corrupt_error(inside[0], "has no settings", "give the path of the model's folder")
        has_members = backend_of(config) == ENSEMBLE
        return spec_from_config(config, format, levels_up=root.is_file() + has_members)
    spec = Spec.model_validate(_ANYWHERE)
    layout = locate(root, query)
    if layout.format is Format.TRITON:
        return _from_repository(root, layout, spec, query)
    if layout.format is Format.HUGGINGFACE:
        return _from_hugging_face(root, layout, asked or spec.model)
    format_spec = FORMATS[layout.format]
    artifact, contract, comments = _read(layout, spec)
    described, notes = _described_fields(artifact, contract, comments)
    fields: Json = {"model": {"format": str(layout.format)}, **described}
    if format_spec.needs_gpu:
        fields["triton"] = {"gpu": {"count": 1}}
        notes["gpu"] = "A plan runs only on the kind of GPU that built it: add `product`."
    fields = with_backends_image(fields, [format_spec.backend], notes)
    silent = not (artifact.signature or artifact.stated_at_load)
    # One file's address brings only that file, and an ONNX model's external data.
    sources = [content for content in artifact.files.values() if isinstance(content, Path)]
    # A script by another name than model.py is taken to stand alone, whatever lies beside it.
    is_lone_script = format_spec.owns_folder and root.name not in format_spec.default_files
    needs_folder = (
        root.is_file() and len(sources) > 1 and not (is_lone_script or layout.format is Format.ONNX)
    )
    notes |= _selection_note(root, layout, artifact.used_files(layout.path))
    if format_spec.backend == "python":
        _note_requirements(unread_file(root, layout), notes)
    # TensorFlow Serving does not name a model after its folder.
    version_folder = None if layout.format is Format.TENSORFLOW else layout.version.folder
    name = _folder_name(version_folder.parent, root) if version_folder else None
    return InitialSpec(fields, name, int(needs_folder), artifact.description if silent else None, notes)


def _described_fields(
    artifact: Artifact, contract: Contract | None, comments: Sequence[str]
) -> tuple[Json, dict[str, str]]:
    """Return the contract, batching and verification that a reader suggests, and the comments by field."""
    fields: Json = {}
    notes: dict[str, str] = {}
    about_model = [f"Warning: {found.message}.\nFix: {found.fix}." for found in artifact.warnings]
    if contract:
        fields["contract"] = contract.dump_non_default()
        notes["contract"] = "\n".join(comments)
        if artifact.batching:
            fields["batching"] = artifact.batching.dump_non_default()
    elif artifact.stated_at_load:
        about_model += [_STATED_AT_LOAD, *comments]
    if artifact.verification:
        fields["verification"] = artifact.verification.dump_non_default()
        notes["synthetic"] = _SAMPLES_ONLY
    notes["model"] = "\n".join(about_model)
    return fields, {name: note for name, note in notes.items() if note}


def spec_from_config(config: ModelConfig, format: Format | None, levels_up: int = 0) -> InitialSpec:
    """Work out a spec from a Triton config alone."""
    spec, notes = spec_of(config, format), {}
    policy = config.version_policy
    if policy.HasField("all") or policy.latest.num_versions > 1 or len(policy.specific.versions) > 1:
        notes["format"] = "Only one version is served: `version`, or the latest that the policy allows."
    on_cpu = {group.kind for group in config.instance_group} == {ModelInstanceGroup.KIND_CPU}
    if backend_of(config) == ENSEMBLE:
        notes["model"] = "If a member of the ensemble needs a GPU, add `triton: {gpu: {count: 1}}`."
    elif not on_cpu and "gpu" not in spec.get("triton", {}):
        notes["model"] = (
            "The config asks for no device, so this is on the CPU. Add `triton: {gpu: {}}` for a GPU."
        )
    spec = with_backends_image(spec, [backend_of(config)], notes)
    return InitialSpec(spec, config.name or None, levels_up, notes=notes)


def _from_hugging_face(root: Path, layout: Layout, asked: Model) -> InitialSpec:
    fields, notes = hugging_face_fields(huggingface.read_description(layout.path, asked), asked)
    name = _folder_name(layout.version.folder.parent, root) if layout.version.folder else None
    return InitialSpec(fields, name, int(root.is_file()), notes=notes)


def _from_repository(root: Path, layout: Layout, spec: Spec, query: ModelQuery) -> InitialSpec:
    home, version = layout.path, layout.version
    written = triton_repository.entry_config(home, query)
    name = home.name if layout.models else written.name or _folder_name(home, root)
    stored = triton_repository.read(home, version, layout.models, spec, replace(query, name=name or "model"))
    fields = spec_of(written, Format.TRITON)
    # The stored configs govern, so nothing of them is repeated but what clients and the scheduler must know.
    fields["model"].pop("config", None)
    fields.pop("triton", None)
    # Left out, the version is the same folder, so a number that the field cannot hold is no loss.
    if version.folder and 1 < version.number <= INT32_MAX:
        fields["model"]["version"] = version.number
    if gpu := gpu_of(stored.configs.values()):
        fields["triton"] = gpu
    notes = _selection_note(root, layout, stored.used)
    if "python" in map(backend_of, stored.configs.values()):
        _note_requirements(unread_file(root, layout, stored.configs), notes)
    fields = with_backends_image(fields, map(backend_of, stored.configs.values()), notes)
    return InitialSpec(fields, name, notes=notes)


def with_backends_image(spec: Json, backends: Iterable[str], notes: dict[str, str]) -> Json:
    """Name an image if the default one lacks a backend, and add the reason to `notes`."""
    default, needed = NvidiaImage.parse(DEFAULT_TRITON_IMAGE), KNOWN_BACKENDS.intersection(backends)
    image = default and default.nearest_with((), needed)
    if image in (None, default):
        return spec
    notes["image"] = "The default image lacks this model's backend."
    return spec | {"triton": {"image": str(image), **spec.get("triton", {})}}


def _note_requirements(file: str | None, notes: dict[str, str]) -> None:
    if file:
        note = f"{file} is not used. To install it, add `requirements: [-r {FILE}]` to `model`."
        notes["model"] = f"{notes.get('model', '')}\n{note}".strip()


def _folder_name(home: Path, root: Path) -> str | None:
    """Return Triton's name for the model in `home`, if the address is a repository that holds that folder."""
    is_named = home.parent == root and version_number(home) is None
    return home.name if is_named and re.fullmatch(MODEL_NAME, home.name) else None


def _selection_note(root: Path, layout: Layout, used: Collection[Path]) -> dict[str, str]:
    selection = describe_selection(root, layout.chosen, used, layout.format)
    if not selection.unserved:
        return {}
    served = f"Only version {layout.version.number} is served, from" if layout.version.folder else "It serves"
    return {"format": f"{served} {selection.chosen}. Passed over: {selection.listed}."}


def _read(layout: Layout, spec: Spec) -> tuple[Artifact, Contract | None, list[str]]:
    """Read a model's file, and infer its contract, with comments on it."""
    if layout.format is not Format.ONNX:
        artifact = read_model(layout.format, layout.path, spec, ModelConfig())
        return artifact, contract_of(artifact.signature) if artifact.signature else None, [*artifact.comments]
    try:
        read_model(layout.format, layout.path, spec, ModelConfig())
    except ViolationError as error:
        # A contract can leave such an output out. Of any other fault, this is the clearest account.
        if error.violation.code != UNSUPPORTED_TENSOR.name:
            raise
    contract, comments = contract_of_onnx(layout.path)
    artifact = read_model(layout.format, layout.path, spec.replace(contract=contract), ModelConfig())
    return artifact, contract, comments


def spec_of(config: ModelConfig, format: Format | None = None) -> Json:
    """Move all that fields can say out of a config, and keep the rest in model.config.

    The caller adds the address.
    """
    rest = ModelConfig()
    rest.CopyFrom(config)
    rest.ClearField("name")
    name_scheduler(rest, None)
    format = format or _format_of(config)
    if format_by_backend(backend_of(rest)) is format:
        rest.ClearField("backend")
        # Where a backend has several platforms, the platform says more, as of a SavedModel or a GraphDef.
        if FORMATS[format].platforms == (rest.platform,):
            rest.ClearField("platform")
    model: Json = {"format": str(format)}
    versions = list(rest.version_policy.specific.versions)
    # A policy of several versions stays as it is: which of them are stored is not known here.
    if len(versions) == 1 and 1 < versions[0] <= INT32_MAX:
        model["version"] = versions[0]
        rest.ClearField("version_policy")
    fields = {"contract": _take_contract(rest), "batching": _take_batching(rest)}
    fields["triton"] = gpu_of([config]) | _take_instances(rest)
    if text := config_text(rest):
        model["config"] = text
    return {"model": model, **{name: value for name, value in fields.items() if value}}


def gpu_of(configs: Iterable[ModelConfig]) -> Json:
    """Return the part of spec.triton that gives these models the GPUs that they ask for."""
    count = 0
    for config in configs:
        count = max(count, any(spec.needs_gpu and spec.backend == backend_of(config) for spec in SPECS))
        for group in config.instance_group:
            count = max(
                count, group.kind == ModelInstanceGroup.KIND_GPU, *(index + 1 for index in group.gpus)
            )
    return {"gpu": {"count": int(count)}} if count else {}


def without_server_defaults(served: ModelConfig) -> ModelConfig:
    """Return a config that a server reports, without what the server filled in."""
    config = ModelConfig()
    config.CopyFrom(served)
    if config.version_policy.latest.num_versions == 1:
        config.ClearField("version_policy")
    if format_by_default_file(config.default_model_filename):
        config.ClearField("default_model_filename")
    for name in ("input_pinned_memory", "output_pinned_memory"):
        if getattr(config.optimization, name).enable:
            config.optimization.ClearField(name)
    if not config.optimization.ByteSize():
        config.ClearField("optimization")
    for group in config.instance_group:
        group.ClearField("name")
        # With none listed, Triton reports every GPU of its host.
        if len(config.instance_group) == 1:
            group.ClearField("gpus")
    # This names the file of a Python-based backend, which a native one has no use for.
    if format_by_backend(backend_of(config)):
        config.ClearField("runtime")
    return config


def _format_of(config: ModelConfig) -> Format:
    backend = backend_of(config)
    # A runtime, or a platform on the Python backend, makes a backend read other files than its usual ones.
    unusual = config.runtime or (backend == "python" and config.platform)
    return Format.TRITON if unusual else format_by_backend(backend) or Format.TRITON


def _take_contract(rest: ModelConfig) -> Json | None:
    """Move the tensors out of the config. If they make no whole contract, they stay."""
    if any(size == 0 or size < -1 for tensor in (*rest.input, *rest.output) for size in tensor.dims):
        return None
    try:
        contract = contract_of(signature_of(rest))
    except (ViolationError, ValidationError):
        return None
    fields = contract.dump_non_default()
    for entries, tensors in ((rest.input, fields["inputs"]), (rest.output, fields["outputs"])):
        for entry, tensor in zip(entries, tensors, strict=True):
            flattened = entry.HasField("reshape") and not entry.reshape.shape
            if rest.max_batch_size > 0 and list(entry.dims) == [1] and flattened:
                tensor["shape"] = [BATCH]
                entry.ClearField("reshape")
            for descriptor, _ in entry.ListFields():
                if descriptor.name in ("data_type", "dims", "optional"):
                    entry.ClearField(descriptor.name)
        for index in reversed(range(len(entries))):
            if len(entries[index].ListFields()) == 1:
                del entries[index]
    return fields


def _take_batching(rest: ModelConfig) -> Json | None:
    if not (batching := batching_of(rest)):
        return None
    rest.ClearField("max_batch_size")
    if batching.dynamic:
        settings = rest.dynamic_batching
        settings.ClearField("max_queue_delay_microseconds")
        if set(settings.preferred_batch_size) == set(batching.dynamic.preferred_batch_sizes):
            settings.ClearField("preferred_batch_size")
        if not settings.ByteSize():
            rest.ClearField("dynamic_batching")
    return batching.dump_non_default()


def _take_instances(rest: ModelConfig) -> Json:
    if len(rest.instance_group) != 1:
        return {}
    group = rest.instance_group[0]
    plain = {field.name for field, _ in group.ListFields()} <= {"count", "kind"}
    if not plain or group.kind == ModelInstanceGroup.KIND_MODEL:
        return {}
    count = group.count
    rest.ClearField("instance_group")
    return {"instances": count} if count > 1 else {}
