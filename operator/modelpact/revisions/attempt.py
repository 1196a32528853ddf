"""The record of the current spec: a new one, one under way, or one that returns."""

from modelpact.agentapi.record import Record, SourceDigest, State
from modelpact.api.deployment import ModelDeployment
from modelpact.api.schema import fingerprint
from modelpact.contract.findings import admits
from modelpact.render.defaults import Defaults
from modelpact.render.pod import ages_connections
from modelpact.render.record import REVISION_LENGTH, StoredRecord, new_record, with_live_settings
from modelpact.revisions.files import Files, choose_revision
from modelpact.revisions.filled_version import as_meant, is_filled, with_version_noted
from modelpact.revisions.history import History
from modelpact.revisions.location import Location
from modelpact.revisions.state import Observed
from modelpact.revisions.verdicts import apply_reports, without_comparison


def with_attempt(observed: Observed, defaults: Defaults) -> tuple[History, str | None]:
    """Add the current spec's record, with what its replicas report. Return the history and its revision."""
    history, resource = observed.history, observed.request.resource
    if resource is None:
        return history, None
    filled = is_filled(resource, history, observed.previous.serving_revision)
    resource = as_meant(resource, filled=filled)
    before = _record_for(resource, observed, defaults, filled=filled)
    stored = apply_reports(before, observed.replicas_of(before.record.revision), history.stable)
    if _needs_lasting_connections(before.record, stored.record, observed):
        record = before.record
        revision = _derived_revision(record, "sequential")
        variant = new_record(
            resource, revision, record.requested + 1, stored.samples, defaults, sequential=True
        )
        stored = Files.of(record).required_of(variant)
    revision = stored.record.revision
    return with_version_noted(history.with_record(stored), revision, filled=filled), revision


def _record_for(
    resource: ModelDeployment, observed: Observed, defaults: Defaults, *, filled: bool
) -> StoredRecord:
    """`filled` says that the stored resource has a `version: 1` which may not have been asked for."""
    history, samples = observed.history, observed.request.samples
    choice, clock = choose_revision(resource, history), max((old.requested for old in history), default=0)
    if choice.revision not in history:
        return choice.files.required_of(new_record(resource, choice.revision, clock + 1, samples, defaults))
    stored, revision = history.stored[choice.revision], choice.revision
    record = stored.record
    returning = record.requested < clock
    if record.is_superseded and record.source_digest and not returning:
        revision = _derived_revision(record, record.source_digest.digest)
        return new_record(resource, revision, clock + 1, samples, defaults)
    if record.state is not State.ADMITTED and record.has_filled_version and not filled:
        # Its pods chose the version folder by another rule.
        revision, returning = _derived_revision(record, "unambiguous"), True

    retry = choice.files.required_of(
        new_record(resource, revision, clock + returning, samples, defaults, sequential=record.is_sequential)
    ).changed(admitted_with=record.last_admitted_digest)
    is_same_attempt = (record.revision, record.attempt) == (revision, retry.record.attempt)
    if record.state is State.UNDECIDED and is_same_attempt:
        progress = {} if returning else {"replacement": record.replacement, "mesh": record.mesh}
        return retry.changed(size=record.size, **progress)
    if record.state is State.REFUSED and is_same_attempt:
        return _updated(stored, retry)
    if record.state is not State.ADMITTED:
        return retry

    restorable = Location.of(record.spec).capabilities.restores_revisions
    keeps_verdict = not choice.rereads and _has_current_verdict(stored, retry)
    can_return = keeps_verdict if restorable else bool(observed.replicas_of(revision))
    if not (can_return or _is_serving(record, observed)):
        return retry
    current = _updated(stored, retry)
    return _returned(current, rereads=choice.rereads, keeps_verdict=keeps_verdict) if returning else current


def _derived_revision(record: Record, difference: str | None) -> str:
    """Name a revision of the same spec, whose replicas must be told from this one's."""
    return fingerprint(record.revision, difference, length=REVISION_LENGTH)


def _updated(stored: StoredRecord, fresh: StoredRecord) -> StoredRecord:
    """Take from the spec only what needs no new pod. The template stays as it was verified."""
    old, new = stored.record, fresh.record
    is_same_attempt = (old.attempt, old.requested) == (new.attempt, new.requested)
    return StoredRecord(old, fresh.samples).changed(
        spec=with_live_settings(old.spec, new.spec),
        attempt=new.attempt,
        verify_at=new.verify_at,
        requested=new.requested,
        replacement=old.replacement if is_same_attempt else None,
    )


def _returned(stored: StoredRecord, *, rereads: bool, keeps_verdict: bool) -> StoredRecord:
    """Prepare an admitted revision to serve again. A verify-at that another has answered is not repeated."""
    record = stored.record
    result = record.result and without_comparison(record.result)
    if result and keeps_verdict:
        result = result.replace(attempt=record.attempt)
    source_digest = None if rereads else SourceDigest(verify_at=record.verify_at, digest=record.digest)
    return stored.changed(rolled_out=False, result=result, source_digest=source_digest)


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
    stable = observed.history.stable
    answering = {replica.revision for replica in observed.replicas if replica.ready}
    return (stable is not None and stable.revision == record.revision) or answering == {record.revision}


def _needs_lasting_connections(before: Record, after: Record, observed: Observed) -> bool:
    """Whether a verdict has just shown sequences, on pods that would close a sequence's connection.

    Only the files tell of a stored config's sequences, and by then Triton has its flags. So a variant with
    other flags takes the revision's place. One that serves already, as when its record was lost, stays.
    """
    return (
        (before.state, after.state) == (State.UNDECIDED, State.ADMITTED)
        and after.is_sequential
        and Location.of(before.spec).capabilities.lasting_connections
        and ages_connections(before.template)
        and not observed.ready_count(before.revision)
    )
