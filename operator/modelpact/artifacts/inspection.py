"""Inspect a model's files: work out what Triton is to load, and compare it with the contract."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelVersionPolicy

from modelpact.agentapi.record import VersionRule
from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.status import Result
from modelpact.artifacts import format1, model_versions, triton_repository
from modelpact.artifacts.configs.check import check_configs, own_refusals
from modelpact.artifacts.configs.graph import name_the_odd_one
from modelpact.artifacts.configs.model import RepositoryModel
from modelpact.artifacts.configs.sources import as_entry, stored_models
from modelpact.artifacts.layout import Layout, locate
from modelpact.artifacts.package_needs import PackageNeeds, find_package_needs
from modelpact.artifacts.query import ModelQuery
from modelpact.artifacts.selection import Selection, describe_selection
from modelpact.artifacts.signatures import SignatureCheck, check_signature, client_signature
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import shape_at_load
from modelpact.contract.findings import ARTIFACT, Finding
from modelpact.contract.interface import ModelInterface
from modelpact.contract.openvino import check_openvino
from modelpact.contract.signature import Signature
from modelpact.formats.base import Artifact, FileContent
from modelpact.formats.folders import list_names
from modelpact.formats.table import FORMATS, read_model
from modelpact.formats.triton import CONFIG
from modelpact.render.config import (
    extra_config,
    label_files,
    name_scheduler,
    reject_tensor_conflicts,
    triton_config,
)
from modelpact.render.pbtxt import batching_of, signature_of


@dataclass(frozen=True)
class Inspection:
    """What a model's files say, and the configs and files that Triton is to load."""

    findings: tuple[Finding, ...]
    # The contract, declared or inferred. None where only the load can state it.
    interface: ModelInterface | None
    # What is loaded: the interface, with the model's word wherever the two conflict.
    served: ModelInterface | None
    # By model name, the entry first.
    configs: Mapping[str, ModelConfig]
    signature: Signature | None
    # The repository's contents besides the configs, by relative path.
    files: Mapping[str, FileContent]
    resource: ModelDeployment
    layout: Layout
    selection: Selection
    artifact: Artifact | None = None
    # Further models that a Python model may call, under a name that it computes. They need not load.
    possible_callees: Mapping[str, ModelConfig] = field(default_factory=dict)
    # Why each possible callee that could not be read or loaded is left out.
    unavailable: Mapping[str, str] = field(default_factory=dict)
    package_needs: PackageNeeds = field(default_factory=PackageNeeds)

    @property
    def format(self) -> Format:
        return self.layout.format

    @property
    def folder(self) -> Path:
        """Where the relative paths of samples start."""
        return self.layout.folder

    @property
    def version(self) -> int:
        """The number that the model is served under. A folder's may be 0, and may need 64 bits."""
        return self.layout.version.number

    @property
    def called(self) -> list[str]:
        """The models that only a Python model's code names, so that no served config leads to them."""
        steps = {
            step.model_name for config in self.configs.values() for step in config.ensemble_scheduling.step
        }
        return [name for name in list(self.configs)[1:] if name not in steps]


@dataclass(frozen=True)
class _Repository:
    """What Triton is to load. `version_policy` is as the user wrote it."""

    description: str
    # By name, the entry first.
    models: Mapping[str, RepositoryModel]
    files: Mapping[str, FileContent]
    version_policy: ModelVersionPolicy


def inspect_model(resource: ModelDeployment, root: Path, rule: VersionRule = VersionRule.EXACT) -> Inspection:
    """Inspect a folder of fetched files, or one file. Raises ViolationError if there is nothing to load."""
    root, model, extra = root.absolute(), resource.spec.model, extra_config(resource.spec)
    query = ModelQuery(resource.model_name, model.name is not None, model.stated_format, model.version, extra)
    try:
        if rule is VersionRule.FORMAT_1:
            query = replace(query, read_text=format1.read_text)
            layout = format1.locate(root, query)
        else:
            layout = (_locate_either_way if rule is VersionRule.AMBIGUOUS else locate)(root, query)
        return _with_package_needs(_inspect_layout(resource, root, layout, query), root)
    except OSError as error:
        name = Path(error.filename).name if error.filename else "the model"
        raise codes.ARTIFACT_UNAVAILABLE.error(
            f"{name} cannot be read: {error.strerror}", fix="check the path and the files' permissions"
        ) from None


def _locate_either_way(root: Path, query: ModelQuery) -> Layout:
    """Find the layout that both no version and version 1 lead to. Raises ViolationError if they differ."""
    layouts, errors = [], []
    for version in (None, 1):
        try:
            layouts.append(locate(root, replace(query, version=version)))
        except ViolationError as error:
            errors.append(error)
    if not layouts:
        raise errors[0]
    if errors or layouts[0] != layouts[1]:
        stored = max((layout.version.stored for layout in layouts), key=len)
        raise model_versions.ambiguous_version_error(stored) if stored else errors[0]
    return layouts[0]


def _inspect_layout(resource: ModelDeployment, root: Path, layout: Layout, query: ModelQuery) -> Inspection:
    """Read the model that was located. An error also names the files that were passed over."""
    spec, selection = resource.spec, None
    try:
        if layout.format is Format.TRITON:
            stored = triton_repository.read(layout.path, layout.version, layout.models, spec, query)
            selection = describe_selection(root, layout.chosen, stored.used)
            return _stored_inspection(resource, root, layout, stored, selection)
        artifact = read_model(layout.format, layout.path, spec, query.extra)
        named = triton_repository.sidecar_files(layout.folder, query.extra).values()
        used = [*artifact.used_files(layout.path), *named]
        selection = describe_selection(root, layout.chosen, used, layout.format)
        return _inspection(resource, layout, artifact, selection)
    except ViolationError as error:
        selection = selection or describe_selection(root, layout.chosen, format=layout.format)
        raise ViolationError(selection.annotate(error.violation)) from None


def _with_package_needs(inspection: Inspection, root: Path) -> Inspection:
    model, configs = inspection.resource.spec.model, {**inspection.configs, **inspection.possible_callees}
    needs, finding = find_package_needs(
        model, root, inspection.layout, inspection.artifact, configs, inspection.files
    )
    return replace(inspection, package_needs=needs, findings=(*inspection.findings, *filter(None, [finding])))


def amend_from_load_error(inspection: Inspection, error: str) -> Inspection | None:
    """Correct an inspection from a load error, for another load. Returns None if the error stands.

    ONNX Runtime works out sizes that a file leaves free or unstated, and its backend then insists on them.
    Only the load reveals them, one output at a time.
    """
    artifact, learned = inspection.artifact, shape_at_load(error)
    if not (FORMATS[inspection.format].exact_output_dims and artifact and artifact.signature and learned):
        return None
    name, shape = learned
    stated = artifact.signature.outputs
    outputs = tuple(replace(output, shape=shape) if output.name == name else output for output in stated)
    artifact = replace(artifact, signature=replace(artifact.signature, outputs=outputs))
    try:
        amended = _inspection(inspection.resource, inspection.layout, artifact, inspection.selection)
    except (ViolationError, OSError):
        return None
    return amended if amended.configs != inspection.configs else None


def _inspection(
    resource: ModelDeployment, layout: Layout, artifact: Artifact, selection: Selection
) -> Inspection:
    """Build the inspection of a model whose config is rendered from the resource."""
    spec, name = resource.spec, resource.model_name
    extra = extra_config(spec)
    signature = artifact.signature and client_signature(artifact.signature, extra, spec)
    if not (signature or spec.contract or artifact.stated_at_load):
        raise codes.INVALID_SPEC.error(
            f"spec.contract is left out, but {layout.path.name} does not state its tensors' dtypes and "
            f"shapes: it is {artifact.description}",
            field="spec.contract",
            fix="declare the model's inputs and outputs in spec.contract",
        )
    check = check_signature(spec.contract, spec.batching, signature).with_tensor_fix(artifact.tensor_fix)
    if check.interface and not spec.contract:
        reject_tensor_conflicts(extra, check.interface)
    config = triton_config(resource, check.served, layout.format, signature, layout.version.number)
    config.platform = config.platform or artifact.platform
    if FORMATS[layout.format].needs_runner:
        config.ClearField("default_model_filename")  # It chose the program. The backend must open the runner.
    for key, value in artifact.parameters.items():
        config.parameters[key].string_value = value

    files = _sidecar_files(layout, extra) | label_files(check.served)
    for path, content in _version_files(artifact, config).items():
        files[f"{layout.version.number}/{path}"] = content
    model = as_entry(RepositoryModel(config, "", files, artifact), spec, None)
    files = {f"{name}/{path}": content for path, content in files.items()}
    what = f"{selection.chosen} is {artifact.description}"
    repository = _Repository(what, {name: model}, files, extra.version_policy)
    return _conclude(resource, layout, selection, repository, check, artifact)


def _stored_inspection(
    resource: ModelDeployment,
    root: Path,
    layout: Layout,
    stored: triton_repository.StoredRepository,
    selection: Selection,
) -> Inspection:
    """Build the inspection of a model of format triton, which may bring its own configs."""
    spec, name = resource.spec, resource.model_name
    configs, files = dict(stored.configs), dict(stored.files)
    entry, folder = configs[name], f"{name}/{layout.version.number}/"
    names = [path.removeprefix(folder).partition("/")[0] for path in files if path.startswith(folder)]
    name_scheduler(entry, spec.batching, names)
    tensors = (*entry.input, *entry.output)
    is_described = all(tensor.name and tensor.data_type and tensor.dims for tensor in tensors)
    whole = entry.input and entry.output and is_described
    signature = signature_of(entry) if whole and (stored.configured or not spec.contract) else None
    check = check_signature(spec.contract, spec.batching or batching_of(entry), signature)
    if not stored.configured:
        configs[name] = triton_config(resource, check.served, Format.TRITON, version=layout.version.number)
        files |= {f"{name}/{path}": text for path, text in label_files(check.served).items()}
    models = stored_models(replace(stored, files=files), configs)
    stored_at = CONFIG if root.is_relative_to(layout.path) else f"{layout.path.name}/{CONFIG}"
    models[name] = as_entry(models[name], spec, stored_at if stored.configured else None)
    if stored.configured:
        declared = check.interface if spec.contract else None
        check = replace(check, violations=tuple(name_the_odd_one(models[name], declared, check.violations)))
    kind = f"a Triton repository of {list_names(list(configs))}" if len(configs) > 1 else "a Triton model"
    is_subfolder = selection.chosen.endswith("/") and selection.chosen != "./"
    what = f"the files are {kind}" + (f", from {selection.chosen}" if is_subfolder else "")
    repository = _Repository(what, models, files, stored.version_policy)
    return _with_possible_callees(_conclude(resource, layout, selection, repository, check), stored)


def _with_possible_callees(inspection: Inspection, stored: triton_repository.StoredRepository) -> Inspection:
    """Add the models that a Python model may call, less those whose configs Triton would refuse."""
    possible, unavailable = {}, dict(stored.unavailable)
    for name, model in stored_models(stored, stored.possible_callees).items():
        if refusal := next(own_refusals(model), None):
            unavailable[name] = refusal.message
        else:
            possible[name] = model.config
    artifact, *others = inspection.findings
    if possible and artifact.check.result is Result.PASSED:
        evidence = f"{artifact.check.message}; a Python model may also call {list_names(list(possible))}"
        artifact = Finding.of(ARTIFACT, artifact.violations, evidence)
    return replace(
        inspection, findings=(artifact, *others), possible_callees=possible, unavailable=unavailable
    )


def _conclude(
    resource: ModelDeployment,
    layout: Layout,
    selection: Selection,
    repository: _Repository,
    check: SignatureCheck,
    artifact: Artifact | None = None,
) -> Inspection:
    """Write the findings of the Artifact and Signature checks."""
    spec, version = resource.spec, layout.version
    evidence = repository.description + (f", served as version {version.number}" if version.folder else "")
    if selection.unserved:
        evidence += f"; passed over: {selection.listed}"
    warnings = list(artifact.warnings if artifact else ())
    if not spec.model.version:
        warnings += model_versions.unserved_versions(version, repository.version_policy)
    # The Spec check has done this for a format that is stated.
    unsupported = check_openvino(spec) if layout.format is Format.OPENVINO and not spec.model.format else ()
    faults = selection.annotate_first_error(
        check_configs(repository.models, layout.path.name, spec, check.interface)
    )

    violations = selection.annotate_first_error(
        [*check.violations, *(artifact.violations if artifact else ())]
    )
    if violations or (spec.contract and check.signature):
        tensors = Finding.of("Signature", violations, "the contract's tensors are those that the files state")
    elif check.signature:
        tensors = Finding.skipped("Signature", "no contract is declared, so it is read from the files")
    else:
        tensors = Finding.skipped("Signature", "the files state no dtypes or shapes")
    return Inspection(
        findings=(Finding.of(ARTIFACT, [*unsupported, *faults, *warnings], evidence), tensors),
        interface=check.interface,
        served=check.served,
        configs={name: model.config for name, model in repository.models.items()},
        signature=check.signature,
        files=repository.files,
        resource=resource,
        layout=layout,
        selection=selection,
        artifact=artifact,
    )


def _version_files(artifact: Artifact, config: ModelConfig) -> dict[str, FileContent]:
    """Return the version folder's files, with the model under the name that the config gives it."""
    if not (wanted := config.default_model_filename):
        return dict(artifact.files)
    usual = next(iter(artifact.files)).split("/")[0]
    files = dict(artifact.files)
    moved = [path for path in files if path.split("/")[0] == usual]
    renamed = {wanted + path.removeprefix(usual): files.pop(path) for path in moved}
    return files | renamed


def _sidecar_files(layout: Layout, extra: ModelConfig) -> dict[str, FileContent]:
    """Return the files that spec.model.config refers to. Raises ViolationError for a missing label file."""
    files: dict[str, FileContent] = dict(triton_repository.sidecar_files(layout.folder, extra))
    for output in extra.output:
        if output.label_filename and output.label_filename not in files:
            raise codes.ARTIFACT_LAYOUT.error(
                f"spec.model.config names the label file {output.label_filename}, which is missing",
                tensor=output.name,
                fix="put the file beside the model, or list the labels in spec.contract",
            )
    return files
