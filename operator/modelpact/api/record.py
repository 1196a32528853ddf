"""What the operator and an agent tell each other. Records are stored, so fields may only be added."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import AwareDatetime, Field

from modelpact.api.contract import MAX_RANK, MAX_TENSORS, Batching, Contract
from modelpact.api.deployment import Digest, Format, Metadata, ModelDeployment, Spec
from modelpact.api.replacement import Replacement
from modelpact.api.report import Report
from modelpact.api.schema import Json, Schema, fingerprint
from modelpact.api.source import SourceVersion
from modelpact.api.status import MAX_VIOLATIONS, Violation

RECORD_KEY = "record.json"
CONFIG_KEY = "config.pbtxt"
MAX_CONFIG = 64 * 1024
MAX_LOAD_ERRORS = 16
MAX_REPORT = 384 * 1024
# The rest of a report is for what the pod finds later.
MAX_EXAMINATION = MAX_REPORT - 64 * 1024

Token = Annotated[str, Field(max_length=256)]
Violations = Annotated[list[Violation], Field(max_length=MAX_VIOLATIONS)]


def sample_key(index: int) -> str:
    return f"sample-{index}.npz"


def has_sequences(config: str) -> bool:
    """Whether config.pbtxt text has a sequence batcher, outside its comments and strings."""
    code = re.sub(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", "", config)
    return re.search(r"\bsequence_batching\b", code) is not None


class State(StrEnum):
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


class Examination(Schema):
    """One run of the full suite."""

    attempt: Token
    report: Report
    digest: Digest | None = None
    # What was loaded, without labels. None if nothing was.
    contract: Contract | None = None
    batching: Batching | None = None
    answer_shapes: dict[Token, Annotated[list[int], Field(max_length=MAX_RANK + 1)]] = Field(
        {}, max_length=MAX_TENSORS
    )
    config: str = Field("", max_length=MAX_CONFIG)
    # The number that the model is served under. An agent of format 1 does not tell it.
    version: int | None = Field(None, ge=0)
    # The model, or a member of its ensemble, keeps state between the requests of a sequence.
    sequential: bool | None = None


class Reading(Schema):
    """What the source held when it was read for one value of verify-at."""

    verify_at: Token
    digest: Digest | None = None


class Staged(Schema):
    """A model that has been put where ModelMesh reads it, and what its files showed."""

    uri: str = Field(max_length=1024)
    format: Format
    examination: Examination


class OnMesh(Schema):
    """What became of a revision on ModelMesh, where no agent keeps it."""

    staged: Staged | None = None
    # Why ModelMesh did not load earlier stages. Each may reveal the shape of an output.
    load_errors: list[str] = Field([])
    swept: bool = False
    # Its digest when it was admitted before, or "" if it had none.
    admitted_with: str | None = None
    # When the served name was pointed at it, and the record's `served` when a reply last proved that.
    since: str | None = None
    confirmed: int = 0
    # From the latest probe.
    unreachable: str | None = None
    findings: Violations = Field([])


class Upgrade(Schema):
    """A move of admitted pods to another agent."""

    image: str
    # When it began, and then when it was proven by a pod that became ready.
    since: AwareDatetime
    proven: bool = False
    # Why it was taken back.
    failure: str | None = None

    @property
    def on_trial(self) -> bool:
        return not self.proven and self.failure is None


class Record(Schema):
    """One revision: all that its pods need, and what became of it."""

    format: int = 2
    name: str
    revision: str
    # The hash of the spec alone. Revisions share it when only the bytes at the address differ.
    shape: str
    spec: Spec
    template: Json
    # Clocks among one resource's records: when this was last asked for, and when it last began to serve.
    requested: int
    served: int = 0
    rolled_out: bool = False

    # Changes with `verification` and verify-at, and asks for a new examination.
    attempt: str
    verify_at: str = ""
    state: State = State.UNDECIDED
    # The files that its pods must have. Before a verdict, it is set only if earlier files are to be kept.
    digest: Digest | None = None
    # What the address resolved to for those files.
    source: SourceVersion | None = None
    # Its digest when it was admitted before, if it is being verified again.
    admitted_with: Digest | None = None
    # Of the files, in bytes. A pool estimates a model's memory from it.
    size: int | None = None
    examination: Examination | None = None
    # The codes that it was admitted with. No later change of policy lets them keep a new pod from serving.
    tolerated: list[str] = Field([])
    reading: Reading | None = None
    # The one pod that examines an admitted revision again. The others are left to their traffic.
    examiner: str | None = None
    # Changes when an agent must act. Agents repeat it, which shows whether their mount is up to date.
    edition: str = ""
    mesh: OnMesh | None = None
    upgrade: Upgrade | None = None
    replacement: Replacement | None = None
    # An earlier try showed that it serves sequences, so its template lets connections last.
    sequential: bool | None = None
    # In a pool, the copies that it last asked for. A suspended member keeps that many.
    copies: int | None = None
    # Read it through `has_filled_version`, since format 1 does not have it.
    version_filled: bool | None = None

    @property
    def has_filled_version(self) -> bool:
        """Whether the resource has a `version: 1` that the CRD of format 1 may have filled in."""
        if self.version_filled is None:
            return self.format == 1 and self.spec.model.version == 1
        return self.version_filled

    @property
    def version_rule(self) -> VersionRule:
        if self.state is State.ADMITTED and self.examination and self.examination.version is None:
            return VersionRule.FORMAT_1
        return VersionRule.AMBIGUOUS if self.has_filled_version else VersionRule.EXACT

    @property
    def required_source(self) -> SourceVersion | None:
        """What its pods must fetch. None while any files at the address will do."""
        return self.source or (SourceVersion(digest=self.digest) if self.digest else None)

    @property
    def served_version(self) -> int:
        told = self.examination.version if self.examination else None
        return (self.spec.model.version or 1) if told is None else told

    @property
    def is_sequential(self) -> bool:
        """Whether it is known to serve sequences. Of a format 1 examination, only the config tells."""
        examination = self.examination
        configs = f"{self.spec.model.config}\n{examination.config if examination else ''}"
        return bool(self.sequential or (examination and examination.sequential) or has_sequences(configs))

    @property
    def on_mesh(self) -> OnMesh:
        return self.mesh or OnMesh()

    @property
    def errand(self) -> str:
        """Changes when a staging Job must be run anew."""
        return fingerprint(self.revision, self.requested, self.attempt, self.on_mesh.load_errors)

    @property
    def resource(self) -> ModelDeployment:
        return ModelDeployment(metadata=Metadata(name=self.name), spec=self.spec)

    @property
    def pool(self) -> str | None:
        return self.spec.pool.name if self.spec.pool else None

    @property
    def wants_examination(self) -> bool:
        return self.examination is None or self.examination.attempt != self.attempt

    @property
    def wants_reading(self) -> bool:
        return self.state is State.ADMITTED and (not self.reading or self.reading.verify_at != self.verify_at)

    @property
    def is_superseded(self) -> bool:
        """The source holds other bytes now, and with no pin against it they become a new revision."""
        changed = self.reading is not None and self.reading.digest not in (None, self.digest)
        return changed and not self.spec.model.digest

    @property
    def awaits_verdict(self) -> bool:
        """Its examination does not answer the current spec and verify-at."""
        return self.wants_examination or self.wants_reading or self.is_superseded


class Phase(StrEnum):
    STARTING = "Starting"
    FETCHING = "Fetching"
    LOADING = "Loading"
    PROBING = "Probing"
    WAITING = "Waiting"
    SERVING = "Serving"


class Run(StrEnum):
    LOAD = "Load"
    FULL = "Full"
    GATE = "Gate"
    PERIODIC = "Periodic"


class Timing(Schema):
    # By the prober's clock. It only tells one run from the next.
    ended: float = Field(allow_inf_nan=False)
    seconds: float = Field(ge=0, le=1e7)


class PodReport(Schema):
    """An agent's answer to GET /report."""

    edition: Token = ""
    phase: Phase = Phase.STARTING
    # The check that was under way when Triton last went away.
    interrupted: Token | None = None
    # Of the fetched files, in bytes.
    size: int | None = Field(None, ge=0, le=2**60)
    # What the address resolved to for them. It is left out once the record has it.
    source: SourceVersion | None = None
    examination: Examination | None = None
    reading: Reading | None = None
    staged: Staged | None = None
    # Why this pod is not serving, where that is no verdict on the revision.
    obstacles: Violations = Field([])
    # From the latest periodic check.
    findings: Violations = Field([])
    timings: dict[Run, Timing] = Field({})
