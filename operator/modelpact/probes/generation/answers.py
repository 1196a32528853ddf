"""The checks of plain answers: that they come, are text, end, say why, and are counted rightly."""

import re
from collections.abc import Sequence
from dataclasses import replace

from modelpact.contract.generation import endings, usage
from modelpact.contract.generation.chat import Answer, Chat
from modelpact.contract.generation.quoting import excerpt
from modelpact.contract.generation.refusals import is_about_length
from modelpact.contract.generation.text import check_stray_nonsense, check_text, first_turn, is_nonsense
from modelpact.probes.context import InconclusiveError
from modelpact.probes.generation.context import REPEATS, SHORT_ANSWER, ChatContext
from modelpact.protocols.openai.client import ChatRefusedError

SHORT_QUESTION, LONG_TASK = "a short question", "a request for a long answer"
# With what a right answer has.
_FACTS = {
    "What is the capital of France? Answer with one word.": r"par[ií][sg]|巴黎|パリ|париж",
    "What is 2 + 2? Answer with one number.": r"\b(4|four)\b",
    "Which planet do we live on? Answer with one word.": r"earth",
}
QUESTIONS = [Chat.asking(question, SHORT_ANSWER) for question in _FACTS]
# Its answer is long, and has little room to drift. The prompt is long too, which prompt_tokens must show.
_COUNTING = (
    "Count from 1 to 200. Write every number in turn, with a comma and a space after it. Do not leave any "
    "number out, do not stop before the last one, and do not write anything else before or after the numbers."
)
WELL_BEGUN = Chat.asking(_COUNTING, 32)


async def inference(context: ChatContext) -> str:
    """Send one chat."""
    await _answer_to(context, QUESTIONS[0])
    refused = sorted(context.client.dialect.refused)
    return "a chat was answered" + (f", once sent without {' and '.join(refused)}" if refused else "")


async def text(context: ChatContext) -> str:
    """Check that the answers to simple questions are not degenerate."""
    answers = await _short_answers(context)
    if not any(endings.has_stopped(answer, answers) for answer in answers):
        answers = list(map(first_turn, answers))  # The rest is for the Stopping check.
    context.violations += check_text(answers, "simple questions", context.quote)
    if not (right := _count_right(answers)):
        raise InconclusiveError(
            "no simple question got the answer that is known, so the text may be nonsense"
        )
    return f"{right} of {len(answers)} simple questions were answered rightly"


async def stability(context: ChatContext) -> str:
    """Check that few of the run's answers in prose are degenerate. It sends nothing."""
    # What a format, a tool or the user asks for need not be prose.
    own_prompts = [prompt.messages for prompt in context.generation.prompts]
    plain = (answer for answer in context.history if not answer.chat.options)
    prose = [answer for answer in plain if answer.chat.messages not in own_prompts]
    # A small model may loop if it is given room to.
    prose = [answer for answer in prose if context.reasons or answer.chat.max_tokens <= SHORT_ANSWER]
    context.violations += check_stray_nonsense(prose)
    return f"few or none of the run's {len(prose)} answers in prose are degenerate"


async def stopping(context: ChatContext) -> str:
    """Check that the model ends an answer by itself. A model that rambles gets more room."""
    answers = await _short_answers(context)
    if not any(endings.has_stopped(answer, answers) for answer in answers):
        if all(map(is_nonsense, answers)) and not _count_right(answers):
            raise InconclusiveError("the answers do not end, but they are degenerate from their start")
        answers.append(await _answer_to(context, QUESTIONS[0], at_length=True))
    if stopped := [answer for answer in answers if endings.has_stopped(answer, answers)]:
        await _check_always_stops(context, min(stopped, key=endings.length_of))
        return f"the model ended {len(stopped)} of {len(answers)} answers to short questions by itself"
    last = answers[-1]
    if not last.text.strip() or (usage.generated_tokens(last) or last.chat.max_tokens) < endings.FAIR_LENGTH:
        raise InconclusiveError(
            "every answer was cut early, or while the model was reasoning; raise spec.generation.maxTokens, "
            "or the server's own limit"
        )
    context.violations.append(endings.never_stops(answers, context.quote))
    return ""


async def _check_always_stops(context: ChatContext, ended: Answer) -> None:
    """Ask a question again. If its answer now runs on, it may only have drifted, so it gets more room."""
    with context.reporting_refusal(SHORT_QUESTION):
        again = [answer async for answer in context.repeats(ended, SHORT_QUESTION)]
        if not any(endings.runs_past(answer, ended) for answer in again):
            return
        for _ in range(2 * REPEATS):
            context.forget_answers()
            answer = await context.whole_answer(ended.chat, SHORT_QUESTION, at_length=True)
            if endings.runs_past(answer, ended):
                context.violations.append(endings.stops_only_sometimes(answer, ended))
                return


async def finish_reason(context: ChatContext) -> str:
    """Check that an answer is called cut if, and only if, it is."""
    answers = await _short_answers(context)
    short, longer = await _begun_answers(context)
    context.violations += endings.check_limit_kept(short)
    with context.reporting_refusal(LONG_TASK):
        shorts = [short, *[answer async for answer in context.repeats(short, LONG_TASK)]]
    cut = [answer for answer in shorts if endings.is_proved_cut(answer, longer)]
    context.violations += endings.check_finish_reasons([*answers, *shorts, longer], cut)
    if not short.says_cut:
        why = f"has finish_reason {excerpt(short.finish_reason or '')}" if cut else "could not be had"
        raise InconclusiveError(f"an answer that max_tokens cuts {why}")
    if not (complete := next((answer for answer in answers if answer.says_complete), None)):
        raise InconclusiveError("a cut answer is called cut, but no answer was called complete")
    return (
        f"a cut answer has finish_reason {short.finish_reason}, and a complete one {complete.finish_reason}"
    )


async def token_usage(context: ChatContext) -> str:
    """Check the counts of tokens against each other, the texts and max_tokens."""
    short, longer = await _begun_answers(context)
    answers = [*await _short_answers(context), short, longer]
    context.violations += usage.check_usage(answers)
    if endings.is_proved_cut(short, longer):
        context.violations += usage.check_cut_usage(short)
    return f"the counts of {len(answers)} answers add up, and fit their texts"


def _count_right(answers: Sequence[Answer]) -> int:
    pairs = zip(_FACTS.values(), answers, strict=True)
    return sum(bool(re.search(fact, answer.text, re.IGNORECASE)) for fact, answer in pairs)


async def _answer_to(context: ChatContext, question: Chat, *, at_length: bool = False) -> Answer:
    with context.reporting_refusal(SHORT_QUESTION):
        return await context.whole_answer(question, SHORT_QUESTION, at_length=at_length)


async def _short_answers(context: ChatContext) -> list[Answer]:
    return [await _answer_to(context, question) for question in QUESTIONS]


async def barely_begun(context: ChatContext) -> Answer:
    """Get the first few tokens of a long answer. Some servers refuse a max_tokens below 16."""
    with context.reporting_refusal(LONG_TASK):
        try:
            return await context.recall(replace(WELL_BEGUN, max_tokens=4), LONG_TASK)
        except ChatRefusedError as error:
            if not is_about_length(error.words):
                raise
        return await context.recall(replace(WELL_BEGUN, max_tokens=16), LONG_TASK)


async def _begun_answers(context: ChatContext) -> tuple[Answer, Answer]:
    return await barely_begun(context), await context.ask(WELL_BEGUN, LONG_TASK)
