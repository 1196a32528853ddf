"""What is stored about a `Replace` update whose new pod cannot start. Fields may only be added."""

from enum import StrEnum

from pydantic import AwareDatetime, Field

from modelpact.agentapi.message import Message
from modelpact.api.status import Phrase, Prose


class ReplacementPhase(StrEnum):
    # An old pod has stopped, and something holds the new one up.
    BLOCKED = "Blocked"
    # That lasted too long, and the old pods are being brought back.
    RESTORING = "Restoring"
    # They are back. The new pod now waits beside them, as under Surge.
    RESTORED = "Restored"


class Replacement(Message):
    phase: ReplacementPhase = Field(alias="phase")
    blocked_since: AwareDatetime = Field(alias="blockedSince")
    # What held the new pod up.
    reason: Phrase = Field(alias="reason")
    message: Prose = Field(alias="message")
