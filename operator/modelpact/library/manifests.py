"""Finding our resources among the documents of some files, and validating them as they were written."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from modelpact.api.deployment import Metadata, ModelDeployment, Origin
from modelpact.api.endpoint import EndpointContract, EndpointSpec
from modelpact.api.names import GROUP
from modelpact.api.pool import ModelPool
from modelpact.api.references import CONFIG_MAP, Kind
from modelpact.api.scalars import closest_match
from modelpact.api.schema import Json, Schema
from modelpact.api.status import Report, Violation
from modelpact.api.switches import SWITCHES, switch_fix
from modelpact.api.verification import Waiver
from modelpact.contract.catalogue import INVALID_SPEC, SETTING_IGNORED
from modelpact.contract.findings import Finding, build_report, is_fatal, with_violations
from modelpact.contract.validation import violations_in
from modelpact.library.documents import MAX_BYTES, UnreadableError, YamlNode, read_documents
from modelpact.library.errors import ModelpactError
from modelpact.library.index import Index, identity
from modelpact.render.spec_checks import SPEC, check_pool_spec, check_spec, plaintext_violation

AnyResource = ModelDeployment | ModelPool | EndpointContract
_KINDS: dict[str, type[AnyResource]] = {kind.__name__: kind for kind in get_args(AnyResource)}
_METADATA = ("name", "namespace", "annotations")
_BUILD_FIRST = "Name the files, or give what `kustomize build` prints, with - for standard input"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# Lists that drop a check, a restriction or a GPU when they are empty.
_SIGNIFICANT_LISTS = re.compile(
    r".*\.(verification\.(samples|requests)|generation\.(features|prompts)|dimensions|hostnames|resourceClaims)"
)
# Optional fields that lose nothing when empty. Templates often leave a pod's settings so.
_HARMLESS = re.compile(
    r"spec\.(triton|model\.format|(triton\.)?pod\..*"
    r"|modelMesh\.(runtime\.(resources|nodeSelector|tolerations|imagePullSecrets)"
    r"|staging\.(serviceAccountName|fsGroup)))"
)
_OUTCOMES = SWITCHES | {
    "spec.pool": "the model does not join a pool",
    "spec.batching": "no batching is asked for",
    "spec.contract": "the model is held only to the tensors that it states",
    "spec.model.digest": "any files are accepted",
    "spec.verification.samples": "no known answer is checked",
}


@dataclass(frozen=True)
class Manifest:
    """One resource as it was written, valid or not."""

    # Empty for a resource that was made or changed in Python.
    file: str
    node: YamlNode
    index: Index
    # None if the document does not fit its kind's schema. `faults` then says why.
    resource: AnyResource | None
    faults: Sequence[Violation]

    @property
    def name(self) -> str:
        return identity(self.node.value)[1]

    @property
    def namespace(self) -> str | None:
        return identity(self.node.value)[0]

    @property
    def kind(self) -> str:
        return str(self.node.value.get("kind"))

    @property
    def full_name(self) -> str:
        """NAMESPACE/NAME, or the name alone if no namespace is stated."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def title(self) -> str:
        """The full name, with the kind or the file if another resource has that name too."""
        kinds = (Kind(kind, GROUP) for kind in _KINDS)
        entries = (entry for kind in kinds for entry in self.index.named(kind, self.name))
        namesakes = [entry for entry in entries if entry.namespace == self.namespace]
        details = [self.kind] * any(entry.kind.name != self.kind for entry in namesakes)
        details += [self.file] * any(self.file and entry.file != self.file for entry in namesakes)
        return f"{self.full_name} ({' in '.join(details)})" if details else self.full_name

    @property
    def pool(self) -> ModelPool | None:
        """The resource, if it is a valid ModelPool."""
        return self.resource if isinstance(self.resource, ModelPool) and not self.faults else None

    @property
    def endpoint(self) -> EndpointSpec | None:
        """The spec, if the resource is an EndpointContract."""
        return self.resource.spec if isinstance(self.resource, EndpointContract) else None

    @property
    def is_openai(self) -> bool:
        """Whether the resource is an EndpointContract of the protocol OpenAI."""
        return bool(self.endpoint and self.endpoint.is_openai)

    @property
    def waivers(self) -> Sequence[Waiver]:
        """The waivers of a valid resource. A ModelPool has none."""
        return () if self.faults or self.pool else self.deployment().spec.verification.waive

    def deployment(self) -> ModelDeployment:
        """Return the resource in the form that the checks take. Raises ModelpactError if it has faults."""
        if self.resource is None or self.faults:
            raise self._error(self.faults)
        if isinstance(self.resource, ModelPool):
            raise ModelpactError(f"{self.name} is a ModelPool, which has no model: give one of its members")
        return self.resource.as_deployment() if isinstance(self.resource, EndpointContract) else self.resource

    def require_deployable(self) -> None:
        """Raise ModelpactError unless the operator would act on the resource."""
        review = check_pool_spec(self.pool.spec) if self.pool else check_spec(self.deployment().spec)
        if faults := list(filter(is_fatal, review.violations)):
            raise self._error(faults)

    def export(self) -> AnyResource:
        """Return the resource, marked so that `manifest_of` finds this manifest again."""
        if self.resource is None:
            raise self._error(self.faults)
        exported = self.resource.model_copy()
        exported._origin = Origin(self)
        return exported

    def fault_report(self) -> Report:
        """Return the report on a manifest that has faults."""
        return build_report([Finding.of(SPEC, self.faults, "")])

    def with_file_warnings(self, report: Report) -> Report:
        """Add to a report the warnings that only the file's text can give."""
        return with_violations(report, [*report.violations, *_null_switch_warnings(self.node)])

    def config_map_samples(self) -> dict[str, bytes]:
        """Read the samples whose ConfigMap came with the resource, by the sample's name."""
        files, faults = self._read_config_map_samples()
        if faults:
            raise self._error(faults)
        return files

    def sample_faults(self) -> list[Violation]:
        """Report each sample whose ConfigMap came with the resource, and lacks its file."""
        return [] if self.pool else self._read_config_map_samples()[1]

    def _read_config_map_samples(self) -> tuple[dict[str, bytes], list[Violation]]:
        files, faults = {}, []
        for position, sample in enumerate(self.deployment().spec.verification.samples):
            reference = sample.config_map_ref
            if reference and (found := self.index.find([CONFIG_MAP], self.namespace, reference.name)):
                from modelpact.render.record import sample_in

                try:
                    files[sample.name] = sample_in(found.document, reference)
                except LookupError as error:
                    message = f"the sample {sample.name} cannot be read: {error}"
                    field = f"spec.verification.samples[{position}].configMapRef"
                    fix = "put the .npz file in the ConfigMap's binaryData, and give its name as key"
                    faults.append(INVALID_SPEC.at(message, field=field, fix=fix))
        return files, faults

    def location(self, violation: Violation) -> str | None:
        """Return FILE:LINE of the field or tensor that a violation names."""
        path = violation.field or self._tensor_path(violation.tensor)
        return f"{self.file}:{self.node.line_of(path)}" if path and self.file else None

    def _error(self, faults: Sequence[Violation]) -> ModelpactError:
        lines = (
            f"{self.location(fault) or self.name}: {fault.code}: {fault.message}\n  fix: {fault.fix}"
            for fault in faults
        )
        return ModelpactError("\n".join(lines), faults)

    def _tensor_path(self, name: str | None) -> str | None:
        contract = None if self.faults or self.pool else self.deployment().spec.contract
        for side, tensors in (("inputs", contract.inputs), ("outputs", contract.outputs)) if contract else ():
            for position, tensor in enumerate(tensors):
                if tensor.name == name:
                    return f"spec.contract.{side}[{position}]"
        return None


def read_manifests(
    files: Sequence[str | Path],
    also: Collection[type[AnyResource]] = (),
    *,
    deployed: bool = False,
    allow_empty: bool = False,
) -> list[Manifest]:
    """Read the ModelDeployments of some files, and the resources of the kinds in `also`.

    `deployed` is for files that were applied in the past, whose empty fields were taken as left out.
    With `allow_empty` there may be none, unless the files hold something other than Kubernetes objects.
    """
    manifests, others, shared = [], [], Index()
    for file in files:
        index = replace(shared, file=_display_name(file))
        for node in read_objects(file):
            if (kind := _kind_of(node.value)) and kind in (ModelDeployment, *also):
                manifests.append(manifest := _validate(index.file, node, kind, index, deployed))
                index.add(node.value, None if manifest.faults else manifest.resource)
            else:
                others.append(node.value)
                index.add(node.value)
    if manifests or (allow_empty and all(map(_is_built_object, others))):
        return manifests
    kinds = sorted({str(document.get("kind", "a document with no kind"))[:64] for document in others})
    found = f"only {', '.join(kinds)}" if kinds else "no Kubernetes object at all"
    hint = f". {_BUILD_FIRST}" if any(map(_is_kustomization, others)) else ""
    names = ", ".join(map(_display_name, files))
    raise ModelpactError(f"there is no ModelDeployment in {names}: found {found}{hint}")


def manifest_of(resource: AnyResource, *, deployed: bool = False) -> Manifest:
    """Return the manifest of a resource that a Python caller holds. Even a changed copy keeps its index."""
    if not isinstance(resource, AnyResource):
        raise ModelpactError(
            f"expected one resource, such as modelpact.load(path)[0], not a {type(resource).__name__}"
        )
    kind, origin = type(resource), resource._origin.manifest
    as_read = _validate(origin.file, origin.node, kind, origin.index, deployed) if origin else None
    if as_read and as_read.resource == resource:
        return as_read
    # pydantic does not validate a copy's changes.
    document = resource.model_dump(exclude_none=True, warnings=False)
    return _validate("", YamlNode(document, 0), kind, origin.index if origin else Index(), deployed)


def read_objects(file: str | Path) -> Iterator[YamlNode]:
    """Read the Kubernetes objects of a file, with each List expanded. The str "-" is standard input."""
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            documents = read_documents(stream.read(MAX_BYTES + 1), may_repeat_keys=_is_of_another_kind)
    except OSError as error:
        hint = f". {_BUILD_FIRST}" if isinstance(error, IsADirectoryError) else ""
        raise ModelpactError(f"cannot read {file}: {error.strerror}{hint}") from None
    except UnreadableError as error:
        line = f":{error.line}" if error.line else ""
        raise ModelpactError(f"cannot read {_display_name(file)}{line}: {error}") from None
    return _expand_lists(documents)


def _expand_lists(nodes: Iterable[YamlNode]) -> Iterator[YamlNode]:
    for node in (node for node in nodes if node.value is not None):
        items = node.children.get("items")
        if not isinstance(node.value, dict):
            yield YamlNode({}, node.line)  # It counts as a document with no kind.
        elif str(node.value.get("kind")).endswith("List") and items and isinstance(items.value, list | None):
            yield from _expand_lists(items.children.values())
        else:
            yield node


def _is_of_another_kind(document: object) -> bool:
    """Whether it is one Kubernetes object that is not ours. Charts often give those a label twice."""
    if not isinstance(document, dict) or "kind" not in document:
        return False
    return not (str(document["kind"]).endswith("List") or _kind_of(document))


def _is_kustomization(document: Json) -> bool:
    """Whether it is a kustomization.yaml, which need state neither its kind nor its apiVersion."""
    has_no_kind = "kind" not in document and "resources" in document
    return has_no_kind or Kind.of(document).group == "kustomize.config.k8s.io"


def _is_built_object(document: Json) -> bool:
    return "kind" in document and not _is_kustomization(document)


def _display_name(file: str | Path) -> str:
    return "<stdin>" if file == "-" else str(file)


def _kind_of(document: Json) -> type[AnyResource] | None:
    """Return the kind that was meant, so that a typo in kind or apiVersion is reported and not skipped."""
    group = str(document.get("apiVersion", "")).partition("/")[0].lower()
    named = str(document.get("kind", ""))
    if group == GROUP:
        return _KINDS[closest_match(named, list(_KINDS)) or "ModelDeployment"]
    return _KINDS.get(named) if "." not in group or "modelp" in group else None


def _validate(file: str, node: YamlNode, kind: type[AnyResource], index: Index, deployed: bool) -> Manifest:
    document = {"apiVersion": None, "kind": None} | node.value
    document.pop("status", None)
    if isinstance(metadata := document.get("metadata"), dict):
        document["metadata"] = {key: metadata[key] for key in _METADATA if key in metadata}
    try:
        resource = kind.model_validate(document, extra="forbid", by_name=False)
    except ValidationError as error:
        return Manifest(file, node, index, None, list(violations_in(error, kind)))
    faults = list(_metadata_faults(resource.metadata))
    if file and not deployed:
        faults += _empty_field_errors(node, resource.spec)
    if isinstance(resource, EndpointContract) and (plaintext := plaintext_violation(resource.spec.endpoint)):
        faults.append(plaintext)
    return Manifest(file, node, index, resource, faults)


def _metadata_faults(metadata: Metadata) -> Iterator[Violation]:
    """Check what the API server checks for every kind."""
    for key, value, pattern, longest, allowed in (
        ("namespace", metadata.namespace or "default", _LABEL, 63, "digits and dashes"),
        ("name", metadata.name, rf"{_LABEL}(\.{_LABEL})*", 253, "digits, dashes and dots"),
    ):
        if len(value) > longest or not re.fullmatch(pattern, value):
            yield INVALID_SPEC.at(
                f"metadata.{key}: {value[:80]!r} is not a valid {key}",
                field=f"metadata.{key}",
                fix=f"use up to {longest} lower-case letters, {allowed}, with a letter or digit at each end",
            )


def _empty_field_errors(document: YamlNode, spec: Schema) -> Iterator[Violation]:
    """Report as an Error each empty field that turns a setting or a check off.

    `kubectl apply` drops such a field, so only the file shows the mistake.
    """
    for path, node, is_optional in _null_fields(document.children["spec"], spec, "spec"):
        matters = _SIGNIFICANT_LISTS.fullmatch(path) or (is_optional and not _HARMLESS.fullmatch(path))
        if node.is_empty and matters:
            outcome = f", so {_OUTCOMES[path]}" if path in _OUTCOMES else ""
            yield INVALID_SPEC.at(
                f"{path} is empty, which counts as left out{outcome}",
                field=path,
                fix=switch_fix(path) if path in SWITCHES else "give it a value, or remove the line",
            )


def _null_switch_warnings(document: YamlNode) -> Iterator[Violation]:
    """Warn of a switch that is set to null. That may be meant, but only client-side apply accepts it."""
    for path, outcome in SWITCHES.items():
        node: YamlNode | None = document
        for name in path.split("."):
            node = node.children.get(name) if node else None
        if node and node.value is None and not node.is_empty:
            yield SETTING_IGNORED.at(
                f"{path} is null, so {outcome}; `kubectl create` and server-side apply refuse that",
                field=path,
                fix=switch_fix(path),
            )


def _null_fields(node: YamlNode, value: object, path: str) -> Iterator[tuple[str, YamlNode, bool]]:
    """Yield the path and node of each null field under a validated value, and whether it has no default."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, Schema):
                yield from _null_fields(node.children[index], item, f"{path}[{index}]")
    elif isinstance(value, Schema):
        for name, declared in type(value).model_fields.items():
            child = node.children.get(key := declared.alias or name)
            if child and child.value is None:
                yield f"{path}.{key}", child, declared.default is None
            elif child:
                yield from _null_fields(child, getattr(value, name), f"{path}.{key}")
