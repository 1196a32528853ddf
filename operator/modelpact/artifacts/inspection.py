"""From a model's files to what Triton is to load, and how that stands against the contract."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelVersionPolicy

from modelpact.agentapi.record import VersionRule
from modelpact.api.deployment import Format, ModelDeployment
from modelpact.artifacts import format1, model_versions, triton_repository
from modelpact.artifacts.layout import Layout, locate
from modelpact.artifacts.query import ModelQuery
from modelpact.artifacts.selection import Choice, choice_of
from modelpact.artifacts.signatures import Agreement, agree, as_clients_see
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import shape_at_load
from modelpact.contract.findings import ARTIFACT, Finding
from modelpact.contract.signature import Signature
from modelpact.contract.terms import Terms
from modelpact.formats.base import Artifact, FileContent
from modelpact.formats.folders import listing
from modelpact.formats.table import FORMATS, read_model
from modelpact.render.config import label_files, triton_config
from modelpact.render.extras import extra_config, refuse, tensor_clashes
from modelpact.render.pbtxt import batching_of, signature_of


@dataclass(frozen=True)
class Inspection:
    findings: tuple[Finding, ...]
    # The contract, declared or inferred. None where only the load can state it.
    terms: Terms | None
    # What is loaded: the terms, with the model's word wherever the two conflict.
    served: Terms | None
    # By model name, the entry first.
    configs: Mapping[str, ModelConfig]
    signature: Signature | None
    # The repository's contents besides the configs, by relative path.
    files: Mapping[str, FileContent]
    resource: ModelDeployment
    layout: Layout
    choice: Choice
    artifact: Artifact | None = None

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
        steps = {step.model_name for each in self.configs.values() for step in each.ensemble_scheduling.step}
        return [name for name in list(self.configs)[1:] if name not in steps]


def inspect_model(resource: ModelDeployment, root: Path, rule: VersionRule = VersionRule.EXACT) -> Inspection:
    """`root` is a folder of fetched files, or one file. Raises ViolationError if there is nothing to load."""
    root, model, extra = root.absolute(), resource.spec.model, extra_config(resource.spec)
    query = ModelQuery(resource.model_name, model.name is not None, model.format, model.version, extra)
    try:
        if rule is VersionRule.FORMAT_1:
            query = replace(query, read_text=format1.read_text)
            layout = format1.locate(root, query)
        else:
            layout = (_locate_either_way if rule is VersionRule.AMBIGUOUS else locate)(root, query)
        return _inspect_layout(resource, root, layout, query)
    except OSError as error:
        name = Path(error.filename).name if error.filename else "the model"
        raise codes.ARTIFACT_UNAVAILABLE.error(
            f"{name} cannot be read: {error.strerror}", fix="check the path and the files' permissions"
        ) from None


def _locate_either_way(root: Path, query: ModelQuery) -> Layout:
    """The layout that both no version and version 1 lead to. Raises ViolationError if they differ."""
    layouts, refusals = [], []
    for version in (None, 1):
        try:
            layouts.append(locate(root, replace(query, version=version)))
        except ViolationError as refusal:
            refusals.append(refusal)
    if not layouts:
        raise refusals[0]
    if refusals or layouts[0] != layouts[1]:
        stored = max((layout.version.stored for layout in layouts), key=len)
        raise model_versions.ambiguous_version(stored) if stored else refusals[0]
    return layouts[0]


def _inspect_layout(resource: ModelDeployment, root: Path, layout: Layout, query: ModelQuery) -> Inspection:
    """Read the model that was located. An error also names the files that were passed over."""
    spec, choice = resource.spec, None
    try:
        if layout.format is Format.TRITON:
            stored = triton_repository.read(layout.path, layout.version, layout.models, spec, query)
            choice = choice_of(root, layout.chosen, stored.used)
            return _stored_inspection(resource, layout, stored, choice)
        artifact = read_model(layout.format, layout.path, spec, query.extra)
        named = triton_repository.companions(layout.folder, query.extra).values()
        choice = choice_of(root, layout.chosen, [*artifact.used_files(layout.path), *named])
        return _inspection(resource, layout, artifact, choice)
    except ViolationError as refusal:
        raise ViolationError((choice or choice_of(root, layout.chosen)).added_to(refusal.violation)) from None


def amend(inspection: Inspection, error: str) -> Inspection | None:
    """What to stage and load next after this load error, or None if the error stands.

    ONNX Runtime works out sizes that a file leaves free or unstated, and its backend then insists on them.
    Only the load reveals them, one output at a time.
    """
    artifact, learned = inspection.artifact, shape_at_load(error)
    if not (FORMATS[inspection.format].exact_output_dims and artifact and artifact.signature and learned):
        return None
    name, shape = learned
    stated = artifact.signature.outputs
    outputs = tuple(replace(each, shape=shape) if each.name == name else each for each in stated)
    artifact = replace(artifact, signature=replace(artifact.signature, outputs=outputs))
    try:
        amended = _inspection(inspection.resource, inspection.layout, artifact, inspection.choice)
    except (ViolationError, OSError):
        return None
    return amended if amended.configs != inspection.configs else None


def _inspection(resource: ModelDeployment, layout: Layout, artifact: Artifact, choice: Choice) -> Inspection:
    spec, name = resource.spec, resource.model_name
    extra = extra_config(spec)
    signature = artifact.signature and as_clients_see(artifact.signature, extra, spec)
    if not (signature or spec.contract or artifact.stated_at_load):
        raise codes.INVALID_SPEC.error(
            f"spec.contract is left out, but {layout.path.name} does not state its tensors' dtypes and "
            f"shapes: it is {artifact.description}",
            field="spec.contract",
            fix="declare the model's inputs and outputs in spec.contract",
        )
    agreement = agree(spec.contract, spec.batching, signature)
    if agreement.terms and not spec.contract:
        refuse(tensor_clashes(extra, agreement.terms))
    config = triton_config(resource, agreement.served, layout.format, signature, layout.version.number)
    config.platform = config.platform or artifact.platform
    if FORMATS[layout.format].needs_runner:
        config.ClearField("default_model_filename")  # It chose the program. The backend must open the runner.
    for key, value in artifact.parameters.items():
        config.parameters[key].string_value = value

    files = _companions(layout, extra) | label_files(agreement.served)
    files |= {f"{layout.version.number}/{path}": each for path, each in _named(artifact, config).items()}
    findings = (
        _artifact_finding(
            f"{choice.chosen} is {artifact.description}", resource, layout, extra.version_policy, choice
        ),
        _signature_finding(agreement, artifact, choice, declared=spec.contract is not None),
    )
    return Inspection(
        findings=findings,
        terms=agreement.terms,
        served=agreement.served,
        configs={name: config},
        signature=signature,
        files={f"{name}/{path}": source for path, source in files.items()},
        resource=resource,
        layout=layout,
        choice=choice,
        artifact=artifact,
    )


def _stored_inspection(
    resource: ModelDeployment, layout: Layout, stored: triton_repository.Stored, choice: Choice
) -> Inspection:
    spec, name = resource.spec, resource.model_name
    configs, files = dict(stored.configs), dict(stored.files)
    entry = configs[name]
    tensors = (*entry.input, *entry.output)
    whole = entry.input and entry.output and all(each.data_type and each.dims for each in tensors)
    signature = signature_of(entry) if whole and (stored.configured or not spec.contract) else None
    agreement = agree(spec.contract, spec.batching or batching_of(entry), signature)
    if not stored.configured:
        configs[name] = triton_config(
            resource, agreement.served, Format.TRITON, version=layout.version.number
        )
        files |= {f"{name}/{path}": text for path, text in label_files(agreement.served).items()}
    description = f"a Triton repository of {listing(list(configs))}" if len(configs) > 1 else "a Triton model"
    source = f", from {choice.chosen}" if choice.chosen.endswith("/") and choice.chosen != "./" else ""
    what = f"the files are {description}{source}"
    findings = (
        _artifact_finding(what, resource, layout, stored.version_policy, choice),
        _signature_finding(agreement, None, choice, declared=spec.contract is not None),
    )
    return Inspection(
        findings=findings,
        terms=agreement.terms,
        served=agreement.served,
        configs=configs,
        signature=signature,
        files=files,
        resource=resource,
        layout=layout,
        choice=choice,
    )


def _artifact_finding(
    what: str, resource: ModelDeployment, layout: Layout, policy: ModelVersionPolicy, choice: Choice
) -> Finding:
    """Say what is served and what is not. `policy` is as the user wrote it."""
    version = layout.version
    evidence = f"{what}, served as version {version.number}" if version.folder else what
    if choice.passed_over:
        evidence += f"; passed over: {choice.listed}"
    is_stated = resource.spec.model.version is not None
    warnings = () if is_stated else model_versions.unserved_versions(version, policy)
    return Finding.of(ARTIFACT, warnings, evidence)


def _signature_finding(
    agreement: Agreement, artifact: Artifact | None, choice: Choice, *, declared: bool
) -> Finding:
    violations = choice.added_to_first_error(
        [*agreement.violations, *(artifact.violations if artifact else ())]
    )
    if violations or (declared and agreement.compared):
        return Finding.of("Signature", violations, "the contract's tensors are those that the files state")
    if agreement.compared:
        return Finding.skipped("Signature", "no contract is declared, so it is read from the files")
    return Finding.skipped("Signature", "the files state no dtypes or shapes")


def _named(artifact: Artifact, config: ModelConfig) -> dict[str, FileContent]:
    """The version folder, with the model under the name that the config gives it."""
    if not (wanted := config.default_model_filename):
        return dict(artifact.files)
    usual = next(iter(artifact.files)).split("/")[0]
    others = {path: content for path, content in artifact.files.items() if path.split("/")[0] != usual}
    return others | {
        wanted + path.removeprefix(usual): content
        for path, content in artifact.files.items()
        if path not in others
    }


def _companions(layout: Layout, extra: ModelConfig) -> dict[str, FileContent]:
    files: dict[str, FileContent] = dict(triton_repository.companions(layout.folder, extra))
    for output in extra.output:
        if output.label_filename and output.label_filename not in files:
            raise codes.ARTIFACT_LAYOUT.error(
                f"spec.model.config names the label file {output.label_filename}, which is missing",
                tensor=output.name,
                fix="put the file beside the model, or list the labels in spec.contract",
            )
    return files
