"""The Streaming check: a stream ends properly, and has the text of the plain answer."""

from dataclasses import replace

from modelpact.api.generation import Feature
from modelpact.api.status import Severity
from modelpact.contract.generation.chat import Answer, Chat
from modelpact.contract.generation.streams import StreamComparison, check_ending
from modelpact.contract.generation.usage import check_stream_usage
from modelpact.probes.context import InconclusiveError
from modelpact.probes.generation.answers import QUESTIONS, WELL_BEGUN, barely_begun
from modelpact.probes.generation.context import ChatContext

_WHAT = "a streamed chat"
_REFUSAL_FIX = "let streams through any gateway, or remove Streaming from spec.generation.features"
# Tokenizers split such characters, and a stream must not.
_ACCENTS = Chat.asking('Copy this text exactly: "Grüße, 你好世界 🦉 naïve café"', 48)


async def streaming(context: ChatContext) -> str:
    """Compare three chats both ways. If their answers drift, compare one that is too short to drift much."""
    field = context.feature_field(Feature.STREAMING)
    with context.reporting_refusal(_WHAT, field, _REFUSAL_FIX):
        plain = [await context.recall(WELL_BEGUN, _WHAT)]
        plain += [await context.whole_answer(chat, _WHAT) for chat in (_ACCENTS, QUESTIONS[0])]
        equal = sum([await _is_equal_when_streamed(context, answer) for answer in plain])
        if equal < len(plain) and context.params.verification.deterministic:
            await _is_equal_when_streamed(context, await barely_begun(context))
    # The answer to the question may be a single token, which shows little.
    if equal < 2:
        raise InconclusiveError(
            "streams end properly, but answers vary too much to be compared, or are empty"
        )
    return f"streams end properly, and have the plain answer's text in {equal} of {len(plain)} chats"


async def _is_equal_when_streamed(context: ChatContext, plain: Answer) -> bool:
    """Ask both ways until the answers agree or show a fault, which is added to the context."""
    comparison = StreamComparison([plain])
    while not (comparison.is_settled or _has_error(context)):
        answer = await context.send(replace(plain.chat, stream=comparison.needs_stream), _WHAT)
        (comparison.streamed if answer.stream else comparison.plain).append(answer)
        context.violations += check_ending(answer, plain) if answer.stream else ()
        if not context.params.verification.deterministic:
            break
    if comparison.is_settled and not _has_error(context):
        context.violations += comparison.violations(context.quote)
    if _has_error(context):
        return False
    was_asked = "stream_options" not in context.client.dialect.refused
    pair = comparison.match or (plain, comparison.streamed[0])
    context.violations += check_stream_usage(*pair, was_asked=was_asked)
    return comparison.shows_equality


def _has_error(context: ChatContext) -> bool:
    return any(violation.severity is Severity.ERROR for violation in context.violations)
