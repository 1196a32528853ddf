"""The record of the current spec: which revision it means, and if that is new, under way or returning.

A new revision reuses the admitted files, unless `model` or `contract` has changed. A `model.digest` that
names the files of a kept revision of the same spec makes no new revision: it chooses that one.

The CRD of format 1 *filled* `version: 1` into every resource that left the field out, and the operator then
served the latest folder. A 1 that was asked for looks the same in the resource, so the records remember which
it is until the field changes.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from modelpact.agentapi.packages import PackageLock
from modelpact.agentapi.record import Record, SourceDigest, SourceVersion, State
from modelpact.api.deployment import Model, ModelDeployment, Spec
from modelpact.api.schema import fingerprint
from modelpact.contract.findings import admits
from modelpact.render import record as records
from modelpact.render.defaults import Defaults
from modelpact.render.pod import ages_connections
from modelpact.render.record import REVISION_LENGTH, StoredRecord, new_record, spec_hash
from modelpact.revisions.candidates import withdrawn_for_new_verdict
from modelpact.revisions.comparison import is_refusal_outdated, with_comparison, without_outdated_results
from modelpact.revisions.location import Location
from modelpact.revisions.state import History, Observed
from modelpact.revisions.triton.succession import is_on_abandoned_image
from modelpact.revisions.verdicts import apply_reports, without_comparison


def record_current_spec(observed: Observed, defaults: Defaults, now: datetime) -> tuple[History, str | None]:
    """Add the current spec's record, with what its replicas report. Return the history and its revision."""
    history, resource = observed.history, observed.request.resource
    if resource is None:
        return history, None
    filled = is_version_filled(resource, history, observed.previous.serving_revision)
    resource = without_filled_version(resource, filled=filled)
    before = with_comparison(_record_for(resource, observed, defaults, filled=filled), observed, now)
    replicas = without_outdated_results(before.record, observed.replicas_of(before.record.revision))
    stored = apply_reports(before, list(replicas), history.stable)
    if _needs_lasting_connections(before.record, stored.record, observed):
        record = before.record
        revision = _derived_revision(record.revision, "sequential")
        variant = new_record(
            resource, revision, record.requested + 1, stored.samples, defaults, sequential=True
        )
        stored = with_comparison(Files.of(record).pin_on(variant), observed, now)
    revision = stored.record.revision
    return with_version_noted(history.with_record(stored), revision, filled=filled), revision


def _record_for(
    resource: ModelDeployment, observed: Observed, defaults: Defaults, *, filled: bool
) -> StoredRecord:
    """`filled` says that the stored resource has a `version: 1` which may not have been asked for."""
    history, samples = observed.history, observed.request.samples
    choice, clock = choose_revision(resource, history), max((old.requested for old in history), default=0)
    if choice.revision not in history:
        return choice.files.pin_on(new_record(resource, choice.revision, clock + 1, samples, defaults))
    stored, revision = history.stored[choice.revision], choice.revision
    record = stored.record
    returning = record.requested < clock
    if record.is_superseded and record.source_digest and not (returning or resource.spec.model.digest):
        revision = _derived_revision(record.revision, record.source_digest.digest)
        return new_record(resource, revision, clock + 1, samples, defaults)
    if record.state is not State.ADMITTED and record.has_filled_version and not filled:
        # Its pods chose the version folder by another rule.
        revision, returning = _derived_revision(record.revision, "unambiguous"), True

    # Going back to what was admitted is spared some checks. A candidate that never took over is not.
    is_untried = record.state is State.ADMITTED and not record.served
    admitted_with = record.admitted_with if is_untried else record.last_admitted_digest
    served = record.served if choice.files.digest == record.digest else 0
    retry = choice.files.pin_on(
        new_record(resource, revision, clock + returning, samples, defaults, sequential=record.is_sequential)
    ).changed(
        admitted_with=admitted_with,
        served=served,
        spec_hash=record.spec_hash,
        upgraded_from=record.upgraded_from,
    )
    is_same_attempt = (record.revision, record.attempt) == (revision, retry.record.attempt)
    if record.state is State.UNDECIDED and is_same_attempt:
        progress = {} if returning else {"replacement": record.replacement, "mesh": record.mesh}
        return retry.changed(size=record.size, **progress)
    if record.state is State.REFUSED and is_same_attempt:
        return retry if returning and is_refusal_outdated(record, observed) else _updated(stored, retry)
    if record.state is not State.ADMITTED:
        return retry

    restorable = Location.of(record.spec).capabilities.restores_revisions
    is_outdated = is_untried and returning and _was_compared_with_another(record, history.stable)
    # One that an upgrade has left behind comes back on the default image, and needs a verdict there.
    is_left_behind = (
        returning and not resource.spec.triton_image and is_on_abandoned_image(record, history, defaults)
    )
    keeps_verdict = not (choice.rereads or is_outdated or is_left_behind) and _has_current_verdict(
        stored, retry
    )
    can_return = keeps_verdict if restorable else bool(observed.replicas_of(revision))
    if not (can_return or _is_serving(record, observed)):
        return withdrawn_for_new_verdict(stored, observed) or retry
    current = _updated(stored, retry)
    return _returned(current, rereads=choice.rereads, keeps_verdict=keeps_verdict) if returning else current


def _derived_revision(revision: str, difference: str | None) -> str:
    """Name a revision of the same spec, whose replicas must be told from this one's."""
    return fingerprint(revision, difference, length=REVISION_LENGTH)


def _updated(stored: StoredRecord, fresh: StoredRecord) -> StoredRecord:
    """Take from the spec only what needs no new pod. The template stays as it was verified."""
    old, new = stored.record, fresh.record
    is_same_attempt = (old.attempt, old.requested) == (new.attempt, new.requested)
    return StoredRecord(old, fresh.samples).changed(
        spec=records.with_live_settings(old.spec, new.spec),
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


def _was_compared_with_another(record: Record, stable: Record | None) -> bool:
    return bool(record.result and stable and record.result.compared_with not in (None, stable.revision))


def _is_serving(record: Record, observed: Observed) -> bool:
    """Whether refusing it would leave clients with nothing."""
    stable = observed.history.stable
    answering = {replica.revision for replica in observed.answering}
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


@dataclass(frozen=True)
class Files:
    """The files to fetch. With no digest, whatever the address holds when the revision is first fetched."""

    digest: str | None = None
    source: SourceVersion | None = None
    # The packages that they were admitted with.
    packages: list[PackageLock] | None = None

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.digest, record.source, record.packages)

    def pin_on(self, stored: StoredRecord) -> StoredRecord:
        return stored.changed(digest=self.digest, source=self.source, packages=self.packages)


@dataclass(frozen=True)
class RevisionChoice:
    """The revision that the current spec means, and the files that it must have if it is verified anew."""

    revision: str
    files: Files
    # verify-at asks for the address to be read again.
    rereads: bool


def choose_revision(resource: ModelDeployment, history: History) -> RevisionChoice:
    """Find the current spec's revision. One spec has several if the bytes at its address have changed."""
    spec, hashed, newest = resource.spec, spec_hash(resource.spec), history.newest
    if newest is None:
        return RevisionChoice(hashed, Files(), rereads=False)
    rereads = newest.verify_at != records.verify_at(resource.metadata)
    if named := _named_by_digest(spec, history):
        return RevisionChoice(named.revision, Files.of(named), rereads)
    if newest.spec_hash == hashed:
        return RevisionChoice(newest.revision, Files() if rereads else Files.of(newest), rereads)

    rereads = rereads or (_has_same_model(newest, spec) and _awaits_new_files(newest))
    alike = [record for record in history if record.spec_hash == hashed]
    under_way = None if newest.state is State.REFUSED else newest
    earlier = [] if rereads else [under_way, history.stable, *alike[:1]]
    pinned = (record for record in earlier if record and record.digest and _has_same_model(record, spec))
    files = next(map(Files.of, pinned), _files_with_digest(spec.model, history))
    unused = _derived_revision(hashed, files.digest) if alike else hashed
    revision = next((record.revision for record in alike if _may_have(record, files)), unused)
    return RevisionChoice(revision, files, rereads)


def _named_by_digest(spec: Spec, history: History) -> Record | None:
    """Find the revision that has the spec's pinned files, and that was asked for without the pin."""
    if (digest := spec.model.digest) is None:
        return None
    # A revision that was made with the pin comes first, unless it was given up before it was admitted.
    hashed, newest = spec_hash(spec), history.newest
    for record in history:
        if record.spec_hash == hashed and (record is newest or record.state is State.ADMITTED):
            return None
    unpinned = spec_hash(spec.replace(model=spec.model.replace(digest=None)))
    return next(
        (record for record in history if (record.spec_hash, record.digest) == (unpinned, digest)), None
    )


def _files_with_digest(model: Model, history: History) -> Files:
    """Return the stored versions of the pinned files, if any revision had them from the same address."""
    sources = (record for record in history if record.source and record.spec.model.uri == model.uri)
    found = next((record for record in sources if model.digest and record.digest == model.digest), None)
    if found is None:
        return Files()
    has_same_needs = found.spec.model.replace(digest=model.digest) == model
    return Files.of(found) if has_same_needs else Files(found.digest, found.source)


def _has_same_model(record: Record, spec: Spec) -> bool:
    """Compare `model` and `contract`. Other keys open the same files, and a version of 1 may be filled in."""
    model = record.spec.model.replace(secret_ref=spec.model.secret_ref)
    if record.format == 1 and model.version == 1:
        model = model.replace(version=None)
    return model == spec.model and record.spec.contract == spec.contract


def _awaits_new_files(record: Record) -> bool:
    unpinned = record.state is State.UNDECIDED and record.digest is None
    return unpinned or record.needs_source_check or record.is_superseded


def _may_have(record: Record, files: Files) -> bool:
    digest = record.digest or (record.result and record.result.digest)
    return None in (digest, files.digest) or digest == files.digest


def is_version_filled(resource: ModelDeployment, history: History, serving: str | None = None) -> bool:
    """Whether its version was filled in. If the records are lost, the status's `serving` revision tells."""
    if resource.spec.model.version != 1:
        return False
    if history.newest is None:
        return serving == spec_hash(without_filled_version(resource, filled=True).spec)
    return any(record.has_filled_version for record in (history.newest, history.stable) if record)


def without_filled_version(resource: ModelDeployment, *, filled: bool) -> ModelDeployment:
    """Return the resource without a filled-in version, so that its revision keeps its hash."""
    spec = resource.spec
    return resource.replace(spec=spec.replace(model=spec.model.replace(version=None))) if filled else resource


def record_of(resource: ModelDeployment | None, history: History) -> Record | None:
    """Find the latest record of the resource's spec, without making one."""
    if resource is None:
        return None
    spec = without_filled_version(resource, filled=is_version_filled(resource, history)).spec
    hashed = spec_hash(spec)
    return next((record for record in history if record.spec_hash == hashed), _named_by_digest(spec, history))


def with_version_noted(history: History, attempted: str, *, filled: bool) -> History:
    """Note a filled-in version on the attempted revision. Once the field has changed, forget it on all."""
    for record in history:
        if record.has_filled_version != filled and (record.revision == attempted or not filled):
            history = history.changed(record.revision, version_filled=filled)
    return history
