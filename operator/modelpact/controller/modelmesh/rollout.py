"""Which revision is wanted, which one the served name points at, and what their records say. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from modelpact.agentapi.record import MAX_LOAD_ERRORS, ModelMeshState, Record, SourceDigest, State
from modelpact.api.deployment import ModelDeployment
from modelpact.api.mesh import ModelMesh
from modelpact.controller.deployments.files import Files, choose
from modelpact.controller.deployments.filled_version import as_meant, is_filled, record_of, with_version_noted
from modelpact.controller.deployments.history import (
    RECORDS_KEPT,
    fallback_of,
    last_request,
    newest_first,
    without_credentials,
)
from modelpact.render.defaults import Defaults
from modelpact.render.mesh.objects import mesh_of
from modelpact.render.mesh.record import untried
from modelpact.render.record import StoredRecord, successor_of


@dataclass(frozen=True)
class Rollout:
    # By revision.
    records: Mapping[str, StoredRecord]
    # The revision of the current spec. None if the spec cannot be acted on.
    wanted: str | None = None

    @property
    def attempted(self) -> Record | None:
        return self.records[self.wanted].record if self.wanted else None

    @property
    def candidate(self) -> Record | None:
        """The attempted revision, while it awaits its verdict."""
        return self.attempted if self.attempted and self.attempted.state is State.UNDECIDED else None

    @property
    def deployed(self) -> Record | None:
        """What the served name points at."""
        return fallback_of(self.records.values())

    @property
    def serving(self) -> Record | None:
        """What was last seen to answer under it."""
        confirmed = (each.record for each in self.records.values() if each.record.mesh_state.confirmed)
        return max(confirmed, key=lambda record: record.mesh_state.confirmed, default=None)

    @property
    def live(self) -> list[Record]:
        """Those whose files and runtime ModelMesh may need."""
        needed = (self.serving, self.deployed, self.candidate)
        return list({each.revision: each for each in needed if each}.values())

    @property
    def littering(self) -> list[Record]:
        """Those that may have left a stage behind."""
        live = {each.revision for each in self.live}
        records = (each.record for each in self.records.values() if each.record.revision not in live)
        unswept = (each for each in records if mesh_of(each).staging and not each.mesh_state.swept)
        return sorted(unswept, key=lambda record: record.requested, reverse=True)

    def holding(self, stored: StoredRecord) -> "Rollout":
        return replace(self, records={**self.records, stored.record.revision: stored})

    def noting(self, record: Record, **changes: object) -> "Rollout":
        stored = self.records[record.revision]
        return self.holding(stored.changed(mesh=stored.record.mesh_state.replace(**changes)))

    def deploying(self, record: Record, since: str) -> "Rollout":
        clock = max(each.record.served for each in self.records.values())
        return self.holding(self.records[record.revision].changed(served=clock + 1)).noting(
            record, since=since
        )

    def pruned(self) -> "Rollout":
        needed = {self.wanted, *(each.revision for each in (*self.live, *self.littering[:RECORDS_KEPT]))}
        newest = newest_first(without_credentials(self.records, needed))
        kept = needed | set(newest[:RECORDS_KEPT])
        return replace(self, records={each: self.records[each] for each in newest if each in kept})


def is_confirmed(record: Record) -> bool:
    return 0 < record.served == record.mesh_state.confirmed


def as_it_stands(records: Mapping[str, StoredRecord], resource: ModelDeployment | None) -> Rollout:
    record = record_of(resource, records)
    return Rollout(records, record.revision if record else None)


def asking_for(
    rollout: Rollout,
    resource: ModelDeployment,
    samples: Mapping[str, bytes],
    defaults: Defaults,
    now: str,
    serving: str | None,
) -> Rollout:
    """With a record for the current spec. `serving` is the revision that the resource's status names."""
    filled = is_filled(resource, rollout.records, serving)
    rollout = _with_wanted(rollout, as_meant(resource, filled=filled), samples, defaults, now, filled=filled)
    assert rollout.wanted, "every spec has a revision"
    return replace(rollout, records=with_version_noted(rollout.records, rollout.wanted, filled=filled))


def _with_wanted(
    rollout: Rollout,
    resource: ModelDeployment,
    samples: Mapping[str, bytes],
    defaults: Defaults,
    now: str,
    *,
    filled: bool,
) -> Rollout:
    choice, clock = choose(resource, rollout.records.values()), last_request(rollout.records.values())
    rollout = replace(rollout, wanted=choice.revision)

    def trying(revision: str, files: Files, before: ModelMeshState | None = None) -> Rollout:
        stored = files.required_of(untried(resource, revision, clock + 1, samples, defaults))
        return replace(rollout.holding(stored.changed(mesh=before or ModelMeshState())), wanted=revision)

    if choice.stored is None:
        return trying(choice.revision, choice.files)
    record = choice.stored.record
    returning = record.requested < clock
    if record.is_superseded and not returning:
        return trying(successor_of(record), Files())
    again = untried(resource, record.revision, clock, samples, defaults).record
    if record.state is State.ADMITTED and record not in (rollout.serving, rollout.deployed):
        # Its stage is gone, or without a stage its source may have changed.
        return trying(record.revision, choice.files, ModelMeshState(admitted_with=record.digest or ""))
    interrupted = record.state is State.UNDECIDED and returning
    outdated = record.attempt != again.attempt or (record.has_filled_version and not filled)
    if record.state is not State.ADMITTED and (outdated or interrupted):
        return trying(
            record.revision, choice.files, ModelMeshState(admitted_with=record.mesh_state.admitted_with)
        )
    if record.state is State.ADMITTED and returning and not choice.rereads:
        record = record.replace(source_digest=SourceDigest(verify_at=again.verify_at, digest=record.digest))
    mesh = _with_loose_settings(mesh_of(record), mesh_of(again))
    rollout = rollout.holding(
        StoredRecord(record, samples).changed(
            spec=record.spec.replace(verification=resource.spec.verification, model_mesh=mesh),
            attempt=again.attempt,
            verify_at=again.verify_at,
            requested=clock + returning,
        )
    )
    going_back = record.state is State.ADMITTED and record.served < max(each.served for each in rollout.live)
    return rollout.deploying(record, now) if going_back else rollout


def can_amend(record: Record, error: str) -> bool:
    errors = record.mesh_state.load_errors
    return bool(record.mesh_state.staged) and error not in errors and len(errors) < MAX_LOAD_ERRORS


def _with_loose_settings(judged: ModelMesh, current: ModelMesh) -> ModelMesh:
    """The image stays as it was judged. What makes no revision is taken from the spec."""
    runtime = judged.runtime and current.runtime and judged.runtime.replace(replicas=current.runtime.replicas)
    return judged.replace(adopt=current.adopt, tls=current.tls, runtime=runtime)
