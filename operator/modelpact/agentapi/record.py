"""What the operator and an agent tell each other. Records are stored, so fields may only be added."""

import json
import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from modelpact.agentapi.comparison import Comparison
from modelpact.agentapi.message import Message, Token, Violations
from modelpact.agentapi.packages import MAX_LOCKS, PackageIndex, PackageLock
from modelpact.agentapi.steps import RolloutPhase, RolloutProgress, Share
from modelpact.agentapi.trial import Predecessor, TritonTrial
from modelpact.agentapi.triton_verdicts import TritonVerdict
from modelpact.api.addresses import Digest
from modelpact.api.contract import MAX_RANK, MAX_TENSORS, Batching, Contract
from modelpact.api.deployment import Format, Metadata, ModelDeployment, Spec
from modelpact.api.schema import Json, fingerprint
from modelpact.api.status import LongText, Report, ShortText, Violation

MAX_SOURCE_BYTES = 32 * 2**10
MAX_SOURCE_TEXT = 1024

_Text = Annotated[str, Field(max_length=MAX_SOURCE_TEXT)]

RECORD_KEY = "record.json"
CONFIG_KEY = "config.pbtxt"
MAX_CONFIG = 64 * 1024
MAX_LOAD_ERRORS = 16
MAX_REPORT = 384 * 1024
# The rest of a report is for what the pod finds later.
MAX_RESULT = MAX_REPORT - 64 * 1024
# The most checks that the first release's agent reads in a report.
_FIRST_CHECKS = 32


class SourceVersion(Message):
    """Enough to fetch the same files again after the address has come to mean others."""

    # The digest that the files had.
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = Field(None, alias="digest")
    # A hub's commit, or an image manifest's digest.
    revision: Annotated[str, Field(max_length=256)] | None = Field(None, alias="revision")
    # Whether the address named a folder. Paths below start in that folder, or in the one that held the file.
    is_folder: bool | None = Field(None, alias="isFolder")
    # By path, the storage's name for the file's version, or "" if it has none.
    files: dict[_Text, _Text] | None = Field(None, alias="files")
    empty_files: list[_Text] | None = Field(None, alias="emptyFiles")
    # Set if not every file fits above. The others are the folder's files that are no newer than this.
    others_until: AwareDatetime | None = Field(None, alias="othersUntil")

    @model_validator(mode="after")
    def _fit_in_a_record(self) -> Self:
        if len(json.dumps(self.dump())) > MAX_SOURCE_BYTES:
            raise ValueError(f"a source version may take at most {MAX_SOURCE_BYTES:,} bytes as JSON")
        return self


class ReplacementPhase(StrEnum):
    """How far a blocked `Replace` update has been undone."""

    # An old pod has stopped, and something blocks the new one.
    BLOCKED = "Blocked"
    # That lasted too long, and the old pods are being brought back.
    RESTORING = "Restoring"
    # They are back. The new pod now waits beside them, as under Surge.
    RESTORED = "Restored"


class Replacement(Message):
    """A `Replace` update whose new pod is blocked."""

    phase: ReplacementPhase = Field(alias="phase")
    blocked_since: AwareDatetime = Field(alias="blockedSince")
    # What blocked the new pod.
    reason: ShortText = Field(alias="reason")
    message: LongText = Field(alias="message")


def sample_key(index: int) -> str:
    """Return the key of a sample's file in a record's ConfigMap."""
    return f"sample-{index}.npz"


def config_sets(config: str, field: str) -> bool:
    """Whether config.pbtxt text names a field, outside its comments and strings."""
    # A string may be left open. Seeking its end again from each later quote would take quadratic time.
    code = re.sub(r"""#.*|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?""", "", config)
    return re.search(rf"\b{field}\b", code) is not None


def has_sequences(config: str) -> bool:
    """Whether config.pbtxt text has a sequence batcher."""
    return config_sets(config, "sequence_batching")


class State(StrEnum):
    """The verdict on a revision."""

    UNDECIDED = "Undecided"
    ADMITTED = "Admitted"
    REFUSED = "Refused"


class VersionRule(StrEnum):
    """How a revision's model and version folder are chosen among the files."""

    # The folder that spec.model.version names, or the latest, and always under its own number.
    EXACT = "Exact"
    # The resource holds a `version: 1` that the CRD of format 1 may have filled in. The record leaves it out.
    # Where leaving it out and asking for 1 would choose different folders, the revision is refused.
    AMBIGUOUS = "Ambiguous"
    # As format 1 chose. A revision that was admitted so must load the same files, under the same number.
    FORMAT_1 = "Format1"


class VerificationResult(Message):
    """One run of the full suite."""

    attempt: Token = Field(alias="attempt")
    report: Report = Field(alias="report")
    digest: Digest | None = Field(None, alias="digest")
    # What was loaded, without labels. None if nothing was.
    contract: Contract | None = Field(None, alias="contract")
    batching: Batching | None = Field(None, alias="batching")
    answer_shapes: dict[Token, Annotated[list[int], Field(max_length=MAX_RANK + 1)]] = Field(
        {}, alias="answerShapes", max_length=MAX_TENSORS
    )
    config: str = Field("", alias="config", max_length=MAX_CONFIG)
    # The number that the model is served under. An agent of format 1 does not tell it.
    version: int | None = Field(None, alias="version", ge=0)
    # The model, or a member of its ensemble, keeps state between the requests of a sequence.
    sequential: bool | None = Field(None, alias="sequential")
    # The serving revision that the record named for a comparison.
    compared_with: Token | None = Field(None, alias="comparedWith")
    # The packages that the model ran with. On admission, the record's `packages` take this over.
    lock: PackageLock | None = Field(None, alias="lock")

    @model_serializer(mode="wrap")
    def _split_checks(self, serialize: SerializerFunctionWrapHandler) -> Json:
        """Put the checks that the first release's agent would find too many under a key that it ignores."""
        stored: Json = serialize(self)
        report = stored.get("report", {})
        if later := report.get("checks", [])[_FIRST_CHECKS:]:
            report["checks"], stored["laterChecks"] = report["checks"][:_FIRST_CHECKS], later
        return stored

    @model_validator(mode="before")
    @classmethod
    def _join_checks(cls, stored: Any) -> Any:
        match stored:
            case {"report": {"checks": [*first]} as report, "laterChecks": [*later]}:
                return stored | {"report": report | {"checks": first + later}}
        return stored


class SourceDigest(Message):
    """What the source held when it was read for one value of verify-at."""

    verify_at: Token = Field(alias="verifyAt")
    digest: Digest | None = Field(None, alias="digest")


class StagedModel(Message):
    """A model that has been put where ModelMesh reads it, and what its files showed."""

    uri: str = Field(alias="uri", max_length=1024)
    format: Format = Field(alias="format")
    result: VerificationResult = Field(alias="examination")


class ModelMeshState(Message):
    """What became of a revision on ModelMesh, where no agent keeps it."""

    staged: StagedModel | None = Field(None, alias="staged")
    # Why ModelMesh did not load earlier stages. Each may reveal the shape of an output.
    load_errors: list[str] = Field([], alias="loadErrors")
    swept: bool = Field(False, alias="swept")
    # Where format 1 kept Record.admitted_with.
    admitted_with: str | None = Field(None, alias="admittedWith")
    # When the served name was pointed at it, and the record's `served` when a reply last proved that.
    since: str | None = Field(None, alias="since")
    confirmed: int = Field(0, alias="confirmed")
    # From the latest probe.
    unreachable: str | None = Field(None, alias="unreachable")
    findings: Violations = Field([], alias="findings")


class AgentUpgrade(Message):
    """A move of admitted pods to another agent."""

    image: str = Field(alias="image")
    # When it began, and then when it was proven by a pod that became ready.
    since: AwareDatetime = Field(alias="since")
    proven: bool = Field(False, alias="proven")
    # Why it was rolled back.
    failure: str | None = Field(None, alias="failure")

    @property
    def on_trial(self) -> bool:
        return not self.proven and self.failure is None


class Removal(Message):
    """The taking out of one unhealthy replica."""

    replica: Token = Field(alias="replica")
    cause: Violation = Field(alias="cause")
    time: AwareDatetime = Field(alias="time")
    # How many there have been in a row, and when the back-off after this one ends.
    count: int = Field(alias="count")
    next_allowed: AwareDatetime = Field(alias="nextAllowed")
    # So many replicas are ready once its successor is.
    ready: int = Field(alias="ready")


class Healing(Message):
    """What the operator does about a revision's unhealthy replicas."""

    # Asks every agent to run its periodic check at once, and to repeat this time in its report.
    check_requested: AwareDatetime | None = Field(None, alias="checkRequested")
    # The replica that the target is to replace.
    leaving: Token | None = Field(None, alias="leaving")
    last: Removal | None = Field(None, alias="last")


class Record(Message):
    """One revision: all that its pods need, and what became of it."""

    format: int = Field(2, alias="format")
    name: str = Field(alias="name")
    revision: str = Field(alias="revision")
    # The hash of the spec alone. Revisions share it when only the bytes at the address differ.
    spec_hash: str = Field(alias="shape")
    spec: Spec = Field(alias="spec")
    template: Json = Field(alias="template")
    # Its place among the resource's records, by when each was last asked for, and last began to serve.
    requested: int = Field(alias="requested")
    served: int = Field(0, alias="served")
    rolled_out: bool = Field(False, alias="rolledOut")

    # Changes with `verification` and verify-at, and asks for a new verification.
    attempt: str = Field(alias="attempt")
    verify_at: str = Field("", alias="verifyAt")
    state: State = Field(State.UNDECIDED, alias="state")
    # The files that its pods must have. Before a verdict, it is set only if earlier files are to be kept.
    digest: Digest | None = Field(None, alias="digest")
    # What the address resolved to for those files.
    source: SourceVersion | None = Field(None, alias="source")
    # The packages that were admitted with those files, the latest first: one lock for each kind of container.
    packages: list[PackageLock] | None = Field(None, alias="packages", max_length=MAX_LOCKS)
    # The admin's settings as they are today, if there are any and its pods may install something.
    package_index: PackageIndex | None = Field(None, alias="packageIndex")
    # If it is being verified again: its digest when it was admitted before, or "" if it had none.
    admitted_with: str | None = Field(None, alias="admittedWith")
    # Of the files, in bytes. A pool estimates a model's memory from it.
    size: int | None = Field(None, alias="size")
    result: VerificationResult | None = Field(None, alias="examination")
    # The codes that it was admitted with. No later change of policy lets them keep a new pod from serving.
    tolerated: list[str] = Field([], alias="tolerated")
    source_digest: SourceDigest | None = Field(None, alias="reading")
    # The one pod that verifies an admitted revision again. The others are left to their traffic.
    verifier_pod: str | None = Field(None, alias="examiner")
    # Of the fields that an agent acts on. Agents repeat it, which shows whether their mount is up to date.
    config_hash: str = Field("", alias="edition")
    # The ModelMesh target's own state. The state machine only carries it along.
    mesh: ModelMeshState | None = Field(None, alias="mesh")
    upgrade: AgentUpgrade | None = Field(None, alias="upgrade")
    replacement: Replacement | None = Field(None, alias="replacement")
    # An earlier try showed that it serves sequences, so its template lets connections last.
    sequential: bool | None = Field(None, alias="sequential")
    # In a pool, the copies that it last asked for. A suspended member keeps that many.
    copies: int | None = Field(None, alias="copies")
    # In a pool, once it is admitted: a copy goes only to a pod whose image it has passed on.
    triton_verdicts: list[TritonVerdict] | None = Field(None, alias="tritonVerdicts")
    # Read it through `has_filled_version`, since format 1 does not have it.
    version_filled: bool | None = Field(None, alias="versionFilled")
    # False, or None for true. It is kept out of `spec`, where an earlier agent would find it too new.
    self_heal: bool | None = Field(None, alias="selfHeal")
    healing: Healing | None = Field(None, alias="healing")
    rollout: RolloutProgress | None = Field(None, alias="rollout")
    # Set only while it is undecided, and another revision has served.
    comparison: Comparison | None = Field(None, alias="comparison")
    # The candidate that may be sending requests to one of its pods. Meanwhile its agents count no traffic.
    asked_by: Token | None = Field(None, alias="askedBy")
    # Names the step that is being analysed. Agents report what they have served since they saw this value.
    traffic_window: Token | None = Field(None, alias="trafficWindow")
    # If a Triton upgrade made it: `trial` until it takes over, and `upgraded_from` from then on.
    trial: TritonTrial | None = Field(None, alias="trial")
    upgraded_from: Predecessor | None = Field(None, alias="upgradedFrom")
    # It stands in for a revision whose version folder was chosen as format 1 did.
    keeps_format_1_rule: bool | None = Field(None, alias="keepsFormat1Rule")

    @property
    def compared_with(self) -> str | None:
        return self.comparison.revision if self.comparison else None

    @property
    def triton_image(self) -> str | None:
        """The image that it runs on. None in a pool, and on a ModelMesh runtime of somebody else's."""
        return self.spec.triton_image

    @property
    def heals(self) -> bool:
        return self.self_heal is not False

    @property
    def is_held_back(self) -> bool:
        """Whether it has steps that it has not ended, and so may not take over."""
        return self.rollout is not None and self.rollout.phase is not RolloutPhase.PROMOTED

    @property
    def is_aborted(self) -> bool:
        return self.rollout is not None and self.rollout.phase is RolloutPhase.ABORTED

    @property
    def share(self) -> Share | None:
        return self.rollout.share if self.rollout else None

    @property
    def check_requested(self) -> datetime | None:
        return self.healing.check_requested if self.healing else None

    @property
    def leaving(self) -> str | None:
        """The name of the unhealthy replica that is to be replaced now."""
        return self.healing.leaving if self.healing else None

    @property
    def has_filled_version(self) -> bool:
        """Whether the resource has a `version: 1` that the CRD of format 1 may have filled in."""
        if self.version_filled is None:
            return self.format == 1 and self.spec.model.version == 1
        return self.version_filled

    @property
    def version_rule(self) -> VersionRule:
        was_admitted_so = self.state is State.ADMITTED and self.result and self.result.version is None
        if was_admitted_so or self.keeps_format_1_rule:
            return VersionRule.FORMAT_1
        return VersionRule.AMBIGUOUS if self.has_filled_version else VersionRule.EXACT

    @property
    def required_source(self) -> SourceVersion | None:
        """What its pods must fetch. None while any files at the address will do."""
        return self.source or (SourceVersion(digest=self.digest) if self.digest else None)

    @property
    def last_admitted_digest(self) -> str | None:
        """The digest that it was last admitted with, "" if it had none, or None if it never was."""
        if self.state is State.ADMITTED:
            return self.digest or ""
        return self.mesh_state.admitted_with if self.admitted_with is None else self.admitted_with

    @property
    def served_version(self) -> int:
        told = self.result.version if self.result else None
        return (self.spec.model.version or 1) if told is None else told

    @property
    def is_sequential(self) -> bool:
        """Whether it is known to serve sequences. In a result of format 1, only the config tells."""
        result = self.result
        configs = f"{self.spec.model.config}\n{result.config if result else ''}"
        return bool(self.sequential or (result and result.sequential) or has_sequences(configs))

    @property
    def mesh_state(self) -> ModelMeshState:
        return self.mesh or ModelMeshState()

    @property
    def staging_hash(self) -> str:
        """Changes when a staging Job must be run anew."""
        return fingerprint(self.revision, self.requested, self.attempt, self.mesh_state.load_errors)

    @property
    def resource(self) -> ModelDeployment:
        return ModelDeployment(metadata=Metadata(name=self.name), spec=self.spec)

    @property
    def pool(self) -> str | None:
        return self.spec.pool.name if self.spec.pool else None

    @property
    def needs_verification(self) -> bool:
        return self.result is None or self.result.attempt != self.attempt

    @property
    def needs_source_check(self) -> bool:
        return self.state is State.ADMITTED and (
            not self.source_digest or self.source_digest.verify_at != self.verify_at
        )

    @property
    def is_superseded(self) -> bool:
        """The source holds other bytes now, and with no pin against it they become a new revision."""
        changed = self.source_digest is not None and self.source_digest.digest not in (None, self.digest)
        return changed and not self.spec.model.digest

    @property
    def awaits_verdict(self) -> bool:
        """Its result does not answer the current spec and verify-at."""
        return self.needs_verification or self.needs_source_check or self.is_superseded
