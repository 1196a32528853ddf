"""Tell text that no sound model writes from text that is only rambling, wrong or in another language."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer
from modelpact.contract.generation.endings import may_be_cut
from modelpact.contract.generation.quoting import Quote

_LONGEST_READ = 4096
_TEMPLATE_MARKS = (
    r"<[|\uff5c][\w\u2581]{1,32}[|\uff5c]>|</?s>|\[/?INST\]|<</?SYS>>|<(?:start|end)_of_turn>"
    r"|<(?:bos|eos|pad|unk|unused\d{1,4})>"
)
# What tokenizers write for a byte, a space or a line's end.
_TOKENIZER_MARKS = r"<0x[0-9A-F]{2}>|\w\u0120\w|\u010a\u010a|\u2581(?=\w)"
_TEMPLATE_TOKEN = re.compile(f"{_TEMPLATE_MARKS}|{_TOKENIZER_MARKS}", re.ASCII)
_NEXT_TURN = re.compile(rf"{_TEMPLATE_MARKS}|(assistant|user)\n", re.ASCII)
# Five consonants in a row, or letters and digits or cases that alternate.
_NO_WORD = re.compile(r"(?i:[b-df-hj-np-tv-xz]{5})|[a-z][A-Z]|[A-Za-z]\d+[A-Za-z]")
# Japanese and Korean are each written in several.
_EAST_ASIAN = frozenset({"HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH"})

_TEMPLATE_FIX = (
    "use the model's own chat template, and make the token that ends a turn a special stop token: "
    "--chat-template (vLLM, SGLang) or tokenizer_config.json (TGI), with generation_config.json; --jinja and "
    "no --special (llama.cpp); or TEMPLATE and PARAMETER stop in the Modelfile (Ollama)"
)


@dataclass(frozen=True)
class Flaw:
    """What is wrong with a text, as the end of a sentence that starts with "the answer"."""

    description: str
    fix: str | None = None


def check_text(answers: Sequence[Answer], what: str, quote: Quote) -> Iterator[Violation]:
    """Report degenerate answers to `what`: as an Error if most are so, or else as a Warning."""
    flawed = [(answer, flaw) for answer in answers if (flaw := flaw_in(answer))]
    if flawed:
        answer, flaw = flawed[0]
        yield codes.DEGENERATE_TEXT.at(
            f"{len(flawed)} of {len(answers)} answers to {what} are degenerate; the first "
            f"{flaw.description}: {quote(answer.text.strip() or answer.reasoning)}",
            expected="words",
            observed=f"an answer that {flaw.description}",
            fix=flaw.fix,
            severity=Severity.ERROR if 2 * len(flawed) > len(answers) else Severity.WARNING,
        )


def flaw_in(answer: Answer) -> Flaw | None:
    """Find what makes an answer degenerate. Reasoning counts only where there is nothing else."""
    text = answer.text.strip()[:_LONGEST_READ]
    if token := _TEMPLATE_TOKEN.search(text):
        return Flaw(f"holds the token {token[0]} of the tokenizer or the chat template", _TEMPLATE_FIX)
    if not text and answer.has_reasoned and not may_be_cut(answer):
        fix = "set the model's own --reasoning-parser (vLLM, SGLang) or --reasoning-format (llama.cpp)"
        return Flaw("is all reasoning, with no content", fix)
    if not (text or answer.has_reasoned):
        return Flaw("is empty")
    text = text or answer.reasoning.strip()[:_LONGEST_READ]
    if _is_loop(text):
        return Flaw("repeats itself over and over")
    return Flaw("is garbage") if _is_garbage(text) else None


def first_turn(answer: Answer) -> Answer:
    """Return an answer without the further turns that a model writes if nothing stops it."""
    end = _NEXT_TURN.search(answer.text)
    return replace(answer, text=answer.text[: end.start()]) if end and end.start() else answer


def check_stray_nonsense(answers: Sequence[Answer]) -> Iterator[Violation]:
    """Report that many of a run's answers are empty or nonsense, as when one replica of several is broken."""
    bad = (answer for answer in answers if is_nonsense(first_turn(answer)) or _has_ended_empty(answer))
    # A small model may loop on one chat, however often that is sent.
    count, chats = len({answer.chat.text for answer in bad}), len({answer.chat.text for answer in answers})
    if count >= max(2, chats / 5):
        yield codes.DEGENERATE_TEXT.at(
            f"{count} of the run's {chats} prompts got an answer that is empty, garbage or a loop",
            expected="words",
            observed=f"{count} degenerate answers",
            fix=f"if there are several replicas, check each by itself; {codes.DEGENERATE_TEXT.fix}",
            severity=Severity.ERROR if count > 2 else Severity.WARNING,
        )


def is_nonsense(answer: Answer) -> bool:
    """Whether the answer is a loop or garbage."""
    text = answer.whole_text[:_LONGEST_READ]
    return _is_loop(text) or _is_garbage(text)


def _has_ended_empty(answer: Answer) -> bool:
    return answer.says_complete and not (answer.generated.strip() or may_be_cut(answer))


def _is_loop(text: str) -> bool:
    """Whether nearly all of the text is one piece, eight times or more, or a few pieces in any order."""
    # Prose that repeats itself only a little shrinks to about a third.
    if len(zlib.compress(encoded := text.encode(errors="replace"))) < len(encoded) / 8:
        return True
    tail = text[len(text) // 5 :]
    periods = range(1, len(tail) // 8 + 1)
    return len(text) >= 24 and any(tail.startswith(tail[period:]) for period in periods)


def _is_garbage(text: str) -> bool:
    # max_tokens may cut the last character in two.
    letters = "".join(text.rstrip("\ufffd").split()) or text
    broken = sum(
        letter == "\ufffd" or unicodedata.category(letter) in ("Cc", "Co", "Cs") for letter in letters
    )
    # Marks are the vowels of Indian scripts.
    readable = sum(unicodedata.category(letter)[0] in "LMN" for letter in letters)
    words = [word for word in text.split() if len(word) >= 4 and word.isascii()]
    unlike_words = sum(bool(_NO_WORD.search(word)) for word in words)
    return (
        broken > len(letters) / 10
        or (len(letters) >= 24 and readable < len(letters) / 3)
        or (len(words) >= 6 and unlike_words > len(words) / 3)
        or len(_scripts(letters)) >= 3
    )


def _scripts(text: str) -> list[str]:
    """List the writing systems of which the text has two letters or more."""
    names = (unicodedata.name(letter, "").partition(" ")[0] for letter in text if letter.isalpha())
    counts = Counter("CJK" if name in _EAST_ASIAN else name for name in names)
    return [script for script, count in counts.items() if count > 1]
