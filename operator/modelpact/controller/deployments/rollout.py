"""Which revision is wanted, which one runs, and what their records must say. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelpact.api.deployment import ModelDeployment
from modelpact.api.record import Record, State
from modelpact.controller.deployments.history import (
    RECORDS_KEPT,
    fallback_of,
    last_request,
    latest_of,
    newest_first,
)
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.verdicts import judged, without_comparison
from modelpact.render.defaults import Defaults
from modelpact.render.record import Stored, shape_of, successor_of, undecided


@dataclass(frozen=True)
class Rollout:
    # By revision: all that are to be kept.
    records: Mapping[str, Stored]
    # The revision of the current spec. None if the spec cannot be acted on.
    attempted: Record | None
    # The revision that the Deployment is to run. None if there is nothing fit to run.
    deployed: Record | None


def decide(observed: Observed, defaults: Defaults) -> Rollout:
    records, resource = dict(observed.records), observed.request.resource
    attempted = None
    if resource:
        stored = _wanted(resource, observed, defaults)
        stored = judged(stored, observed.pods_of(stored.record.revision), fallback_of(records.values()))
        records[stored.record.revision] = stored
        attempted = stored.record
    deployed = (
        attempted if attempted and attempted.state is not State.REFUSED else fallback_of(records.values())
    )
    if deployed:
        stored = records[deployed.revision] = _with_progress(records[deployed.revision], observed)
        deployed = stored.record
    attempted = attempted and records[attempted.revision].record
    return Rollout(_kept(records, observed), attempted, deployed)


def as_it_stands(observed: Observed) -> Rollout:
    """For a suspended resource, on which nothing is decided."""
    resource = observed.request.resource
    stored = resource and latest_of(observed.records.values(), shape_of(resource.spec))
    return Rollout(observed.records, stored.record if stored else None, None)


def _wanted(resource: ModelDeployment, observed: Observed, defaults: Defaults) -> Stored:
    """The record of the current spec: a new one, or an earlier one brought up to date."""
    shape = shape_of(resource.spec)
    clock = last_request(observed.records.values())
    stored = latest_of(observed.records.values(), shape)

    def fresh(revision: str, requested: int) -> Stored:
        return undecided(resource, revision, requested, observed.request.samples, defaults)

    if stored is None:
        return fresh(shape, clock + 1)
    record = stored.record
    if record.is_superseded:
        return fresh(successor_of(record), clock + 1)
    returning = record.requested < clock
    again = fresh(record.revision, clock + returning)
    if record.state is State.UNDECIDED and record.attempt == again.record.attempt:
        return again.changed(size=record.size)
    if record.state is State.UNDECIDED or (
        record.state is State.REFUSED and record.attempt != again.record.attempt
    ):
        return again
    # The template stays as it was judged, images and all. Only what needs no new pod is taken from the spec.
    current = Stored(record, again.samples).changed(
        spec=record.spec.replace(verification=resource.spec.verification, pool=resource.spec.pool),
        attempt=again.record.attempt,
        verify_at=again.record.verify_at,
        requested=again.record.requested,
    )
    if returning and record.state is State.ADMITTED and record.examination:
        return current.changed(rolled_out=False, examination=without_comparison(record.examination))
    return current


def _with_progress(stored: Stored, observed: Observed) -> Stored:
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


def _kept(records: Mapping[str, Stored], observed: Observed) -> dict[str, Stored]:
    fallback = fallback_of(records.values())
    needed = {pod.revision for pod in observed.pods} | ({fallback.revision} if fallback else set())
    newest = newest_first(records)
    kept = {*newest[:1], *(needed & records.keys())}
    kept |= set([revision for revision in newest if revision not in kept][: max(RECORDS_KEPT - len(kept), 0)])
    return {revision: records[revision] for revision in newest if revision in kept}
