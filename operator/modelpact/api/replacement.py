"""What is stored about a `Replace` update whose new pod cannot start. Fields may only be added."""

from enum import StrEnum

from pydantic import AwareDatetime

from modelpact.api.schema import Schema
from modelpact.api.status import Phrase, Prose


class ReplacementPhase(StrEnum):
    # An old pod has stopped, and something holds the new one up.
    BLOCKED = "Blocked"
    # That lasted too long, and the old pods are being brought back.
    RESTORING = "Restoring"
    # They are back. The new pod now waits beside them, as under Surge.
    RESTORED = "Restored"


class Replacement(Schema):
    phase: ReplacementPhase
    blocked_since: AwareDatetime
    # What held the new pod up.
    reason: Phrase
    message: Prose
