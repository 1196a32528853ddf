"""Comparing two versions of a resource for changes that break its clients."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.endpoint import EndpointContract
from modelpact.api.names import VERIFY_AT_ANNOTATION
from modelpact.api.status import Report, Severity, Violation
from modelpact.api.targets import ParentReference, Route
from modelpact.contract import compatibility
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.findings import Finding, build_report
from modelpact.contract.generation.compatibility import generation_changes
from modelpact.contract.interface import ModelInterface
from modelpact.library.manifests import Manifest
from modelpact.library.pairing import Pair, pair_resources
from modelpact.library.references import removed_objects
from modelpact.render.spec_checks import declared_interface

_MOVE_CLIENTS = "deploy the new resource beside the old one, and move the clients before you delete that"
_REMOVE = (
    "move its clients elsewhere, and waive BreakingChange in it, in a change before the one that removes it"
)
_KEEP_ROUTE = "keep it until its clients have moved, or waive BreakingChange"


def diff_pairs(
    pairs: Iterable[Pair], old_model: Path | None, new_model: Path | None
) -> Iterator[tuple[Manifest, Report]]:
    """Yield a report for each resource of the new build, and for each that is gone."""
    for before, after in pairs:
        if after:
            yield after, diff_manifests(before, after, old_model, new_model)
        elif before:
            yield before, _removal_report(before)


def pair_comparable(old: Sequence[Manifest], new: Sequence[Manifest]) -> Iterator[Pair]:
    """Pair the ModelDeployments, and by name the EndpointContracts of the protocol OpenAI.

    An EndpointContract that is gone has no pair, since removing it stops no server.
    """
    watching = EndpointContract.__name__
    yield from pair_resources(*([one for one in side if one.kind != watching] for side in (old, new)))
    earlier = {manifest.full_name: manifest for manifest in old if manifest.kind == watching}
    for after in (manifest for manifest in new if manifest.kind == watching):
        before = earlier.get(after.full_name)
        if after.is_openai or (before and before.is_openai):
            yield before, after


def _removal_report(old: Manifest) -> Report:
    if old.faults:
        return _invalid_old_report(old)
    gone = BREAKING_CHANGE.at(f"{old.full_name} is gone", fix=_REMOVE)
    return build_report([Finding.failed(compatibility.COMPATIBILITY, gone)], old.waivers)


def _invalid_old_report(old: Manifest) -> Report:
    fault = old.faults[0]
    why = f"the old resource is not valid, at {old.location(fault) or old.name}: {fault.message}"
    return build_report([Finding.inconclusive(compatibility.COMPATIBILITY, why)], conclusive=False)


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
    if old.faults:
        return _invalid_old_report(old)
    if isinstance(old.resource, EndpointContract) and isinstance(new.resource, EndpointContract):
        broken = [*generation_changes(old.resource, new.resource), *removed_objects(old, new)]
        kept = (
            "all that the old contract promises is still promised"
            if not broken
            else "no client is known to fail"
        )
        return build_report([Finding.of(compatibility.COMPATIBILITY, broken, kept)], new.waivers)
    before, after = old.deployment(), new.deployment()
    is_same_model = not (old_model or new_model) and _model_source(before) == _model_source(after)
    old_interface, old_version = _interface_and_version(before, old_model)
    new_interface, new_version = _interface_and_version(after, new_model)
    changes = [
        *_address_changes(before, after),
        *compatibility.addressing_changes(before, after, old_version, new_version),
        *(_reordered_outputs(before, after) if is_same_model else ()),
        *removed_objects(old, new),
    ]
    if old_interface and new_interface:
        new_interface = (
            new_interface
            if after.spec.contract
            else compatibility.fill_in_outputs(new_interface, old_interface, {})
        )
        changes += compatibility.breaking_changes(old_interface, new_interface)
    is_unchanged = is_same_model and _terms(before) == _terms(after)
    if is_unchanged:
        evidence = "the model and its contract are as they were"
    elif changes:
        evidence = "the contract suits its old clients"
    else:
        evidence = "every client of the old contract keeps working"
    report = build_report(
        [Finding.of(compatibility.COMPATIBILITY, changes, evidence)], after.spec.verification.waive
    )
    if report.errors or is_unchanged or (old_interface and new_interface):
        return report
    side = "new" if old_interface else "old"
    why = f"the {side} resource declares no contract; give its model's files as --{side}-model"
    unchecked = Finding.inconclusive(compatibility.COMPATIBILITY, why).check
    return build_report([Finding(unchecked, tuple(report.violations))], conclusive=False)


def _model_source(resource: ModelDeployment) -> tuple[object, ...]:
    """Return what decides which files are served, and with what config."""
    model = resource.spec.model.replace(name=None, secret_ref=None)
    return model, resource.metadata.annotations.get(VERIFY_AT_ANNOTATION)


def _terms(resource: ModelDeployment) -> tuple[object, ...]:
    return resource.spec.contract, resource.spec.batching


def _reordered_outputs(old: ModelDeployment, new: ModelDeployment) -> Iterator[Violation]:
    """Report each output that becomes another result of the same TorchScript model, which binds by order."""
    if not (old.spec.contract and new.spec.contract):
        return
    before, after = (
        [tensor.name for tensor in side.outputs] for side in (old.spec.contract, new.spec.contract)
    )
    if before == after:
        return
    from modelpact.formats.table import format_by_uri
    from modelpact.formats.torchscript import bound_positions

    if format_by_uri(new.spec.model) is not Format.TORCHSCRIPT:
        return
    was = bound_positions(before)
    for name, position in bound_positions(after).items():
        if was.get(name, position) != position:
            yield BREAKING_CHANGE.at(
                f"{name} was result {was[name] + 1} of forward and becomes result {position + 1}, since "
                "TorchScript's outputs are bound by their order",
                tensor=name,
                fix="list the outputs in the order in which forward returns them",
            )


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
