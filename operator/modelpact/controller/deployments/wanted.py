"""The record of the current spec: a new one, or an earlier one brought up to date. No I/O."""

from modelpact.agentapi.record import Record, SourceDigest, State
from modelpact.api.deployment import ModelDeployment
from modelpact.api.schema import fingerprint
from modelpact.contract.findings import admits
from modelpact.controller.deployments.files import choose
from modelpact.controller.deployments.history import fallback_of, last_request
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.verdicts import without_comparison
from modelpact.render.defaults import Defaults
from modelpact.render.record import REVISION_LENGTH, StoredRecord, successor_of, undecided


def wanted(
    resource: ModelDeployment, observed: Observed, defaults: Defaults, *, filled: bool
) -> StoredRecord:
    """`filled` says that the stored resource has a `version: 1` which may not have been asked for."""
    records, samples = observed.records.values(), observed.request.samples
    choice, clock = choose(resource, records), last_request(records)
    if choice.stored is None:
        return choice.files.required_of(undecided(resource, choice.revision, clock + 1, samples, defaults))
    record = choice.stored.record
    returning = record.requested < clock
    if record.is_superseded and not returning:
        return undecided(resource, successor_of(record), clock + 1, samples, defaults)
    revision = record.revision
    if record.state is not State.ADMITTED and record.has_filled_version and not filled:
        revision, returning = variant_of(record, "unambiguous"), True  # Its pods chose by another rule.

    again = choice.files.required_of(
        undecided(resource, revision, clock + returning, samples, defaults, sequential=record.is_sequential)
    ).changed(admitted_with=record.digest if record.state is State.ADMITTED else record.admitted_with)
    unchanged = (record.revision, record.attempt) == (revision, again.record.attempt)
    if record.state is State.UNDECIDED and unchanged:
        return again.changed(size=record.size, replacement=None if returning else record.replacement)
    if record.state is State.REFUSED and unchanged:
        return _updated(choice.stored, again)
    if record.state is not State.ADMITTED:
        return again

    keeps_verdict = not choice.rereads and _has_current_verdict(choice.stored, again)
    if not (keeps_verdict or _is_serving(record, observed)):
        return again
    current = _updated(choice.stored, again)
    return _returned(current, rereads=choice.rereads, keeps_verdict=keeps_verdict) if returning else current


def variant_of(record: Record, why: str) -> str:
    """The name of a revision of the same spec and files, whose pods must be told from this one's."""
    return fingerprint(record.revision, why, length=REVISION_LENGTH)


def _updated(stored: StoredRecord, fresh: StoredRecord) -> StoredRecord:
    """Take from the spec only what needs no new pod. The template stays as it was judged, images and all."""
    record, now = stored.record, fresh.record
    same_try = (record.attempt, record.requested) == (now.attempt, now.requested)
    return StoredRecord(record, fresh.samples).changed(
        spec=record.spec.replace(verification=now.spec.verification, pool=now.spec.pool),
        attempt=now.attempt,
        verify_at=now.verify_at,
        requested=now.requested,
        replacement=record.replacement if same_try else None,
    )


def _returned(stored: StoredRecord, *, rereads: bool, keeps_verdict: bool) -> StoredRecord:
    """Ready an admitted revision to serve again. A verify-at that another has answered is not repeated."""
    record = stored.record
    examination = record.result and without_comparison(record.result)
    if examination and keeps_verdict:
        examination = examination.replace(attempt=record.attempt)
    reading = None if rereads else SourceDigest(verify_at=record.verify_at, digest=record.digest)
    return stored.changed(rolled_out=False, result=examination, source_digest=reading)


def _has_current_verdict(stored: StoredRecord, fresh: StoredRecord) -> bool:
    """Whether it passed under today's `verification`, and was not only kept because it was serving."""
    record, verification = stored.record, fresh.record.spec.verification
    return (
        record.result is not None
        and not record.needs_verification
        and (record.spec.verification, stored.samples) == (verification, fresh.samples)
        and admits(without_comparison(record.result).report, verification)
    )


def _is_serving(record: Record, observed: Observed) -> bool:
    """Whether refusing it would leave clients with nothing."""
    fallback = fallback_of(observed.records.values())
    answering = {pod.revision for pod in observed.pods if pod.ready}
    return (fallback is not None and fallback.revision == record.revision) or answering == {record.revision}
