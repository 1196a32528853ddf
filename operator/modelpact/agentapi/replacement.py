"""What is stored about a `Replace` update whose new pod cannot start. Fields may only be added."""

from enum import StrEnum

from pydantic import AwareDatetime, Field

from modelpact.agentapi.message import Message
from modelpact.api.status import LongText, ShortText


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
