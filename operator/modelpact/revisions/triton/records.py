"""Making the record of a trial from the serving revision's. No I/O."""

from dataclasses import dataclass

from modelpact.agentapi.record import Record, VersionRule
from modelpact.agentapi.trial import TritonTrial
from modelpact.api.deployment import ModelDeployment
from modelpact.api.schema import fingerprint
from modelpact.render.defaults import Defaults
from modelpact.render.pod import ages_connections, pod_template
from modelpact.render.record import REVISION_LENGTH, StoredRecord


@dataclass(frozen=True)
class TrialRecords:
    """Makes the trials of one serving revision. Their pods are as those of any new revision."""

    serving: StoredRecord
    defaults: Defaults
    # None if it cannot be read.
    resource: ModelDeployment | None

    def new(self, trial: TritonTrial) -> StoredRecord:
        """Make an undecided revision with the serving one's spec, checks and files."""
        old = self.serving.record
        assert old.spec.triton, "only a revision with pods of its own has a trial"
        image = old.triton_image if trial.is_control else self.defaults.triton_image
        # Format 1 stored the version that its CRD filled in. Later records leave it out.
        model = old.spec.model
        model = model.replace(version=None) if old.format == 1 and model.version == 1 else model
        record = Record(
            name=old.name,
            revision=fingerprint(old.revision, image, length=REVISION_LENGTH),
            spec_hash=old.spec_hash,
            spec=old.spec.replace(model=model, triton=old.spec.triton.replace(image=image)),
            template={},
            # It gets its place among the records when it takes over.
            requested=0,
            attempt=old.attempt,
            verify_at=old.verify_at,
            digest=old.digest,
            source=old.source,
            packages=old.packages,
            package_index=old.package_index,
            sequential=old.is_sequential or None,
            version_filled=old.has_filled_version or None,
            keeps_format_1_rule=old.version_rule is VersionRule.FORMAT_1 or None,
            self_heal=old.self_heal,
            trial=trial,
        )
        return self.with_template(StoredRecord(record, self.serving.samples))

    def with_template(self, stored: StoredRecord) -> StoredRecord:
        """Render its pod. Its result may change that, since only the files may tell of sequences."""
        record = stored.record
        if self.resource:
            is_routed = self.resource.spec.routes.grpc is not None
        else:
            is_routed = not ages_connections(self.serving.record.template)
        lasting = record.is_sequential or is_routed
        template = pod_template(
            record.name, record.revision, record.spec, self.defaults, lasting_connections=lasting
        )
        return stored.changed(template=template)

    def is_current(self, record: Record) -> bool:
        """Whether a trial that began now would be the same: the same files, checks, image and pod."""
        assert record.trial
        fresh = self.with_template(self.new(record.trial).changed(result=record.result)).record
        return (record.revision, record.attempt, record.template, record.package_index) == (
            fresh.revision,
            fresh.attempt,
            fresh.template,
            fresh.package_index,
        )
