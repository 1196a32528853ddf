"""Comparing two versions of a ModelDeployment for changes that break its clients."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Report, Severity, Violation
from modelpact.api.targets import ParentReference, Route
from modelpact.contract import compatibility
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.findings import Finding, build_report
from modelpact.contract.interface import ModelInterface
from modelpact.library.manifests import Manifest, identity
from modelpact.render.spec_checks import declared_interface

_MOVE_CLIENTS = "deploy the new resource beside the old one, and move the clients before you delete that"
_KEEP_ROUTE = "keep it until its clients have moved, or waive BreakingChange"


def diff_files(
    old: Sequence[Manifest], new: Sequence[Manifest], old_model: Path | None, new_model: Path | None
) -> Iterator[tuple[Manifest, Report]]:
    """Pair the resources of two files, and yield a report for each new one and for each that is gone."""
    unpaired = _by_new_identity(old, new)
    for manifest in new:
        before = unpaired.pop(identity(manifest.node), None)
        yield manifest, diff_manifests(before, manifest, old_model, new_model)
    for manifest in unpaired.values():
        gone = BREAKING_CHANGE.at(f"{manifest.name} is gone", fix="move its clients elsewhere first")
        yield manifest, build_report([Finding.failed(compatibility.COMPATIBILITY, gone)])


def diff_manifests(
    old: Manifest | None, new: Manifest, old_model: Path | None, new_model: Path | None
) -> Report:
    """Report what breaks the clients of `old`, which is None for a resource that did not exist."""
    if new.faults:
        return new.fault_report()
    if old is None:
        return build_report(
            [Finding.skipped(compatibility.COMPATIBILITY, "the resource is new, so it has no clients")]
        )
    before, after = old.deployment(), new.deployment()
    old_interface, old_version = _interface_and_version(before, old_model)
    new_interface, new_version = _interface_and_version(after, new_model)
    changes = [
        *_address_changes(before, after),
        *compatibility.addressing_changes(before, after, old_version, new_version),
    ]
    if old_interface and new_interface:
        new_interface = (
            new_interface
            if after.spec.contract
            else compatibility.fill_in_outputs(new_interface, old_interface, {})
        )
        changes += compatibility.breaking_changes(old_interface, new_interface)
    evidence = (
        "the contract suits its old clients" if changes else "every client of the old contract keeps working"
    )
    report = build_report(
        [Finding.of(compatibility.COMPATIBILITY, changes, evidence)], after.spec.verification.waive
    )
    if report.errors or (old_interface and new_interface):
        return report
    side = "new" if old_interface else "old"
    why = f"the {side} resource declares no contract; give its model's files as --{side}-model"
    unchecked = Finding.inconclusive(compatibility.COMPATIBILITY, why).check
    return build_report([Finding(unchecked, tuple(report.violations))], conclusive=False)


def _by_new_identity(
    old: Sequence[Manifest], new: Sequence[Manifest]
) -> dict[tuple[str | None, str], Manifest]:
    """Key each old resource by what it becomes, which may have another name or namespace."""
    if len(old) == len(new) == 1:
        return {identity(new[0].node): old[0]}
    old_names, new_names = (Counter(manifest.name for manifest in side) for side in (old, new))
    unique = {
        after.name: identity(after.node)
        for after in new
        if old_names[after.name] == new_names[after.name] == 1
    }
    return {unique.get(before.name, identity(before.node)): before for before in old}


def _interface_and_version(
    resource: ModelDeployment, model: Path | None
) -> tuple[ModelInterface | None, int | None]:
    """Return the contract and the served version. The model's files tell what the spec leaves out."""
    declared, version = declared_interface(resource.spec), resource.spec.model.version
    if not model or (declared and version is not None):
        return declared, version
    from modelpact.library.model_files import require_inspection

    inspection = require_inspection(resource, model)
    return declared or inspection.interface, inspection.version


def _address_changes(old: ModelDeployment, new: ModelDeployment) -> Iterator[Violation]:
    """Report each address that stops answering. A move to or from a pool keeps the Service."""
    yield from _namespace_change(old.metadata.namespace, new.metadata.namespace)
    if bool(old.spec.model_mesh) != bool(new.spec.model_mesh):
        own, mesh = f"the Service {old.metadata.name}", "ModelMesh's Service"
        before, after = (mesh, f"the Service {new.metadata.name}") if old.spec.model_mesh else (own, mesh)
        yield _address_change("spec.modelMesh", f"the model moves from {before} to {after}", before, after)
    elif old.metadata.name != new.metadata.name and not old.spec.model_mesh:
        before, after = old.metadata.name, new.metadata.name
        yield _address_change("metadata.name", f"the Service {before} is renamed to {after}", before, after)
    namespace = old.metadata.namespace or new.metadata.namespace or "default"
    namespaces = namespace, new.metadata.namespace or namespace
    yield from _route_changes("spec.routes.http", old.spec.routes.http, new.spec.routes.http, namespaces)
    yield from _route_changes("spec.routes.grpc", old.spec.routes.grpc, new.spec.routes.grpc, namespaces)


def _namespace_change(before: str | None, after: str | None) -> Iterator[Violation]:
    if (before or "default") == (after or "default"):
        return
    if not after:
        # The old side is often from `kubectl get`, which always states a namespace.
        yield BREAKING_CHANGE.at(
            f"the new resource states no namespace, so its address changes unless it is applied in {before}",
            field="metadata.namespace",
            expected=before,
            fix=f"set metadata.namespace: {before}",
            severity=Severity.WARNING,
        )
        return
    change = f"the resource moves from the namespace {before or 'default'} to {after}"
    moved = _address_change("metadata.namespace", change, before or "default", after)
    fix = moved.fix if before else f"if it is in {after} already, state that in the old file too"
    yield moved.replace(fix=fix)


def _address_change(field: str, change: str, before: str, after: str) -> Violation:
    message = f"{change}, and clients that use the old address will fail"
    return BREAKING_CHANGE.at(message, field=field, expected=before, observed=after, fix=_MOVE_CLIENTS)


def _route_changes(
    field: str, old: Route | None, new: Route | None, namespaces: tuple[str, str]
) -> Iterator[Violation]:
    if old is None:
        return
    if new is None:
        yield BREAKING_CHANGE.at(
            f"{field} is removed, and its clients will fail", field=field, fix=_KEEP_ROUTE
        )
        return
    left = [
        f"the Gateway {parent.name}" + (f" (listener {parent.section_name})" if parent.section_name else "")
        for parent in old.parent_refs
        if not any(_same_attachment(parent, other, namespaces) for other in new.parent_refs)
    ]
    # With no host names, a route answers at all those of its listeners.
    dropped = [
        "its listeners' other host names" if host == "*" else host
        for host in old.hostnames or ["*"]
        if not any(_covers(pattern, host) for pattern in new.hostnames or ["*"])
    ]
    for name, lost in (("parentRefs", left), ("hostnames", dropped)):
        if lost:
            message = f"{field} no longer answers at {', '.join(lost)}, and clients there will fail"
            yield BREAKING_CHANGE.at(message, field=f"{field}.{name}", fix=_KEEP_ROUTE)


def _same_attachment(old: ParentReference, new: ParentReference, namespaces: tuple[str, str]) -> bool:
    same_gateway = (old.namespace or namespaces[0], old.name) == (new.namespace or namespaces[1], new.name)
    return same_gateway and new.section_name in (None, old.section_name)


def _covers(pattern: str, host: str) -> bool:
    """Whether a host name matches. In the Gateway API, a leading * stands for one label or more."""
    return host == pattern or (pattern.startswith("*") and host.endswith(pattern[1:]))
