"""Telling a `version: 1` that was asked for from one that the CRD of format 1 filled in. No I/O.

That CRD stored a 1 in every resource that left the field out, and the operator then served the latest folder.
The two cannot be told apart in the resource, so the records remember which it is until the field changes.
"""

from collections.abc import Mapping

from modelpact.agentapi.record import Record
from modelpact.api.deployment import ModelDeployment
from modelpact.controller.deployments.history import fallback_of, latest_of, newest_of
from modelpact.render.record import StoredRecord, spec_hash


def is_filled(
    resource: ModelDeployment, records: Mapping[str, StoredRecord], serving: str | None = None
) -> bool:
    """`serving` is the revision in the resource's status, which tells if the records have been lost."""
    if resource.spec.model.version != 1:
        return False
    if (newest := newest_of(records.values())) is None:
        return serving == spec_hash(as_meant(resource, filled=True).spec)
    fallback = fallback_of(records.values())
    return newest.record.has_filled_version or bool(fallback and fallback.has_filled_version)


def as_meant(resource: ModelDeployment, *, filled: bool) -> ModelDeployment:
    """Return the resource without a filled-in version, so that its revision keeps its hash."""
    spec = resource.spec
    return resource.replace(spec=spec.replace(model=spec.model.replace(version=None))) if filled else resource


def record_of(resource: ModelDeployment | None, records: Mapping[str, StoredRecord]) -> Record | None:
    """Find the latest record of the resource's spec, without making one."""
    if resource is None:
        return None
    meant = as_meant(resource, filled=is_filled(resource, records))
    stored = latest_of(records.values(), spec_hash(meant.spec))
    return stored.record if stored else None


def with_version_noted(
    records: Mapping[str, StoredRecord], attempted: str, *, filled: bool
) -> dict[str, StoredRecord]:
    """Note a filled-in version on the attempted revision. Once the field has changed, forget it on all."""

    def noted(stored: StoredRecord) -> StoredRecord:
        concerned = stored.record.revision == attempted or not filled
        differs = stored.record.has_filled_version != filled
        return stored.changed(version_filled=filled) if concerned and differs else stored

    return {revision: noted(stored) for revision, stored in records.items()}
