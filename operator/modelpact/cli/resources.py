"""Our resources among the documents of the files that a command is given."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from pydantic import ValidationError

from modelpact.api.deployment import Metadata, ModelDeployment
from modelpact.api.endpoint import EndpointContract, EndpointSpec
from modelpact.api.names import GROUP
from modelpact.api.pool import ModelPool
from modelpact.api.report import Report
from modelpact.api.scalars import nearest
from modelpact.api.schema import Json
from modelpact.api.status import Violation
from modelpact.cli.blanks import blank_fields, null_switches
from modelpact.cli.documents import MAX_BYTES, Node, Unreadable, read_documents
from modelpact.cli.exits import Exit, fail
from modelpact.cli.output import Named
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.findings import is_fatal, with_violations
from modelpact.contract.validation import violations_in
from modelpact.render.credentials import plaintext_fault
from modelpact.render.review import review_pool, review_spec

File = Annotated[str, typer.Argument(metavar="FILE", help="A YAML or JSON file, or - for standard input.")]
ModelPath = Annotated[
    Path | None,
    typer.Option(
        "--model", exists=True, metavar="PATH", help="The model's files, in place of spec.model.uri."
    ),
]
Kind = type[ModelDeployment | ModelPool | EndpointContract]
_KINDS: dict[str, Kind] = {kind.__name__: kind for kind in (ModelDeployment, ModelPool, EndpointContract)}
_METADATA = ("name", "namespace", "annotations")
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"


@dataclass(frozen=True)
class Entry:
    file: str
    node: Node
    name: str
    # None if it has faults.
    resource: ModelDeployment | None
    faults: tuple[Violation, ...]
    # The ConfigMaps that came with it and may be in its namespace, by name.
    config_maps: dict[str, Json]
    # Of an EndpointContract. `resource` then holds its promises, and has no files.
    endpoint: EndpointSpec | None = None
    # Of a valid ModelPool, which has no `resource`.
    pool: ModelPool | None = None

    def location(self, violation: Violation) -> str | None:
        field = violation.field or self._tensor_field(violation.tensor)
        return f"{self.file}:{self.node.line_of(field)}" if field else None

    def result(self, report: Report) -> Named:
        """The report, with the slips that only the file shows."""
        whole = with_violations(report, [*report.violations, *null_switches(self.node)])
        return Named(self.name, whole, self.location)

    def valid(self) -> ModelDeployment:
        """For a command that has no report in which to show the faults."""
        return self.resource or self._fail(self.faults)

    def sound(self) -> ModelDeployment:
        """Valid, and such that the operator would act on it."""
        faults = list(filter(is_fatal, review_spec(self.valid().spec).violations))
        return self._fail(faults) if faults else self.valid()

    def sound_pool(self) -> ModelPool:
        """The pool, if the API server would accept its pods."""
        assert self.pool, "only for a ModelPool"
        faults = list(filter(is_fatal, review_pool(self.pool.spec).violations))
        return self._fail(faults) if faults else self.pool

    def samples(self) -> dict[str, bytes]:
        """The files of the samples whose ConfigMap is at hand, by the sample's name."""
        from modelpact.render.record import sample_in

        files = {}
        for sample in self.valid().spec.verification.samples:
            if (reference := sample.config_map_ref) and reference.name in self.config_maps:
                try:
                    files[sample.name] = sample_in(self.config_maps[reference.name], reference)
                except LookupError as error:
                    fail(f"{self.file}: the sample {sample.name} cannot be read: {error}", Exit.VIOLATION)
        return files

    def _fail(self, faults: Sequence[Violation]) -> NoReturn:
        lines = (f"{self.location(each)}: {each.code}: {each.message}\n  fix: {each.fix}" for each in faults)
        fail("\n".join(lines), Exit.VIOLATION)

    def _tensor_field(self, name: str | None) -> str | None:
        contract = self.resource.spec.contract if self.resource else None
        for side, tensors in (("inputs", contract.inputs), ("outputs", contract.outputs)) if contract else ():
            for index, tensor in enumerate(tensors):
                if tensor.name == name:
                    return f"spec.contract.{side}[{index}]"
        return None


def read_entries(files: Sequence[str], also: Collection[Kind] = (), *, deployed: bool = False) -> list[Entry]:
    """The ModelDeployments, and the resources of those other kinds that are asked for.

    `deployed` is for files that were applied in the past, whose empty fields were taken as left out.
    """
    documents = [(_shown(file), node) for file in files for node in objects_in(file)]
    config_maps = [node for _, node in documents if node.value.get("kind") == "ConfigMap"]
    kinds = ((file, node, _kind_of(node.value)) for file, node in documents)
    entries = [
        _entry(file, node, kind, _beside(node, config_maps), deployed)
        for file, node, kind in kinds
        if kind and (kind is ModelDeployment or kind in also)
    ]
    if not entries:
        others = sorted(
            {str(node.value.get("kind", "a document with no kind"))[:64] for _, node in documents}
        )
        found = f"only {', '.join(others)}" if others else "no Kubernetes object at all"
        fail(f"there is no ModelDeployment in {', '.join(map(_shown, files))}: found {found}")
    return entries


def _shown(file: str) -> str:
    return "<stdin>" if file == "-" else file


def objects_in(file: str) -> Iterator[Node]:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            documents = read_documents(stream.read(MAX_BYTES + 1))
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror}")
    except Unreadable as error:
        fail(f"cannot read {_shown(file)}{f':{error.line}' if error.line else ''}: {error}")
    for node in (each for each in documents if isinstance(each.value, dict)):
        is_list = str(node.value.get("kind")).endswith("List") and isinstance(node.value.get("items"), list)
        items = node.children["items"].children.values() if is_list else [node]
        yield from (item for item in items if isinstance(item.value, dict))


def _kind_of(document: Json) -> Kind | None:
    """A slip in either the kind or the apiVersion must not make a resource pass unseen."""
    group = str(document.get("apiVersion", "")).partition("/")[0].lower()
    named = str(document.get("kind", ""))
    if group == GROUP:
        return _KINDS[nearest(named, list(_KINDS)) or "ModelDeployment"]
    return _KINDS.get(named) if "." not in group or "modelp" in group else None


def _name(node: Node) -> str:
    metadata = node.value.get("metadata")
    return str(metadata.get("name", "(unnamed)")) if isinstance(metadata, dict) else "(unnamed)"


def namespace_of(node: Node) -> str | None:
    metadata = node.value.get("metadata")
    return str(metadata["namespace"]) if isinstance(metadata, dict) and "namespace" in metadata else None


def _beside(resource: Node, config_maps: Sequence[Node]) -> dict[str, Json]:
    """An object that names no namespace may be applied to any."""
    home = namespace_of(resource)
    return {
        _name(each): each.value for each in config_maps if home is None or namespace_of(each) in (None, home)
    }


def _entry(file: str, node: Node, kind: Kind, config_maps: dict[str, Json], deployed: bool) -> Entry:
    document = {"apiVersion": None, "kind": None} | {k: v for k, v in node.value.items() if k != "status"}
    if isinstance(metadata := document.get("metadata"), dict):
        document["metadata"] = {key: metadata[key] for key in _METADATA if key in metadata}
    try:
        resource = kind.model_validate(document, extra="forbid", by_name=False)
    except ValidationError as error:
        return Entry(file, node, _name(node), None, tuple(violations_in(error, kind)), config_maps)
    faults = (*_metadata_faults(resource.metadata), *(() if deployed else blank_fields(node, resource.spec)))
    if isinstance(resource, EndpointContract) and (plaintext := plaintext_fault(resource.spec.endpoint)):
        faults = (*faults, plaintext)
    if faults:
        return Entry(file, node, _name(node), None, faults, config_maps)
    if isinstance(resource, EndpointContract):
        return Entry(file, node, _name(node), resource.as_deployment(), (), config_maps, resource.spec)
    if isinstance(resource, ModelPool):
        return Entry(file, node, _name(node), None, (), config_maps, pool=resource)
    return Entry(file, node, _name(node), resource, (), config_maps)


def _metadata_faults(metadata: Metadata) -> Iterator[Violation]:
    """Check what the API server checks for every kind."""
    for field, value, pattern, longest, allowed in (
        ("namespace", metadata.namespace or "default", _LABEL, 63, "digits and dashes"),
        ("name", metadata.name, rf"{_LABEL}(\.{_LABEL})*", 253, "digits, dashes and dots"),
    ):
        if len(value) > longest or not re.fullmatch(pattern, value):
            yield INVALID_SPEC.at(
                f"metadata.{field}: {value[:80]!r} is not a valid {field}",
                field=f"metadata.{field}",
                fix=f"use up to {longest} lower-case letters, {allowed}, with a letter or digit at each end",
            )
