"""The checks of the context: a prompt that nearly fills it is read whole, and a longer one is not cut."""

from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.generation import context_length, refusals
from modelpact.contract.generation.chat import Answer, Chat
from modelpact.contract.generation.context_length import ANSWER_TOKENS, SHORT_PROMPTS, TokenScale
from modelpact.contract.generation.markers import has_marker
from modelpact.probes.context import InconclusiveError, SkippedError
from modelpact.probes.generation.context import ChatContext
from modelpact.protocols import server
from modelpact.protocols.openai.client import ChatRefusedError


async def context_filled(context: ChatContext) -> str:
    """Send a prompt that leaves just room for its answer."""
    declared = _declared(context)
    if listed := list(context_length.check_listed_context(context.listed, declared)):
        raise ViolationError(listed[0])
    scale = await _measure(context)
    if (sentences := scale.filling(declared)) < 1:
        raise InconclusiveError("the chat template alone nearly fills the declared context")
    try:
        counted = await _read_long_prompt(context, scale, sentences)
    except ChatRefusedError as error:
        fault = refusals.fitting_prompt_refused(scale.tokens(sentences), declared, error.status, error.words)
        raise ViolationError(fault) from None
    return f"a prompt of {counted} tokens was counted whole, and answered with max_tokens {ANSWER_TOKENS}"


async def context_exceeded(context: ChatContext) -> str:
    """Send a prompt that is too long. A server with a larger context may answer it, but only whole."""
    declared, scale = _declared(context), await _measure(context)
    sentences = scale.exceeding(declared)
    tokens = scale.tokens(sentences)
    try:
        counted = await _read_long_prompt(context, scale, sentences)
    except ChatRefusedError as error:
        if error.status not in range(400, 500):
            raise ViolationError(refusals.overlong_prompt_failed(tokens, error.status, error.words)) from None
        return f"a prompt of about {tokens} tokens was refused with HTTP {error.status}"
    return f"a prompt of {counted} tokens was counted whole, so the context is longer than declared"


def _declared(context: ChatContext) -> int:
    if context.generation.context_length is None:
        raise SkippedError("spec.generation.contextLength is left out")
    return context.generation.context_length


def _chat(context: ChatContext, sentences: int) -> Chat:
    return Chat.asking(context_length.long_prompt(sentences, context.marker), ANSWER_TOKENS)


async def _short_answers(context: ChatContext) -> dict[int, Answer]:
    what = "a prompt of a few sentences"
    return {sentences: await context.ask(_chat(context, sentences), what) for sentences in SHORT_PROMPTS}


async def _measure(context: ChatContext) -> TokenScale:
    answers = await _short_answers(context)
    if scale := TokenScale.of({sentences: answer.usage.prompt for sentences, answer in answers.items()}):
        return scale
    raise InconclusiveError("prompt_tokens is missing or does not follow the prompt, so none can be measured")


async def _read_long_prompt(context: ChatContext, scale: TokenScale, sentences: int) -> int:
    """Return the tokens that the server counts in a long prompt. Raises ViolationError if it was cut."""
    tokens = scale.tokens(sentences)
    what = f"a prompt of about {tokens} tokens"
    answer = await _send_long_prompt(context, _chat(context, sentences), what)
    if (counted := answer.usage.prompt) is None:
        raise InconclusiveError("the answer to the long prompt has no prompt_tokens")
    if scale.is_cut(sentences, counted):
        raise ViolationError(context_length.prompt_cut(tokens, counted, _declared(context)))
    # A model that is too weak to answer briefly may well miss the marker in a long prompt.
    shorts = (await _short_answers(context)).values()
    recalls = all(has_marker(short, context.marker) and short.says_complete for short in shorts)
    if recalls and not has_marker(answer, context.marker):
        # One miss may be chance, and a Warning is not confirmed by the suite.
        marker = context.new_marker()
        again = Chat.asking(context_length.long_prompt(sentences, marker), ANSWER_TOKENS)
        if not has_marker(await _send_long_prompt(context, again, what), marker):
            raise ViolationError(context_length.start_forgotten(tokens))
    return counted


async def _send_long_prompt(context: ChatContext, chat: Chat, what: str) -> Answer:
    """Send a long prompt. A slow server or an impatient gateway proves nothing about the context."""
    try:
        return await context.send(chat, what)
    except ViolationError as error:
        if error.violation.code != codes.INFERENCE_TIMEOUT.name:
            raise
        raise InconclusiveError(f"{error.violation.message}; raise spec.verification.timeout") from None
    except server.BusyError:
        raise
    except server.UnreachableError as error:
        # This raises the error again if the server is gone, and not only that request.
        with context.reporting_refusal(f"a short prompt after {what}"):
            await context.send(_chat(context, 1), f"a short prompt after {what}")
        raise InconclusiveError(f"{what} got no answer, though short ones do: {error}") from None
