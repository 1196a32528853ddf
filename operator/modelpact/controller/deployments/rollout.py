"""Which revision is wanted, which one runs, and what their records must say. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelpact.agentapi.record import Record, State
from modelpact.api.deployment import ModelDeployment
from modelpact.controller.deployments.files import Files
from modelpact.controller.deployments.filled_version import as_meant, is_filled, record_of, with_version_noted
from modelpact.controller.deployments.history import (
    RECORDS_KEPT,
    fallback_of,
    newest_first,
    without_credentials,
)
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.verdicts import judged
from modelpact.controller.deployments.wanted import variant_of, wanted
from modelpact.render.defaults import Defaults
from modelpact.render.pod import ages_connections
from modelpact.render.record import StoredRecord, undecided


@dataclass(frozen=True)
class Rollout:
    # By revision: all that are to be kept.
    records: Mapping[str, StoredRecord]
    # The revision of the current spec. None if the spec cannot be acted on.
    attempted: Record | None
    # The revision that the Deployment is to run. None if there is nothing fit to run.
    deployed: Record | None


def decide(observed: Observed, defaults: Defaults) -> Rollout:
    records, resource = dict(observed.records), observed.request.resource
    attempted = None
    if resource:
        filled = is_filled(resource, records, observed.previous.serving_revision)
        stored = _attempted(as_meant(resource, filled=filled), observed, defaults, filled=filled)
        revision = stored.record.revision
        records = with_version_noted(records | {revision: stored}, revision, filled=filled)
        attempted = records[revision].record
    fallback = fallback_of(records.values())
    deployed = attempted if attempted and attempted.state is not State.REFUSED else fallback
    for record in (deployed, fallback):
        if record and record.pool:
            records[record.revision] = records[record.revision].changed(copies=observed.request.replicas)
    if deployed:
        stored = records[deployed.revision] = _with_progress(records[deployed.revision], observed)
        deployed = stored.record
    attempted = attempted and records[attempted.revision].record
    return Rollout(_kept(records, observed, attempted), attempted, deployed)


def as_it_stands(observed: Observed) -> Rollout:
    """For a suspended resource, on which nothing is decided."""
    return Rollout(observed.records, record_of(observed.request.resource, observed.records), None)


def _attempted(
    resource: ModelDeployment, observed: Observed, defaults: Defaults, *, filled: bool
) -> StoredRecord:
    """The record of the current spec, with what its pods have reported."""
    stored = wanted(resource, observed, defaults, filled=filled)
    before, pods = stored.record, observed.pods_of(stored.record.revision)
    stored = judged(stored, pods, fallback_of(observed.records.values()))
    newly_admitted = (before.state, stored.record.state) == (State.UNDECIDED, State.ADMITTED)
    # Only the files tell of a stored config's sequences, and by then Triton has its flags. So a variant with
    # other flags takes its place. A pod that serves already, as when its record was lost, is left alone.
    if (
        newly_admitted
        and stored.record.is_sequential
        and not before.pool
        and ages_connections(before.template)
        and not any(pod.ready for pod in pods)
    ):
        revision = variant_of(before, "sequential")
        variant = undecided(
            resource, revision, before.requested + 1, stored.samples, defaults, sequential=True
        )
        return Files(before.digest, before.source).required_of(variant)
    return stored


def _with_progress(stored: StoredRecord, observed: Observed) -> StoredRecord:
    record = stored.record
    ready = sum(pod.ready for pod in observed.pods_of(record.revision))
    if record.state is not State.ADMITTED or not ready:
        return stored
    others = (
        each.record.served for each in observed.records.values() if each.record.revision != record.revision
    )
    served = max(record.served, max(others, default=0) + 1)
    alone = all(pod.revision == record.revision for pod in observed.pods)
    return stored.changed(
        served=served, rolled_out=record.rolled_out or (alone and ready >= observed.request.replicas)
    )


def _kept(
    records: Mapping[str, StoredRecord], observed: Observed, attempted: Record | None
) -> dict[str, StoredRecord]:
    fallback = fallback_of(records.values())
    needed = {pod.revision for pod in observed.pods} | {
        record.revision for record in (fallback, attempted) if record
    }
    records = without_credentials(records, needed)
    newest = newest_first(records)
    kept = {*newest[:1], *(needed & records.keys())}
    kept |= set([revision for revision in newest if revision not in kept][: max(RECORDS_KEPT - len(kept), 0)])
    return {revision: records[revision] for revision in newest if revision in kept}
