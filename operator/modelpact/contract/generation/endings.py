"""Whether answers end, and whether the server says truly why they did."""

from collections.abc import Iterator, Sequence

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer
from modelpact.contract.generation.quoting import Quote
from modelpact.contract.generation.usage import SLACK, generated_tokens, words_in

# A model is not accused of never stopping unless it has had this many tokens to do so.
FAIR_LENGTH = 128
# The least limit that a server is known to put on answers by itself.
LEAST_SERVER_LIMIT = 16
_CLEARLY_FEWER = 8

_IGNORED_LIMIT_FIX = "upgrade the server, or have its gateway pass max_tokens on; no setting changes this"


def length_of(answer: Answer) -> int:
    """Return the tokens that an answer has at least."""
    return max(generated_tokens(answer) or 0, words_in(answer.whole_text))


def is_at_limit(answer: Answer) -> bool:
    """Whether the answer has used up its max_tokens, whatever its finish reason says."""
    return length_of(answer) >= answer.chat.max_tokens - SLACK


def may_be_cut(answer: Answer) -> bool:
    """Whether the finish reason or the length says that the answer is not whole."""
    return answer.says_cut or is_at_limit(answer)


def has_stopped(answer: Answer, others: Sequence[Answer]) -> bool:
    """Whether the model ended this answer itself."""
    return not may_be_cut(answer) or _is_falsely_cut(answer, others)


def never_stops(answers: Sequence[Answer], quote: Quote) -> Violation:
    """Report short questions of which none was answered to an end. The last answer is the longest."""
    last = answers[-1]
    return codes.GENERATION_NEVER_STOPS.at(
        f"no question that asks for one word got an answer that ends, in {len(answers)} tries with up to "
        f"{last.chat.max_tokens} tokens: the last was {quote(last.text)}",
        expected="finish_reason stop",
        observed=f"cut at {generated_tokens(last) or last.chat.max_tokens} tokens",
    )


def runs_past(answer: Answer, ended: Answer) -> bool:
    """Whether an answer has all the text of one that ended, and goes on until a fair max_tokens cuts it."""
    is_long = length_of(answer) >= max(FAIR_LENGTH - SLACK, 2 * length_of(ended))
    return is_long and is_at_limit(answer) and answer.text.strip().startswith(ended.text.strip())


def stops_only_sometimes(answer: Answer, ended: Answer) -> Violation:
    """Report an answer that runs past the end of another to the same question."""
    return codes.GENERATION_NEVER_STOPS.at(
        f"the answer to one question sometimes ends after {length_of(ended)} tokens, and sometimes goes on "
        f"from there until max_tokens {answer.chat.max_tokens} cuts it",
        expected="finish_reason stop",
        observed=f"cut at {answer.chat.max_tokens} tokens",
        fix=f"if there are several replicas, check each by itself; {codes.GENERATION_NEVER_STOPS.fix}",
    )


def ends_earlier(answer: Answer, other: Answer) -> bool:
    """Whether an answer is called complete, and has fewer tokens than another."""
    return answer.says_complete and length_of(answer) + SLACK < length_of(other)


def is_start_of(answer: Answer, other: Answer) -> bool:
    """Whether another answer starts with this one's text, whose last character a limit may have split."""
    return other.whole_text.startswith(answer.whole_text.rstrip("\ufffd"))


def cut_by_default(answer: Answer) -> Violation:
    """Report a server whose own limit cuts answers that it calls complete."""
    return codes.FINISH_REASON_WRONG.at(
        f"with no max_tokens an answer is cut after {length_of(answer)} tokens and has finish_reason "
        f"{answer.finish_reason}, so clients take it for complete",
        expected="the whole answer, or length",
        observed=answer.finish_reason,
        fix="have clients send max_tokens, or raise the default of the server or its gateway: "
        "--default-max-tokens (Triton's OpenAI frontend). Upgrade the part that says stop",
    )


def endless(what: str, max_tokens: int) -> Violation:
    """Report an answer that was not read to its end."""
    return codes.GENERATION_NEVER_STOPS.at(
        f"the answer to {what} went on far beyond what max_tokens {max_tokens} can hold",
        expected=f"at most {max_tokens} tokens",
        observed="more than was read",
        fix=_IGNORED_LIMIT_FIX,
    )


def check_limit_kept(answer: Answer) -> Iterator[Violation]:
    """Report an answer with more text than its max_tokens can hold."""
    limit, words, count = answer.chat.max_tokens, words_in(answer.text), generated_tokens(answer) or 0
    # A count that is too high may be the only fault, so the text must bear it out.
    is_long = words > limit or len(answer.text.encode()) > 16 * limit
    if words > 2 * limit or (is_long and count > limit + SLACK and not answer.has_reasoned):
        yield codes.GENERATION_NEVER_STOPS.at(
            f"an answer has {max(words, count)} tokens or more, although max_tokens is {limit}",
            expected=f"at most {limit} tokens",
            observed=max(words, count),
            fix=_IGNORED_LIMIT_FIX,
        )


def is_proved_cut(short: Answer, longer: Answer) -> bool:
    """Whether max_tokens cut an answer, as one to the same chat with a higher limit shows."""
    text, whole = short.whole_text.rstrip("\ufffd"), longer.whole_text
    if words_in(short.text) > short.chat.max_tokens + SLACK:
        return False
    # Reasoning may be hidden, and then only the counts show it.
    if len(whole) <= len(text) and length_of(longer) <= length_of(short) + SLACK:
        return False
    # The shorter may have drifted, and ended by itself.
    return is_at_limit(short) or short.says_cut or (bool(text) and is_start_of(short, longer))


def check_finish_reasons(answers: Sequence[Answer], cut: Sequence[Answer]) -> Iterator[Violation]:
    """Check the answers' finish reasons. `cut` are those that max_tokens is known to have cut."""
    if wrong := next((answer for answer in cut if answer.says_complete), None):
        yield codes.FINISH_REASON_WRONG.at(
            f"an answer that max_tokens {wrong.chat.max_tokens} cut has finish_reason {wrong.finish_reason}, "
            "so clients take it for complete",
            expected="length",
            observed=wrong.finish_reason,
        )
    for answer in answers:
        if answer.finish_reason is None:
            yield codes.FINISH_REASON_WRONG.at(
                "an answer has no finish_reason", expected="stop or length", observed="none"
            )
        elif _is_falsely_cut(answer, answers):
            yield codes.FINISH_REASON_WRONG.at(
                f"an answer that ended well below its max_tokens of {answer.chat.max_tokens} has "
                f"finish_reason {answer.finish_reason}, so clients take it for cut",
                expected="stop",
                observed=answer.finish_reason,
            )


def _is_falsely_cut(answer: Answer, others: Sequence[Answer]) -> bool:
    """Whether an answer is called cut, though neither max_tokens nor a limit of the server's can have."""
    if not (answer.says_cut and answer.text.strip()):
        return False
    count = generated_tokens(answer) or 0
    if count < words_in(answer.whole_text):  # It cannot be trusted, but no token is less than a byte.
        count = len(answer.whole_text.encode())
    # Some servers leave reasoning out of the count.
    if count + (answer.usage.reasoning or 0) + _CLEARLY_FEWER > answer.chat.max_tokens:
        return False
    return count < LEAST_SERVER_LIMIT - SLACK or any(_gets_further(other, answer, count) for other in others)


def _gets_further(other: Answer, answer: Answer, count: int) -> bool:
    """Whether another answer shows that no limit on answers, or on the context, lies at `count` tokens."""
    more = length_of(other) - count
    more_in_prompt = (other.usage.prompt or 0) - (answer.usage.prompt or 0)
    return min(more, more + more_in_prompt) > 2 * SLACK
