"""What an agent answers at GET /report. Old agents keep running, so fields may only be added."""

from datetime import timedelta
from enum import StrEnum

from pydantic import AwareDatetime, Field

from modelpact.agentapi.message import Message, Token, Violations
from modelpact.agentapi.record import SourceDigest, SourceVersion, StagedModel, VerificationResult
from modelpact.agentapi.traffic import LiveTraffic
from modelpact.api.status import LongText, Violation

# What this release's agent can do and check. `compatibility.py` lists what each level added.
PROTOCOL_LEVEL = 7
# From this level on, an agent has Triton restarted, checks when asked, and tells of an overdue load.
HEALING_LEVEL = 3
# From this level on, an agent compares a candidate's answers with the serving revision's.
COMPARISON_LEVEL = 5
# From this level on, an agent reports counts of live requests.
COUNTING_LEVEL = 5
# From this level on, the agent of a dedicated pod reads its Secret from a mount, at each fetch.
SECRET_LEVEL = 6
# The `field` of a blocker that only a change of the credentials, or of their rights, will end.
SECRET_FIELD = "spec.model.secretRef"
# What the fix of such a denial ends in.
POD_TRIES_AGAIN = "; the pod tries again, and sees a changed Secret within two minutes"
# A load that takes longer than this is overdue.
LOAD_TIMEOUT = timedelta(minutes=20)
# An agent asks for a restart with a file in Triton's repository, named by this and the process's key.
RESTART_PREFIX = ".restart-"


class Phase(StrEnum):
    """What an agent is doing with a revision, in the order that it gets there."""

    STARTING = "Starting"
    FETCHING = "Fetching"
    LOADING = "Loading"
    PROBING = "Probing"
    WAITING = "Waiting"
    SERVING = "Serving"


class Run(StrEnum):
    """A kind of work that is timed."""

    LOAD = "Load"
    FULL = "Full"
    GATE = "Gate"
    PERIODIC = "Periodic"


class Timing(Message):
    """How long the latest run of one kind took."""

    # By the prober's clock. It only tells one run from the next.
    ended: float = Field(alias="ended", allow_inf_nan=False)
    seconds: float = Field(alias="seconds", ge=0, le=10000000.0)


class RestartPhase(StrEnum):
    """How far a restart of Triton has come."""

    REQUESTED = "Requested"
    # Nothing has ended the process, so only a new pod helps.
    OVERDUE = "Overdue"
    DONE = "Done"


class Restart(Message):
    """A restart of Triton that the agent asked for."""

    phase: RestartPhase = Field(alias="phase")
    cause: Violation = Field(alias="cause")
    # In a pool, only the model was unloaded and loaded again.
    model_only: bool | None = Field(None, alias="modelOnly")


class AgentIdentity(Message):
    """Who sent a report. An agent of level 1 leaves all of this out."""

    release: Token | None = Field(None, alias="release")
    level: int = Field(1, alias="level", ge=1, exclude_if=lambda level: level == 1)
    # The pod's name. The agent is not told its UID.
    pod: Token | None = Field(None, alias="pod")


class AgentReport(AgentIdentity):
    """An agent's answer to GET /report: how one revision is doing in one pod."""

    revision: Token | None = Field(None, alias="revision")
    # What the record holds that this agent does not know. It then gives no verdict.
    unsupported: LongText | None = Field(None, alias="unsupported")
    config_hash: Token = Field("", alias="edition")
    phase: Phase = Field(Phase.STARTING, alias="phase")
    # The check that was under way when Triton last went away.
    interrupted: Token | None = Field(None, alias="interrupted")
    # Of the fetched files, in bytes.
    size: int | None = Field(None, alias="size", ge=0, le=2**60)
    # What the address resolved to for them. It is left out once the record has it.
    source: SourceVersion | None = Field(None, alias="source")
    result: VerificationResult | None = Field(None, alias="examination")
    source_digest: SourceDigest | None = Field(None, alias="reading")
    staged: StagedModel | None = Field(None, alias="staged")
    # Why this pod is not serving, where that is no verdict on the revision.
    blockers: Violations = Field([], alias="obstacles")
    # From the latest periodic check.
    findings: Violations = Field([], alias="findings")
    timings: dict[Run, Timing] = Field({}, alias="timings")
    # The record's request for a check that `findings` answer.
    checked_for: AwareDatetime | None = Field(None, alias="checkedFor")
    # The latest one, until a periodic check has passed.
    restart: Restart | None = Field(None, alias="restart")
    # A load is under way, and has been for too long.
    load_overdue: bool | None = Field(None, alias="loadOverdue")
    # Only while the record has a traffic window.
    traffic: LiveTraffic | None = Field(None, alias="traffic")
