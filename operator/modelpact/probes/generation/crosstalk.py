"""The Crosstalk check: no request's text is in another's answer."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from modelpact.api.endpoint import Depth
from modelpact.contract.generation.chat import Answer, Chat
from modelpact.contract.generation.markers import has_marker
from modelpact.contract.generation.quoting import withheld
from modelpact.contract.generation.text import check_text, is_nonsense
from modelpact.probes.context import InconclusiveError
from modelpact.probes.generation.context import SHORT_ANSWER, ChatContext

CONCURRENCY = 4
_ANSWER_TOKENS, _LONGER_ANSWER_TOKENS = 32, 256
# Long enough to fill several blocks of a prompt cache.
_SHARED_PREFIX = (
    "You help a clerk in a warehouse. Each parcel that arrives has a label with a short code of letters and "
    "digits. The clerk reads the code to you, and you write it back, so that the clerk can compare the two. "
    "Write the code and nothing else, and take care to copy every letter and every digit as it is.\n"
)
# About 50 tokens, with the marker at both ends. A small model that writes freely may not end.
_LONGER_TEXT = (
    'Copy this text exactly: "Parcel {marker} left the harbour at dawn, crossed the northern bridge by noon, '
    'and waited in a small shop until the evening, when its owner came to sign for parcel {marker}."'
)
_TOGETHER = f"one of {CONCURRENCY} requests sent together"


class _Echo(NamedTuple):
    marker: str
    answer: Answer


async def crosstalk(context: ChatContext) -> str:
    """Have requests repeat markers of their own. The context looks in every answer for those of others."""
    in_turn = [await _echo(context, _SHARED_PREFIX, "a request that starts like another") for _ in range(2)]
    together = []
    if context.params.depth is Depth.FULL:
        for prefix in ("", _SHARED_PREFIX):
            together += await _send_together(partial(_echo, context, prefix, _TOGETHER))
        await _send_together(partial(_echo_at_length, context))
    if not any(is_nonsense(echo.answer) for echo in in_turn):
        _check_batched_text(context, [echo.answer for echo in together])
    echoes = [*in_turn, *together]
    repeated = sum(has_marker(echo.answer, echo.marker) for echo in echoes)
    if 2 * repeated < len(echoes):
        raise InconclusiveError(
            f"only {repeated} of {len(echoes)} answers repeat their own code, so another's might not show"
        )
    context.is_isolated = context.is_isolated is not False
    how = f"in turn and {CONCURRENCY} at a time" if together else "in turn, with a shared prefix"
    return f"of {len(echoes)} requests, sent {how}, {repeated} repeated their own code, and none another's"


def _check_batched_text(context: ChatContext, answers: Sequence[Answer]) -> None:
    """Report text that degenerates only in a batch. A small model may loop on one code in several."""
    if sum(map(is_nonsense, answers)) > len(answers) / 2:
        context.violations += check_text(answers, "requests sent together", withheld)


async def _send_together(send: Callable[[], Awaitable[_Echo]]) -> list[_Echo]:
    requests = [asyncio.ensure_future(send()) for _ in range(CONCURRENCY)]
    try:
        return await asyncio.gather(*requests)
    finally:
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)


async def _echo(context: ChatContext, prefix: str, what: str) -> _Echo:
    marker = context.new_marker()
    max_tokens = SHORT_ANSWER if context.reasons else _ANSWER_TOKENS
    chat = Chat.asking(f"{prefix}Repeat this code exactly: {marker}", max_tokens)
    return _Echo(marker, await context.ask(chat, what))


async def _echo_at_length(context: ChatContext) -> _Echo:
    """Get an answer of some length, with room to end: another's text may come only late in it."""
    marker = context.new_marker()
    with context.reporting_refusal(_TOGETHER):
        chat = Chat.asking(_LONGER_TEXT.format(marker=marker), _ANSWER_TOKENS)
        return _Echo(marker, await context.longer_answer(chat, _TOGETHER, _LONGER_ANSWER_TOKENS))
