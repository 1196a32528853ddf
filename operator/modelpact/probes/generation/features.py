"""The checks of what a request can enforce: JSON, a schema, and a tool call."""

from collections.abc import Callable
from dataclasses import replace

from modelpact.api.generation import Feature
from modelpact.api.schema import Json
from modelpact.contract import catalogue as codes
from modelpact.contract.generation import features
from modelpact.contract.generation.chat import Answer, Chat
from modelpact.contract.generation.streams import check_ending
from modelpact.probes.context import InconclusiveError
from modelpact.probes.generation.context import SHORT_ANSWER, ChatContext
from modelpact.protocols.openai.client import ChatRefusedError

_FORCED_CALL = "a chat that forces a tool call"
_MORE_ROOM = "raise spec.generation.maxTokens, or the server's own limit"


async def json_object(context: ChatContext) -> str:
    """Ask for prose under response_format json_object."""
    await _check_format(context, Feature.JSON_OBJECT, features.JSON_OBJECT, features.is_json_object)
    return "a request for prose was answered in JSON"


async def json_schema(context: ChatContext) -> str:
    """Ask for prose under a schema."""
    await _check_format(context, Feature.JSON_SCHEMA, features.JSON_SCHEMA, features.fits_schema)
    return "a request for prose was answered by the schema"


async def _check_format(
    context: ChatContext, feature: Feature, response_format: Json, holds: Callable[[Answer], bool | None]
) -> None:
    field, kind = context.feature_field(feature), response_format["type"]
    chat = Chat.asking(features.PROSE, SHORT_ANSWER // 2, response_format=response_format)
    what = f"a chat with response_format {kind}"
    with context.reporting_refusal(what, field, codes.FORMAT_NOT_ENFORCED.fix):
        answer = await context.whole_answer(chat, what)
        if holds(answer):
            again = [other async for other in context.repeats(answer, what)]
            answer = next((other for other in again if holds(other) is False), answer)
        if holds(answer) and context.can_stream:
            streamed = await context.send(replace(answer.chat, stream=True), f"{what}, streamed,")
            # A stream that breaks off is for the Streaming check to report.
            answer = streamed if streamed.finish_reason else answer
    if holds(answer) is None:
        raise InconclusiveError(f"the answer was cut before it showed its format; {_MORE_ROOM}")
    if not holds(answer):
        if context.has_found(codes.GENERATION_NEVER_STOPS) and features.runs_past_json(answer):
            raise InconclusiveError("the answer is JSON at first, and then does not stop, like the others")
        context.violations.append(features.format_not_enforced(answer, kind, field, context.quote))
    elif answer.has_inline_reasoning:
        context.violations.append(features.reasoning_before_json(field))


async def tools(context: ChatContext) -> str:
    """Force a call that the prompt does not need, and stream it too if streams are declared."""
    field = context.feature_field(Feature.TOOLS)
    with context.reporting_refusal(_FORCED_CALL, field, codes.TOOL_CALL_MISSING.fix):
        answer = await _forced_call(context, features.NO_NEED_OF_TOOL)
        if features.is_call_undecided(answer):
            # A small model may put the call off for as long as the grammar lets it.
            answer = await _forced_call(context, features.NEED_OF_TOOL, at_length=True)
        _check_call(context, answer, field)
        if not context.violations:
            async for other in context.repeats(answer, _FORCED_CALL):
                if not features.is_call_undecided(other):
                    _check_call(context, other, field)
        if context.violations or not context.can_stream:
            return "a forced call was made, with its arguments"
        streamed = await context.send(replace(answer.chat, stream=True), f"{_FORCED_CALL}, streamed,")
    context.violations += check_ending(streamed, answer)
    if streamed.finish_reason:
        _check_call(context, streamed, field)
    return "a forced call was made, with its arguments, both plain and streamed"


async def _forced_call(context: ChatContext, prompt: str, *, at_length: bool = False) -> Answer:
    """Force a call in the first way that the server takes. Raises ChatRefusedError if it takes none."""
    refusals = []
    for choice in features.TOOL_CHOICES:
        chat = Chat.asking(prompt, SHORT_ANSWER, tools=features.TOOLS, tool_choice=choice)
        try:
            return await context.whole_answer(chat, _FORCED_CALL, at_length=at_length)
        except ChatRefusedError as error:
            refusals.append(error)
    raise refusals[0]


def _check_call(context: ChatContext, answer: Answer, field: str) -> None:
    # Text that fills a long answer is no call, but reasoning or arguments that do may have led to one.
    if features.is_call_undecided(answer) and (answer.tool_calls or not answer.text.strip()):
        raise InconclusiveError(f"the answer was cut before a call was whole; {_MORE_ROOM}")
    context.violations += features.check_tool_call(answer, field, context.quote)
