"""The ServedModel check: the server has the model that the contract names."""

from collections.abc import Sequence

from modelpact.contract.catalogue import ViolationError
from modelpact.contract.generation import naming
from modelpact.contract.generation.chat import Chat, ListedModel, find_model
from modelpact.contract.generation.context_length import check_listed_context
from modelpact.probes.context import InconclusiveError
from modelpact.probes.generation.answers import QUESTIONS, SHORT_QUESTION
from modelpact.probes.generation.context import ChatContext
from modelpact.protocols.openai.client import ChatRefusedError

_NO_MODEL = "modelpact-no-such-model"


async def served_model(context: ChatContext) -> str:
    """Look for the name in the server's list, and where that leaves doubt, see whether names count at all."""
    name, models = context.client.model, await context.client.models()
    listed = context.listed = find_model(models or (), name)
    context.violations += check_listed_context(listed, context.generation.context_length)
    try:
        answered = (await context.whole_answer(QUESTIONS[0], SHORT_QUESTION)).model
    except ChatRefusedError as error:
        if not listed and (models or naming.says_model_is_unknown(error.status, error.words)):
            raise _not_found(context, models, f"a chat was refused with {error}") from None
        answered = ""
    except ViolationError:  # The Inference check reports it.
        answered = ""
    is_other = naming.is_other_model(models, name, answered)
    if listed and not is_other:
        length = f", with a context of {listed.context_length} tokens" if listed.context_length else ""
        return f"the server lists {name}{length}"
    if not (answered or context.has_answered or models):
        raise InconclusiveError("the server lists no models, and answers no chat")
    if not await _takes_any_name(context):
        return f"the server answers to {name}, and refuses a name that is made up"
    if is_other or models:
        served = [ListedModel(answered)] if listed or not models else models
        raise _not_found(context, served, "it answers to any name, even one that is made up")
    raise InconclusiveError("the server lists no models and answers to any name, so it may serve another")


async def _takes_any_name(context: ChatContext) -> bool:
    try:
        await context.send(Chat(QUESTIONS[0].messages, max_tokens=4), "a chat with another name", _NO_MODEL)
    except ChatRefusedError:
        return False
    return True


def _not_found(context: ChatContext, models: Sequence[ListedModel] | None, evidence: str) -> ViolationError:
    served = [context.client.redact(model.name) for model in models or ()]
    return ViolationError(naming.model_not_found(context.client.model, served, evidence))
