"""Markers: codes that no model can guess, which show whose prompt an answer has read."""

import secrets
from collections.abc import Iterable

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer

_LETTERS, _DIGITS = "BCDFGHJKLMNPQRSTVWXZ", "23456789"
# A small model may copy only part of a marker. A part this long has ten million forms.
_TELLING = 6


def new_marker() -> str:
    """Make a marker such as K7QX42MZ. Its mix of letters and digits is in no word or number."""
    return "".join(secrets.choice(_LETTERS if kind == "L" else _DIGITS) for kind in "LDLLDDLL")


def has_marker(answer: Answer, marker: str) -> bool:
    """Whether anything in the answer repeats the marker."""
    text = answer.generated.upper()
    return any(marker[start : start + _TELLING] in text for start in range(len(marker) - _TELLING + 1))


def has_foreign_marker(answer: Answer, markers: Iterable[str]) -> bool:
    """Whether the answer repeats a marker that its own chat does not have."""
    return any(has_marker(answer, marker) for marker in markers if marker not in answer.chat.text)


def crosstalk(what: str) -> Violation:
    """Report an answer with another request's marker. It quotes nothing, and no waiver applies to it."""
    return codes.BATCH_CROSSTALK.at(
        f"the answer to {what} has a random code that only another request was sent, so callers can read "
        "each other's text",
        expected=codes.OWN_ANSWER,
        observed="another request's text",
        fix="take the server out of service and upgrade it. To find the part at fault, turn off any cache in "
        "its gateway, then its prompt cache: --no-enable-prefix-caching (vLLM), --disable-radix-cache "
        "(SGLang); then batching: --max-num-seqs 1 (vLLM), --parallel 1 (llama.cpp), OLLAMA_NUM_PARALLEL=1",
    )
