"""Which files a revision must have: while `model` and `contract` stay, so do the admitted bytes."""

from dataclasses import dataclass
from typing import Self

from modelpact.agentapi.record import Record, SourceVersion, State
from modelpact.api.deployment import ModelDeployment, Spec
from modelpact.api.schema import fingerprint
from modelpact.render.record import REVISION_LENGTH, StoredRecord, spec_hash, verify_at
from modelpact.revisions.history import History


@dataclass(frozen=True)
class Files:
    """The files to fetch. With no digest, whatever the address holds when the revision is first fetched."""

    digest: str | None = None
    source: SourceVersion | None = None

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.digest, record.source)

    def required_of(self, stored: StoredRecord) -> StoredRecord:
        return stored.changed(digest=self.digest, source=self.source)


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
    rereads = newest.verify_at != verify_at(resource.metadata)
    if newest.spec_hash == hashed:
        return RevisionChoice(newest.revision, Files() if rereads else Files.of(newest), rereads)

    rereads = rereads or (_has_same_model(newest, spec) and _awaits_new_files(newest))
    alike = [record for record in history if record.spec_hash == hashed]
    under_way = None if newest.state is State.REFUSED else newest
    earlier = [] if rereads else [under_way, history.stable, *alike[:1]]
    pinned = (record for record in earlier if record and record.digest and _has_same_model(record, spec))
    files = next(map(Files.of, pinned), Files())
    unused = fingerprint(hashed, files.digest, length=REVISION_LENGTH) if alike else hashed
    revision = next((record.revision for record in alike if _may_have(record, files)), unused)
    return RevisionChoice(revision, files, rereads)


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
