"""What an agent answers at GET /report. Old agents keep running, so fields may only be added."""

from enum import StrEnum

from pydantic import Field

from modelpact.agentapi.message import Message
from modelpact.agentapi.record import SourceDigest, StagedModel, Token, VerificationResult, Violations
from modelpact.agentapi.source import SourceVersion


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


class Timing(Message):
    # By the prober's clock. It only tells one run from the next.
    ended: float = Field(alias="ended", allow_inf_nan=False)
    seconds: float = Field(alias="seconds", ge=0, le=10000000.0)


class AgentReport(Message):
    """An agent's answer to GET /report."""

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
