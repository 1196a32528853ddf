"""A member's side of its trials: which one it asks its pool for, and the verdicts that it keeps. No I/O."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import datetime, timedelta

from modelpact.agentapi.record import Record, State
from modelpact.agentapi.triton_verdicts import TrialOutcome, TritonVerdict, verdict_on
from modelpact.api.deployment import Metadata
from modelpact.api.names import RETRY_UPGRADE_ANNOTATION
from modelpact.api.schema import fingerprint
from modelpact.contract.findings import admits
from modelpact.controller.modelpool.membership import (
    PlacementRequest,
    PlacementStatus,
    PoolTriton,
    RequestedRevision,
    RequestedTrial,
    TrialTarget,
)
from modelpact.controller.modelpool.trial import Trial
from modelpact.kube.kinds import MODEL_DEPLOYMENT, Kind
from modelpact.render.assignments import ManifestFile, manifest_file
from modelpact.revisions.replica import Replica
from modelpact.revisions.state import History, Plan
from modelpact.revisions.triton.eligibility import retry_time

VERDICTS_KEPT = 8
# A report wakes the member. This is only for the deadlines of a trial that says nothing new.
TRIAL_POLL = timedelta(seconds=30)


@dataclass(frozen=True)
class MemberTrials:
    """What one member knows of its trials in one pool."""

    member: Metadata
    pool: str
    triton: PoolTriton
    placement: PlacementStatus

    def with_verdicts(self, plan: Plan, now: datetime) -> Plan:
        """Bring the verdicts of the revisions that are to run in the pool up to date."""
        for revision in (desired.revision for desired in plan.desired if desired.location.pool == self.pool):
            plan = plan.changed(revision, triton_verdicts=self._verdicts_of(plan.history, revision, now))
            verdicts, trial = plan.history[revision].triton_verdicts, self._begun(plan.history, revision)
            if trial and (verdict := trial.verdict(self.placement, self._retries, now)):
                plan = plan.changed(revision, triton_verdicts=_with_verdict(verdicts or (), verdict))
                if verdict.allows_traffic:
                    plan = plan.changed(revision, packages=trial.locks(self.placement))
        return plan

    def completed(
        self, history: History, request: PlacementRequest, now: datetime
    ) -> tuple[PlacementRequest, ManifestFile | None]:
        """Add the trial that is due to a request, and return its manifest too."""
        if request.frozen and request.stable and request.stable.triton_verdicts is None:
            # Its record is from an earlier release, and is not written now. So only its request remembers.
            before = self.placement.request and self.placement.request.stable
            kept = before.triton_verdicts if before and before.revision == request.stable.revision else None
            verdicts = kept or self._verdicts_of(history, request.stable.revision, now)
            request = request.replace(stable=request.stable.replace(triton_verdicts=verdicts))
        if (trial := self._next_trial(history, request)) is None:
            return request, None
        file = manifest_file(trial.stored)
        asked = RequestedTrial(revision=trial.admitted.revision, image=trial.target.image, manifest=file.name)
        return request.replace(trial=asked), file

    def deadlines(self, request: PlacementRequest, now: datetime) -> Iterator[datetime]:
        """Yield the moments at which a trial may end or be due, with no event to tell of that."""
        if self.placement.trial:
            yield now + TRIAL_POLL
        for revision in request.revisions:
            yield from filter(None, map(next_try, revision.triton_verdicts or ()))

    def _verdicts_of(self, history: History, revision: str, now: datetime) -> list[TritonVerdict] | None:
        """Return a revision's verdicts, with what its copies show and less what is to be tried again."""
        known = (record.triton_verdicts or () for record in reversed([*history]) if record.pool == self.pool)
        passed = (verdict.image for verdicts in known for verdict in verdicts if verdict.allows_traffic)
        earliest = next(passed, self.triton.image)
        return _current_verdicts(history[revision], self.placement, earliest, self._retries, now)

    def _next_trial(self, history: History, request: PlacementRequest) -> Trial | None:
        due = (
            Trial.of(history.stored[revision.revision], target, self.placement)
            for target in self.triton.targets
            for revision in request.revisions
            if request.awaits_trial(revision, target) and self._can_try(request, revision, target)
        )
        return next(due, None)

    def _can_try(self, request: PlacementRequest, revision: RequestedRevision, target: TrialTarget) -> bool:
        """Whether it has a copy to be compared with, or may do without.

        An upgrade needs one. So does a revision that has failed there, perhaps on its answers alone.
        """
        if revision is not request.stable:
            return not target.on_spare
        if target.on_spare:
            return bool(self.placement.replicas)
        copies = self.placement.copies_of(revision.revision)
        return not revision.has_failed_on(target.image) or any(copy.ready for copy in copies)

    @property
    def _retries(self) -> frozenset[str]:
        return retries_of(MODEL_DEPLOYMENT, self.member) | self.triton.retries

    def _begun(self, history: History, revision: str) -> Trial | None:
        """Return the revision's trial, if the pool has answered a request for one that is still due."""
        asked = self.placement.request and self.placement.request.trial
        verdicts = history[revision].triton_verdicts
        for target in self.triton.targets if asked and verdicts is not None else ():
            is_asked = asked and (asked.revision, asked.image) == (revision, target.image)
            if is_asked and not verdict_on(verdicts, target.image, target.dry_run):
                return Trial.of(history.stored[revision], target, self.placement)
        return None


def _current_verdicts(
    record: Record, placement: PlacementStatus, assumed: str, retries: Set[str], now: datetime
) -> list[TritonVerdict] | None:
    """Add the images that the revision has passed on with no trial, and void what is to be tried again.

    One that an earlier release admitted, and that has no copy, is taken to have passed on `assumed`.
    """
    if record.state is not State.ADMITTED:
        return None
    copies = placement.copies_of(record.revision)
    proved = [copy for copy in copies if copy.ready or _has_admitted(copy, record)]
    if record.triton_verdicts is None and not proved:
        return [TritonVerdict(image=placement.images[copies[0].name] if copies else assumed)]
    verdicts = [_renewed(verdict, record, retries, now) for verdict in record.triton_verdicts or ()]
    images = dict.fromkeys(placement.images[copy.name] for copy in proved)
    for image in images:
        if not any(verdict.image == image and verdict.allows_traffic for verdict in verdicts):
            verdicts = _with_verdict(verdicts, TritonVerdict(image=image))
    return sorted(verdicts, key=lambda verdict: verdict.image in images)


def _with_verdict(verdicts: Sequence[TritonVerdict], new: TritonVerdict) -> list[TritonVerdict]:
    """Put it in place of any on its image. The oldest make room, but never the last that allows traffic."""
    others = [verdict for verdict in verdicts if verdict.image != new.image]
    last_passed = next((verdict for verdict in reversed(others) if verdict.allows_traffic), None)
    if len(others) >= VERDICTS_KEPT:
        others.remove(next(verdict for verdict in others if verdict is not last_passed))
    return [*others, new]


def retries_of(kind: Kind, resource: Metadata) -> frozenset[str]:
    """Return the hash of its retry-upgrade annotation, if it has one. Only a new hash asks for anything.

    The kind tells a pool's value from its member's. The uid would too, but a restore changes that.
    """
    value = resource.annotations.get(RETRY_UPGRADE_ANNOTATION)
    return frozenset([fingerprint(kind.name, value)] if value else ())


def next_try(verdict: TritonVerdict) -> datetime | None:
    """Return when a blocked trial is due again by itself, if it is."""
    is_blocked = verdict.outcome is TrialOutcome.BLOCKED and not verdict.is_void
    return retry_time(verdict.time, verdict.tries or 0) if verdict.time and is_blocked else None


def _renewed(verdict: TritonVerdict, record: Record, retries: Set[str], now: datetime) -> TritonVerdict:
    """Void a verdict that was reached with other checks, that somebody asks to have again, or that is due."""
    if verdict.allows_traffic:
        return verdict
    is_asked = verdict.outcome is not TrialOutcome.PASSED and not retries <= set(verdict.retries or ())
    if is_asked or verdict.attempt != record.attempt:
        return verdict.replace(is_void=True, tries=None)
    return verdict.replace(is_void=True) if (due := next_try(verdict)) and now >= due else verdict


def _has_admitted(copy: Replica, record: Record) -> bool:
    """Whether its pod has verified the revision, which may not have loaded under its served name yet."""
    report = copy.report_on(record)
    result = report.result if report else None
    return bool(
        result and result.attempt == record.attempt and admits(result.report, record.spec.verification)
    )
