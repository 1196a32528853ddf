"""One trial of a pool's member: the record that a pod verifies, and the verdict on its result. No I/O.

The trial's record is never stored. It is the admitted one's, made undecided again, and only the pod that
tries it gets it. So a trial cannot change the revision's own verdict.
"""

from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from modelpact.agentapi.comparison import TritonChange
from modelpact.agentapi.packages import PackageLock, with_lock
from modelpact.agentapi.record import Record, State, VerificationResult, VersionRule
from modelpact.agentapi.trial import TrialPhase
from modelpact.agentapi.triton_verdicts import TrialOutcome, TritonVerdict
from modelpact.api.names import VERIFY_AT_ANNOTATION
from modelpact.controller.modelpool.membership import PlacementStatus, TrialTarget
from modelpact.kube.conditions import PROGRESS_TIMEOUT
from modelpact.render.record import StoredRecord
from modelpact.revisions.comparison import comparison_with, without_outdated_results
from modelpact.revisions.replica import Replica
from modelpact.revisions.triton.judgement import judge_trial
from modelpact.revisions.triton.messages import evidence_of, fault_and_fix
from modelpact.revisions.triton.patience import patience_for
from modelpact.revisions.verdicts import first_result

_UNCONFIRMED = f" (a change of {VERIFY_AT_ANNOTATION} shows whether the present image has this fault too)"


@dataclass(frozen=True)
class Trial:
    """One admitted revision that is to be verified on another image."""

    admitted: Record
    target: TrialTarget
    # The record for the pod that tries it.
    stored: StoredRecord

    @classmethod
    def of(cls, stored: StoredRecord, target: TrialTarget, placement: PlacementStatus) -> Self:
        """Hold it to the answers of one of its copies. With none, as after Replace, the suite is all."""
        record, comparison = stored.record, None
        copies = placement.copies_of(record.revision)
        if copies and (comparison := comparison_with(record, copies)):
            asked = comparison.pod.name if comparison.pod else copies[0].name
            change = TritonChange(old_image=placement.images[asked], new_image=target.image)
            pod = comparison.pod and comparison.pod.replace(config_hash=record.config_hash)
            comparison = comparison.replace(pod=pod, triton_change=change)
        undecided = stored.changed(
            state=State.UNDECIDED,
            result=None,
            comparison=comparison,
            keeps_format_1_rule=record.version_rule is VersionRule.FORMAT_1 or None,
            verifier_pod=None,
            healing=None,
            asked_by=None,
            traffic_window=None,
        )
        return cls(record, target, undecided)

    def verdict(self, placement: PlacementStatus, retries: Set[str], now: datetime) -> TritonVerdict | None:
        """Return how it has ended, once it has. `retries` are the hashes of the retry-upgrade annotations."""
        replica, record, image = placement.trial, self.stored.record, self.target.image
        if not replica or (replica.revision, placement.images[replica.name]) != (record.revision, image):
            return None
        # A fault that the spec's new checks find on the old image too is not the new one's.
        is_rechecking = self.admitted.needs_verification and any(
            copy.ready and not copy.too_old_for(self.admitted)
            for copy in placement.copies_of(record.revision)
        )
        result = first_result(record, list(without_outdated_results(record, [replica])), None)
        if result and not is_rechecking:
            outcome, code, message = self._judged(result)
        elif obstacle := _obstacle(replica, record, now):
            outcome, code, message = TrialOutcome.BLOCKED, None, obstacle
        else:
            return None
        before = next((found for found in self.admitted.triton_verdicts or () if found.image == image), None)
        return TritonVerdict(
            image=image,
            outcome=outcome,
            attempt=record.attempt,
            time=now,
            dry_run=self.target.dry_run or None,
            code=code,
            message=message,
            retries=sorted(retries) or None,
            tries=(before.tries or 0) + 1 if before and before.is_void else 1,
        )

    def locks(self, placement: PlacementStatus) -> list[PackageLock] | None:
        """Return the revision's locks, with that of the packages that it was tried with."""
        result = placement.trial and first_result(self.stored.record, [placement.trial], None)
        return with_lock(self.admitted.packages, result.lock if result else None)

    def _judged(self, result: VerificationResult) -> tuple[TrialOutcome, str | None, str | None]:
        assert self.admitted.result, "an admitted revision has a result"
        judgement = judge_trial(result, self.admitted.result)
        # No control confirms a fault. It would have to run beside the neighbours that serve on the old image.
        if judgement.cause:
            doubt = _UNCONFIRMED if judgement.phase is TrialPhase.CONFIRMING else ""
            return TrialOutcome.REFUSED, judgement.cause.code, fault_and_fix(judgement.cause) + doubt
        if judgement.phase is TrialPhase.BLOCKED:
            return TrialOutcome.BLOCKED, None, judgement.obstacle
        return TrialOutcome.PASSED, None, evidence_of(result)


def _obstacle(replica: Replica, record: Record, now: datetime) -> str | None:
    """Say what keeps the trial from a result, once that has lasted too long."""
    if blocker := replica.why_not_ready(record) or replica.silence(now):
        since = max(blocker.since, replica.started) if blocker.since else now
        if now - since >= patience_for(blocker):
            return blocker.message
    if now - replica.started > PROGRESS_TIMEOUT:
        return f"the pod {replica.name} gave no result in {PROGRESS_TIMEOUT.seconds // 60} minutes"
    return None
