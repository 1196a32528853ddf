"""Telling a `version: 1` that was asked for from one that the CRD of format 1 filled in.

That CRD stored a 1 in every resource that left the field out, and the operator then served the latest folder.
The two cannot be told apart in the resource, so the records remember which it is until the field changes.
"""

from modelpact.agentapi.record import Record
from modelpact.api.deployment import ModelDeployment
from modelpact.render.record import spec_hash
from modelpact.revisions.history import History


def is_filled(resource: ModelDeployment, history: History, serving: str | None = None) -> bool:
    """Whether its version was filled in. If the records are lost, the status's `serving` revision tells."""
    if resource.spec.model.version != 1:
        return False
    if history.newest is None:
        return serving == spec_hash(as_meant(resource, filled=True).spec)
    return any(record.has_filled_version for record in (history.newest, history.stable) if record)


def as_meant(resource: ModelDeployment, *, filled: bool) -> ModelDeployment:
    """Return the resource without a filled-in version, so that its revision keeps its hash."""
    spec = resource.spec
    return resource.replace(spec=spec.replace(model=spec.model.replace(version=None))) if filled else resource


def record_of(resource: ModelDeployment | None, history: History) -> Record | None:
    """Find the latest record of the resource's spec, without making one."""
    if resource is None:
        return None
    hashed = spec_hash(as_meant(resource, filled=is_filled(resource, history)).spec)
    return next((record for record in history if record.spec_hash == hashed), None)


def with_version_noted(history: History, attempted: str, *, filled: bool) -> History:
    """Note a filled-in version on the attempted revision. Once the field has changed, forget it on all."""
    for record in history:
        if record.has_filled_version != filled and (record.revision == attempted or not filled):
            history = history.changed(record.revision, version_filled=filled)
    return history
