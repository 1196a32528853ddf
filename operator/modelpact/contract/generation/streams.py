"""Tell a stream that loses or doubles text from answers that drift.

Greedy answers may change with batching and with prompt caches. That befalls plain and streamed answers alike,
so a difference is a fault only if it follows the way of asking, or leaves the count of tokens as it was.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from modelpact.api.scalars import common_start
from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer
from modelpact.contract.generation.quoting import Quote
from modelpact.contract.generation.usage import words_in

# Answers of each kind: before drift is given up on, and before a difference between the kinds is believed.
# By chance, all of one kind are shorter than all of the other once in 3,432 times.
_ENOUGH_SAMPLES, _MOST_SAMPLES = 4, 7
# After a difference, two texts are in step again if so many characters agree within this distance.
_IN_STEP, _FURTHEST_SKIP = 12, 48
_LOSES, _ADDS = "loses text", "doubles or adds text"

_ENDING_FIX = (
    "read the server's log for an error during the stream, and check that no gateway buffers streams or ends "
    "them early, as NGINX's proxy_buffering and proxy_read_timeout do"
)


def check_ending(streamed: Answer, plain: Answer) -> Iterator[Violation]:
    """Report a stream that does not end as clients expect. `plain` is the same chat's answer, unstreamed."""
    end = streamed.stream
    assert end, "only a stream has an ending"
    if end.fault or (plain.finish_reason and not streamed.finish_reason):
        fault = end.fault or "ended with no finish_reason, so clients cannot tell whether it is whole"
        yield codes.STREAM_MISMATCH.at(
            f"the stream {fault}",
            expected="a finish_reason, then [DONE]",
            observed=f"a stream that {fault}",
            fix=_ENDING_FIX,
        )
    elif not end.done:
        yield codes.STREAM_MISMATCH.at(
            "the stream has a finish_reason but no `data: [DONE]`, which some clients wait for",
            fix="upgrade the server, or the gateway that rewrites its streams",
            severity=Severity.WARNING,
        )


@dataclass
class StreamComparison:
    """The plain and the streamed answers to one chat."""

    plain: list[Answer] = field(default_factory=list)
    streamed: list[Answer] = field(default_factory=list)

    @property
    def match(self) -> tuple[Answer, Answer] | None:
        """A plain answer and a stream that have the same text, if there are any."""
        pairs = ((plain, streamed) for plain in self.plain for streamed in self.streamed)
        return next((pair for pair in pairs if _are_equal(*pair)), None)

    @property
    def shows_equality(self) -> bool:
        """Whether a stream has had a plain answer's text, and none looked damaged."""
        return bool(self.match and self.match[0].whole_text) and not self._damaged

    @property
    def is_settled(self) -> bool:
        """Whether further answers are not needed."""
        samples = min(len(self.plain), len(self.streamed))
        if len(self._damaged) > 1:
            return samples > 1
        if self.match:
            return not self._damaged or samples >= _MOST_SAMPLES
        return samples >= _MOST_SAMPLES or (samples >= _ENOUGH_SAMPLES and not self._consistent_difference())

    @property
    def needs_stream(self) -> bool:
        """Whether to stream next. The turns go in pairs, lest each kind meet its own of two replicas."""
        return (len(self.plain) + len(self.streamed)) % 4 in (1, 2)

    def violations(self, quote: Quote) -> Iterator[Violation]:
        """Report what the answers prove of the stream."""
        if len(self._damaged) > 1:
            yield _mismatch(*self._damaged[0], quote)
        elif self.match:
            yield from _check_same_reason(*self.match)
        elif how := self._consistent_difference():
            yield _mismatch(how, self.plain[0], self.streamed[0], quote)

    @property
    def _damaged(self) -> list[tuple[str, Answer, Answer]]:
        """The streams that are a plain answer, of as many tokens, with pieces taken out or put in."""
        found = []
        for streamed in self.streamed:
            if not any(_are_equal(plain, streamed) for plain in self.plain):
                found += [
                    (how, plain, streamed) for plain in self.plain if (how := _damage(plain, streamed))
                ][:1]
        return found

    def _consistent_difference(self) -> str | None:
        """Say how all the streams differ from all the plain answers, if chance would hardly do that."""
        plain, streamed = _texts(self.plain), _texts(self.streamed)
        if not all(plain):
            return None
        if all("\ufffd" in text for text in streamed) and not any("\ufffd" in text for text in plain):
            return "breaks characters that span two tokens"
        if len(set(plain)) == len(set(streamed)) == 1:
            return "has other text"
        if max(map(words_in, streamed)) < min(map(words_in, plain)):
            return _LOSES
        if min(map(words_in, streamed)) > max(map(words_in, plain)):
            return _ADDS
        skips = {_first_skip(plain, text) for text in streamed}
        return skips.pop() if len(skips) == 1 else None


def _texts(answers: Sequence[Answer]) -> list[str]:
    """Return the texts to compare. Servers differ in where they put reasoning that was cut."""
    # max_tokens may cut the last character in two, which a stream holds back.
    return [(answer.text.strip() or answer.whole_text).rstrip("\ufffd").rstrip() for answer in answers]


def _are_equal(plain: Answer, streamed: Answer) -> bool:
    return len(set(_texts([plain, streamed]))) == 1 or plain.whole_text == streamed.whole_text


def _damage(plain: Answer, streamed: Answer) -> str | None:
    counts = plain.usage.completion, streamed.usage.completion
    is_as_long = (plain.says_cut and streamed.says_cut) or (None not in counts and counts[0] == counts[1])
    whole, received = _texts([plain, streamed])
    if not (is_as_long and whole) or plain.has_reasoned or streamed.has_reasoned:
        return None
    if _is_subsequence(received, whole):
        return _LOSES
    return _ADDS if _is_subsequence(whole, received) else None


def _is_subsequence(part: str, whole: str) -> bool:
    rest = iter(whole)
    return all(letter in rest for letter in part)


def _first_skip(plain_texts: Sequence[str], streamed: str) -> str | None:
    """Say whether a stream first leaves the plain answers by skipping or adding a piece. Drift may follow."""
    start, plain = max((common_start(text, streamed), text) for text in plain_texts)
    for how, one, other in ((_LOSES, streamed, plain), (_ADDS, plain, streamed)):
        piece = one[start : start + _IN_STEP]
        if len(piece) == _IN_STEP and piece in other[start : start + _FURTHEST_SKIP]:
            return how
    return None


def _check_same_reason(plain: Answer, streamed: Answer) -> Iterator[Violation]:
    if (plain.says_cut and streamed.says_complete) or (plain.says_complete and streamed.says_cut):
        yield codes.FINISH_REASON_WRONG.at(
            f"one answer has finish_reason {plain.finish_reason} when plain, and {streamed.finish_reason} "
            "when streamed",
            expected=plain.finish_reason,
            observed=streamed.finish_reason,
        )


def _mismatch(how: str, plain: Answer, streamed: Answer, quote: Quote) -> Violation:
    texts = _texts([plain, streamed])
    agreed = common_start(*texts)
    expected, observed = (quote(text[max(agreed - 16, 0) :]) for text in texts)
    return codes.STREAM_MISMATCH.at(
        f"the stream {how}: near character {agreed} the plain answer has {expected}, "
        f"and the stream {observed}",
        expected=expected,
        observed=observed,
    )
