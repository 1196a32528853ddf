"""Answers for the tests of the judging, in which a word is a token."""

from modelpact.contract.generation.chat import Answer, Chat, StreamEnd, Usage

PROMPT = "What is the capital of France?"


def answer(text, reason="stop", limit=128, tokens=None, prompt=PROMPT, **fields):
    counts = len(prompt.split()) + 10, len(text.split()) if tokens is None else tokens
    fields.setdefault("usage", Usage(*counts, sum(counts)))
    return Answer(Chat.asking(prompt, limit), text, finish_reason=reason, **fields)


def streamed(text, reason="stop", **fields):
    return answer(text, reason, **{"stream": StreamEnd(done=True)} | fields)


def found(violations):
    """The code of each violation, with a question mark if it is a Warning."""
    return [violation.code + "?" * (violation.severity == "Warning") for violation in violations]
