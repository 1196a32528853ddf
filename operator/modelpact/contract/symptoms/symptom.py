"""One pattern and its cause, and the pieces that patterns are made of."""

import re
from dataclasses import dataclass

from modelpact.api.contract import SPELLINGS
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import Code


@dataclass(frozen=True)
class Symptom:
    """A pattern in an error, and the violation that it means.

    The message and the fix may use the pattern's groups, {NAME_field} for the contents field of a group that
    is a dtype, {summary} for the error in one line, and {settings} for the SettingsPath of the target.
    """

    code: Code
    # Several, where one cause has several wordings.
    pattern: str | tuple[str, ...]
    message: str = "{summary}"
    fix: str | None = None

    def search(self, *texts: str) -> re.Match[str] | None:
        """Find the first pattern that is in one of the texts."""
        patterns = [self.pattern] if isinstance(self.pattern, str) else self.pattern
        return next((match for rx in patterns for text in texts if (match := re.search(rx, text))), None)

    def violation(self, match: re.Match[str], summary: str, settings: str) -> Violation:
        """Fill in the message and the fix, and refine the code by what was matched."""
        words = {"summary": summary, "settings": settings}
        for name, text in match.groupdict("").items():
            dtype = SPELLINGS.get(text.lower()) if self.code in _ABOUT_DTYPES and name != "tensor" else None
            words[name] = dtype or (re.sub(r", ?", ", ", text) if text[:1] == "[" else text)
            words[f"{name}_field"] = (dtype and dtype.contents_field) or "raw_input_contents"
        shown = "_field" if self.code is codes.WRONG_CONTENTS_FIELD else ""
        code = self.code
        if code is codes.SHAPE_MISMATCH and len({words.get(side, "").count(",") for side in _SIDES}) > 1:
            code = codes.RANK_MISMATCH
        if code in _ABOUT_INPUTS and all(words.get(side, "").isdigit() for side in _SIDES):
            # The same words report too many inputs and too few.
            surplus = int(words["observed"]) > int(words["expected"])
            code = codes.INPUT_UNDECLARED if surplus else codes.INPUT_MISSING
        return code.at(
            self.message.format_map(words),
            tensor=words.get("tensor"),
            expected=words.get(f"expected{shown}"),
            observed=words.get(f"observed{shown}"),
            fix=self.fix and self.fix.format_map(words),
        )


_SIDES = ("expected", "observed")
_ABOUT_DTYPES = (codes.DTYPE_MISMATCH, codes.WRONG_CONTENTS_FIELD, codes.ENCODING_UNSUPPORTED)
_ABOUT_INPUTS = (codes.INPUT_MISSING, codes.INPUT_UNDECLARED)
TENSOR = r"'(?P<tensor>[^']{1,256})'"
SHAPE = r"\[[-\d, ]{0,200}\]"
N = r"\d{1,20}"
NEWER_PADDLE = "serve it with the Paddle release that exported it, or export it with the server's release"


def wrong_dtype(*patterns: str) -> Symptom:
    """Build the symptom of a tensor whose dtype in the config is not the model's."""
    message = "the config says {tensor} is {expected}, but the model has {observed}"
    fix = "set its dtype to {observed}, or export the model with {expected}"
    return Symptom(codes.DTYPE_MISMATCH, patterns, message, fix)
