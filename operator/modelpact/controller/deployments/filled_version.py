"""Telling a `version: 1` that was asked for from one that the CRD of format 1 filled in. No I/O.

That CRD stored a 1 in every resource that left the field out, and the operator then served the latest folder.
The two cannot be told apart in the resource, so the records remember which it is until the field changes.
"""

from collections.abc import Mapping

from modelpact.api.deployment import ModelDeployment
from modelpact.controller.deployments.history import fallback_of, newest_of
from modelpact.render.record import Stored


def is_filled(resource: ModelDeployment, records: Mapping[str, Stored]) -> bool:
    newest = newest_of(records.values())
    references = (newest and newest.record, fallback_of(records.values()))
    return resource.spec.model.version == 1 and any(
        record.has_filled_version for record in references if record
    )


def as_meant(resource: ModelDeployment, records: Mapping[str, Stored]) -> ModelDeployment:
    """Return the resource without a filled-in version, so that its revision keeps its hash."""
    if not is_filled(resource, records):
        return resource
    spec = resource.spec
    return resource.replace(spec=spec.replace(model=spec.model.replace(version=None)))


def with_version_noted(records: Mapping[str, Stored], attempted: str, *, filled: bool) -> dict[str, Stored]:
    """Note a filled-in version on the attempted revision. Once the field has changed, forget it on all."""

    def noted(stored: Stored) -> Stored:
        concerned = stored.record.revision == attempted or not filled
        differs = stored.record.has_filled_version != filled
        return stored.changed(version_filled=filled) if concerned and differs else stored

    return {revision: noted(stored) for revision, stored in records.items()}
