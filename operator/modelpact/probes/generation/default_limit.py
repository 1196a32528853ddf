"""The DefaultLimit check: a chat with no max_tokens is not cut and called complete."""

from dataclasses import replace

from modelpact.api.endpoint import Depth
from modelpact.contract import catalogue as codes
from modelpact.contract.generation import endings
from modelpact.contract.generation.chat import Answer
from modelpact.contract.generation.usage import SLACK
from modelpact.probes.context import InconclusiveError, SkippedError
from modelpact.probes.generation.context import REPEATS, SHORT_ANSWER, ChatContext
from modelpact.protocols.openai.client import ChatRefusedError

_WHAT = "a chat with no max_tokens"


async def default_limit(context: ChatContext) -> str:
    """Ask again, with no max_tokens, for the longest answer so far. Drift may end one early, but not all."""
    if context.params.depth is Depth.LIGHT:
        raise SkippedError("only the full suite leaves max_tokens out: set spec.suite to Full")
    if context.has_found(codes.GENERATION_NEVER_STOPS):
        raise SkippedError("the answer might not end")
    longest = _longest_answer(context)
    limited = replace(longest.chat, stream=context.can_stream)
    unlimited = replace(limited, max_tokens=max(limited.max_tokens, SHORT_ANSWER), states_limit=False)
    try:
        for _ in range(REPEATS):
            answer = await context.send(unlimited, _WHAT)
            if not endings.ends_earlier(answer, longest):
                return _evidence(answer)
            # The longest may have drifted in a batch, so the texts are compared with a new one.
            whole = await context.send(limited, "a chat sent again")
            if not (endings.ends_earlier(answer, whole) and endings.is_start_of(answer, whole)):
                return _evidence(answer)
    except ChatRefusedError as error:
        raise InconclusiveError(f"{_WHAT} was refused with HTTP {error.status}") from None
    context.violations.append(endings.cut_by_default(answer))
    return ""


def _longest_answer(context: ChatContext) -> Answer:
    """Choose an answer that is safe to ask for with no limit: it has ended, or its stream can be closed."""
    plain = [answer for answer in context.history if not answer.stream and answer.chat.states_limit]
    safe = [answer for answer in plain if context.can_stream or not endings.may_be_cut(answer)]
    longest = max(safe, key=endings.length_of, default=None)
    if longest is None or endings.length_of(longest) <= endings.LEAST_SERVER_LIMIT + SLACK:
        raise InconclusiveError(
            "no answer was long enough to meet a limit of the server's, and safe to repeat"
        )
    return longest


def _evidence(answer: Answer) -> str:
    length = endings.length_of(answer)
    if answer.says_cut:
        return f"with no max_tokens, the server cuts an answer after {length} tokens, and says so"
    is_closed = answer.stream and answer.stream.endless
    if is_closed or length > endings.LEAST_SERVER_LIMIT + SLACK:
        return f"with no max_tokens, an answer went on for {length} tokens or more"
    raise InconclusiveError("with no max_tokens the answer was too short to meet a limit")
