"""Finding the changes to a resource that move the address at which clients reach the model."""

from collections.abc import Iterator

from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Severity, Violation
from modelpact.api.targets import ParentReference, Route
from modelpact.contract.catalogue import BREAKING_CHANGE

_MOVE_CLIENTS = "deploy the new resource beside the old one, and move the clients before you delete that"
_KEEP_ROUTE = "keep it until its clients have moved, or waive BreakingChange"


def address_changes(old: ModelDeployment, new: ModelDeployment) -> Iterator[Violation]:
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
