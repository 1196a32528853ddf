"""Work out the spec that `modelpact init` prints, from a model's files or a Triton config."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from modelpact.api.deployment import MODEL_NAME, Format, Spec
from modelpact.api.scalars import INT32_MAX
from modelpact.api.schema import Json
from modelpact.artifacts import triton_repository
from modelpact.artifacts.layout import Layout, locate
from modelpact.artifacts.query import ModelQuery
from modelpact.artifacts.selection import describe_selection
from modelpact.formats.errors import corrupt_error
from modelpact.formats.folders import list_folder, version_number
from modelpact.formats.table import FORMATS, read_model
from modelpact.render.from_config import contract_of, gpu_of, spec_of
from modelpact.render.pbtxt import ENSEMBLE, backend_of

# An image that is not known, and a GPU: whether the model suits its target is for `lint` to say.
_ANYWHERE = {"model": {"uri": "file:///"}, "triton": {"image": "unknown", "gpu": {}}}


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


def is_config(name: str) -> bool:
    """Return whether a file is named as a Triton config. Windows editors add .txt."""
    return name.lower().endswith((".pbtxt", ".pbtxt.txt"))


def spec_from_files(root: Path, format: Format | None, model_name: str | None) -> InitialSpec:
    """Work out a spec from a model's folder or file. Raises ViolationError, as inspection does."""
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
    format_spec = FORMATS[layout.format]
    artifact = read_model(layout.format, layout.path, spec, ModelConfig())
    fields: Json = {"model": {"format": str(layout.format)}}
    notes = {}
    if artifact.signature:
        fields["contract"] = contract_of(artifact.signature).dump_non_default()
    elif artifact.stated_at_load:
        notes["model"] = "The model states its tensors when it loads, and status.signature then shows them."
    if format_spec.needs_gpu:
        fields["triton"] = {"gpu": {"count": 1}}
        notes["gpu"] = "A plan runs only on the kind of GPU that built it: add `product`."
    silent = not (artifact.signature or artifact.stated_at_load)
    # One file's address brings only that file, and an ONNX model's external data.
    sources = [content for content in artifact.files.values() if isinstance(content, Path)]
    # A script by another name than model.py is taken to stand alone, whatever lies beside it.
    is_lone_script = format_spec.owns_folder and root.name not in format_spec.default_files
    needs_folder = (
        root.is_file() and len(sources) > 1 and not (is_lone_script or layout.format is Format.ONNX)
    )
    notes |= _selection_note(root, layout, artifact.used_files(layout.path))
    # TensorFlow Serving does not name a model after its folder.
    version_folder = None if layout.format is Format.TENSORFLOW else layout.version.folder
    name = _folder_name(version_folder.parent, root) if version_folder else None
    return InitialSpec(fields, name, int(needs_folder), artifact.description if silent else None, notes)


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
    return InitialSpec(spec, config.name or None, levels_up, notes=notes)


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
    return InitialSpec(fields, name, notes=_selection_note(root, layout, stored.used))


def _folder_name(home: Path, root: Path) -> str | None:
    """Return Triton's name for the model in `home`, if the address is a repository that holds that folder."""
    is_named = home.parent == root and version_number(home) is None
    return home.name if is_named and re.fullmatch(MODEL_NAME, home.name) else None


def _selection_note(root: Path, layout: Layout, used: Collection[Path]) -> dict[str, str]:
    selection = describe_selection(root, layout.chosen, used)
    if not selection.unserved:
        return {}
    served = f"Only version {layout.version.number} is served, from" if layout.version.folder else "It serves"
    return {"format": f"{served} {selection.chosen}. Passed over: {selection.listed}."}
