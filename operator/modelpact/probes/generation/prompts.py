"""The Prompts check: the user's own chats."""

from modelpact.api.generation import Prompt
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.generation.chat import Answer, Chat
from modelpact.contract.generation.endings import may_be_cut
from modelpact.contract.generation.prompts import check_prompt, is_satisfied
from modelpact.probes.context import InconclusiveError, SkippedError
from modelpact.probes.generation.context import SHORT_ANSWER, ChatContext


async def prompts(context: ChatContext) -> str:
    """Send each prompt, and look in its answer for what it must contain."""
    if not context.generation.prompts:
        raise SkippedError("spec.generation has no prompts")
    unfinished = []
    for index, prompt in enumerate(context.generation.prompts):
        field = f"spec.generation.prompts[{index}]"
        try:
            answer = await _answer_to(context, prompt, field)
        except ViolationError as error:
            if error.violation.field != field:  # It is not this prompt's fault.
                raise
            context.violations.append(error.violation)
            continue
        if may_be_cut(answer) and not answer.text.strip():
            unfinished.append(prompt.name)
        else:
            context.violations += check_prompt(prompt, answer, field, context.quote)
    if unfinished:
        raise InconclusiveError(
            f"the answer to {', '.join(unfinished)} was cut before any text; raise spec.generation.maxTokens"
        )
    return f"answered as they must be: {', '.join(prompt.name for prompt in context.generation.prompts)}"


async def _answer_to(context: ChatContext, prompt: Prompt, field: str) -> Answer:
    """Get a short answer, and a long one only if the short one was cut before it sufficed."""
    chat, what = Chat(prompt.messages, SHORT_ANSWER), f"the prompt {prompt.name}"
    with context.reporting_refusal(what, field):
        answer = await context.whole_answer(chat, what)
        if may_be_cut(answer) and not is_satisfied(prompt, answer):
            return await context.whole_answer(chat, what, at_length=True)
    return answer
