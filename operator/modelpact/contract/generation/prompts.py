"""Whether the answer to one of the user's own prompts is what the contract asks for."""

from collections.abc import Iterator

from modelpact.api.generation import Prompt
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer
from modelpact.contract.generation.endings import may_be_cut
from modelpact.contract.generation.quoting import Quote, excerpt


def is_satisfied(prompt: Prompt, answer: Answer) -> bool:
    """Whether the answer has text, and in it what the prompt names."""
    return bool(answer.text.strip()) and (prompt.contains or "") in answer.text


def check_prompt(prompt: Prompt, answer: Answer, field: str, quote: Quote) -> Iterator[Violation]:
    """Report an answer that does not satisfy its prompt."""
    if is_satisfied(prompt, answer):
        return
    expected = excerpt(prompt.contains) if prompt.contains else "any text"
    fix = "check that the server has the right weights and chat template, or correct the prompt's contains"
    if prompt.contains and prompt.contains.casefold() in answer.text.casefold():
        fix = "the answer has it in another case: write contains as the model does"
    elif may_be_cut(answer):
        fix += (
            f"; the answer was cut at {answer.chat.max_tokens} tokens, which spec.generation.maxTokens raises"
        )
    yield codes.SAMPLE_MISMATCH.at(
        f"the answer to the prompt {prompt.name} lacks {expected}: it is {quote(answer.text.strip())}",
        field=field,
        expected=expected,
        observed=quote(answer.text.strip()),
        fix=fix,
    )
