"""Which files a revision must have: while `model` and `contract` stay, so do the admitted bytes. No I/O."""

from collections.abc import Collection
from dataclasses import dataclass

from modelpact.agentapi.record import Record, State
from modelpact.agentapi.source import SourceVersion
from modelpact.api.deployment import ModelDeployment, Spec
from modelpact.api.schema import fingerprint
from modelpact.controller.deployments.history import fallback_of, newest_of
from modelpact.render.record import REVISION_LENGTH, StoredRecord, spec_hash, verify_at


@dataclass(frozen=True)
class Files:
    """With no digest, whatever the address holds when the revision is first fetched."""

    digest: str | None = None
    source: SourceVersion | None = None

    def required_of(self, stored: StoredRecord) -> StoredRecord:
        return stored.changed(digest=self.digest, source=self.source)


@dataclass(frozen=True)
class Choice:
    """The revision that the current spec means, and the files that it must have if it is verified anew."""

    revision: str
    # None for a revision that has no record yet.
    stored: StoredRecord | None
    files: Files
    # verify-at asks for the address to be read again.
    rereads: bool


def choose(resource: ModelDeployment, records: Collection[StoredRecord]) -> Choice:
    """Find the current spec's revision. One spec has several if the bytes at its address have changed."""
    shape, newest = spec_hash(resource.spec), newest_of(records)
    if newest is None:
        return Choice(shape, None, Files(), rereads=False)
    rereads = newest.record.verify_at != verify_at(resource.metadata)
    if newest.record.spec_hash == shape:
        files = Files() if rereads else _files_of(newest.record)
        return Choice(newest.record.revision, newest, files, rereads)

    rereads = rereads or (_has_same_model(newest.record, resource.spec) and _awaits_new_files(newest.record))
    alike = [stored for stored in records if stored.record.spec_hash == shape]
    latest = newest_of(alike)
    under_way = None if newest.record.state is State.REFUSED else newest.record
    donors = [] if rereads else [under_way, fallback_of(records), latest.record if latest else None]
    kept = (record for record in donors if record and _has_same_model(record, resource.spec))
    files = next((_files_of(record) for record in kept if record.digest), Files())
    if stored := newest_of(stored for stored in alike if _may_have(stored.record, files)):
        return Choice(stored.record.revision, stored, files, rereads)
    revision = fingerprint(shape, files.digest, length=REVISION_LENGTH) if alike else shape
    return Choice(revision, None, files, rereads)


def _files_of(record: Record) -> Files:
    return Files(record.digest, record.source)


def _has_same_model(record: Record, spec: Spec) -> bool:
    """Other keys open the same files, and a version of 1 may only have been filled in."""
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
