"""Write a prompt of a chosen number of tokens with no tokenizer, and tell whether all of it was read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import ListedModel

FIELD = "spec.generation.contextLength"
# The numbers of sentences in the short prompts that measure one. All fit the least context.
SHORT_PROMPTS = 1, 9, 5
ANSWER_TOKENS = 24
# Servers keep a few tokens of the context to themselves.
_RESERVED = 8

# Each copy adds the same number of tokens, whatever the tokenizer.
_SENTENCE = "The road runs past the old mill and on to town. "
_ROUNDING = 2

_CUT_FIX = (
    "have the server refuse what is too long: no --allow-auto-truncate (SGLang), --no-context-shift "
    "(llama.cpp), no truncate_prompt_tokens from a gateway (vLLM). Ollama cuts a long prompt to "
    "OLLAMA_CONTEXT_LENGTH: there, limit prompts in a gateway, or waive ContextTooShort"
)


def long_prompt(sentences: int, marker: str) -> str:
    """Write a prompt whose answer is at its very start, where most servers cut."""
    return f"The code is {marker}.\n{_SENTENCE * sentences}\nWhat is the code? Repeat it exactly."


@dataclass(frozen=True)
class TokenScale:
    """How a server counts a `long_prompt`: bounds on one sentence's tokens, and those of the rest."""

    rest: float
    least: float
    most: float

    @classmethod
    def of(cls, counts: Mapping[int, int | None]) -> Self | None:
        """Fit the scale to prompt_tokens by number of sentences. None unless the counts lie on a line."""
        known = {sentences: count for sentences, count in counts.items() if count}
        if len(known) < len(counts):
            return None
        few, many = min(known), max(known)
        each = (known[many] - known[few]) / (many - few)
        # A server that estimates its counts rounds them.
        doubt = 0 if each.is_integer() else 1 / (many - few)
        rest = known[few] - few * each
        is_line = all(abs(rest + sentences * each - count) <= _ROUNDING for sentences, count in known.items())
        is_plausible = len(_SENTENCE.split()) / 2 <= each <= len(_SENTENCE)
        return cls(rest, each - doubt, each + doubt) if is_line and is_plausible else None

    def filling(self, context: int) -> int:
        """Return the most sentences that surely leave room for the answer."""
        return math.floor((context - ANSWER_TOKENS - _RESERVED - self.rest) / self.most)

    def exceeding(self, context: int) -> int:
        """Return a number of sentences that is surely too many, by an eighth."""
        return max(math.ceil((context * 9 / 8 - self.rest) / self.least), 1)

    def tokens(self, sentences: int) -> int:
        """Return the fewest tokens that so many sentences can make."""
        return round(self.rest + sentences * self.least)

    def is_cut(self, sentences: int, counted: int) -> bool:
        return counted < self.tokens(sentences) - 2 * _ROUNDING


def check_listed_context(model: ListedModel | None, declared: int | None) -> Iterator[Violation]:
    """Report a context that the server itself says is shorter than the declared one."""
    if model and model.context_length and declared and model.context_length < declared:
        yield codes.CONTEXT_TOO_SHORT.at(
            f"the server lists a context of {model.context_length} tokens, and {declared} are declared",
            field=FIELD,
            expected=f"{declared} tokens",
            observed=model.context_length,
        )


def prompt_cut(sent: int, counted: int, declared: int) -> Violation:
    """Report a prompt that was answered after part of it was dropped."""
    fits = sent < declared
    return codes.CONTEXT_TOO_SHORT.at(
        f"a prompt of about {sent} tokens, which {'fits' if fits else 'exceeds'} the context of {declared}, "
        f"was cut to {counted} and answered with no error",
        field=FIELD,
        expected=f"{declared} tokens" if fits else "HTTP 400",
        observed=f"prompt_tokens {counted}",
        fix=None if fits else _CUT_FIX,
    )


def start_forgotten(sent: int) -> Violation:
    """Warn of a prompt that is counted whole, but whose start the model does not know."""
    return codes.CONTEXT_TOO_SHORT.at(
        f"the model repeats a code from the start of a shorter prompt, but not of one of about {sent} "
        "tokens. The server counts that prompt whole, so either it cuts it all the same, or the model "
        "recalls badly",
        field=FIELD,
        fix=f"look for truncation in the server's log. If there is any, {_CUT_FIX}",
        severity=Severity.WARNING,
    )
