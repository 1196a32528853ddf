"""Whether a server's counts of tokens can be true. No tokenizer is at hand, so texts give only bounds."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer

# Servers differ in whether they count the token that ends an answer.
SLACK = 1


def words_in(text: str) -> int:
    """Count words. Nearly every tokenizer needs a token for each."""
    return len(text.split())


def generated_tokens(answer: Answer) -> int | None:
    """Return the server's count of an answer's tokens, unless it is missing or too low for the text."""
    count = answer.usage.completion
    return count if count and 2 * count >= words_in(answer.text) else None


def check_usage(answers: Sequence[Answer]) -> Iterator[Violation]:
    """Check each answer's counts, and those of their prompts against each other."""
    for answer in answers:
        yield from _check_counts(answer)
    counted = [(answer.chat.text, answer.usage.prompt) for answer in answers if answer.usage.prompt]
    for (text, count), (other_text, other_count) in permutations(counted, 2):
        more_words = words_in(text) - words_in(other_text)
        if text == other_text and count != other_count:
            message = f"one prompt was counted as {count} tokens, and then as {other_count}"
            yield _mismatch(message, count, other_count)
        elif more_words >= 16 and count - other_count < more_words // 2:
            message = (
                f"prompt_tokens is {other_count} for one prompt, and {count} with {more_words} more words"
            )
            yield _mismatch(message, f"at least {other_count + more_words // 2}", count)


def check_cut_usage(cut: Answer) -> Iterator[Violation]:
    """Check the count of an answer that max_tokens is known to have cut."""
    count, limit = cut.usage.completion, cut.chat.max_tokens
    if count is None or abs(count - limit) <= SLACK:
        return
    # Some servers leave reasoning out of max_tokens, and some out of completion_tokens.
    most_with_reasoning = limit + len(cut.reasoning.encode()) + (cut.usage.reasoning or 0)
    if not cut.has_reasoned or count > most_with_reasoning:
        yield _mismatch(f"an answer cut at max_tokens {limit} has completion_tokens {count}", limit, count)


def check_stream_usage(plain: Answer, streamed: Answer, *, was_asked: bool) -> Iterator[Violation]:
    """Check a stream's counts. `was_asked` is false if the server refuses stream_options."""
    usage, plain_usage = streamed.usage, plain.usage
    if plain_usage.completion is None or (usage.completion is None and not was_asked):
        return
    if usage.completion is None:
        yield codes.USAGE_MISMATCH.at(
            "a stream has no usage, although stream_options.include_usage asks for it",
            fix="upgrade the server, or have its gateway pass stream_options on; vLLM also has "
            "--enable-force-include-usage",
            severity=Severity.WARNING,
        )
        return
    yield from _check_counts(streamed)
    if usage.prompt != plain_usage.prompt:
        message = (
            f"one prompt is {plain_usage.prompt} tokens in a plain answer, and {usage.prompt} in a stream"
        )
        yield _mismatch(message, plain_usage.prompt, usage.prompt)
    if streamed.whole_text == plain.whole_text and abs(usage.completion - plain_usage.completion) > SLACK:
        message = f"one answer is {plain_usage.completion} tokens when plain, and {usage.completion} streamed"
        yield _mismatch(message, plain_usage.completion, usage.completion)


def _check_counts(answer: Answer) -> Iterator[Violation]:
    usage = answer.usage
    if usage.prompt is None or usage.completion is None or usage.total is None:
        counts = {"prompt": usage.prompt, "completion": usage.completion, "total": usage.total}
        missing = ", ".join(f"{name}_tokens" for name, count in counts.items() if count is None)
        yield _mismatch(f"an answer's usage lacks {missing}", "three counts", f"no {missing}")
        return
    added = usage.prompt + usage.completion
    if usage.total not in (added, added + (usage.reasoning or 0)):
        message = (
            f"total_tokens is {usage.total}, for {usage.prompt} of prompt and {usage.completion} of answer"
        )
        yield _mismatch(message, added, usage.total)
    for name, count, text in (
        ("prompt_tokens", usage.prompt, answer.chat.text),
        ("completion_tokens", usage.completion, answer.text),
    ):
        if 2 * count < (words := words_in(text)):
            yield _mismatch(f"{name} is {count} for a text of {words} words", f"about {words} or more", count)


def _mismatch(message: str, expected: object, observed: object) -> Violation:
    return codes.USAGE_MISMATCH.at(message, expected=expected, observed=observed)
