"""The ServedModel check: the server has the model that the contract names."""

from collections.abc import Sequence
from dataclasses import replace

from modelpact.contract.catalogue import ViolationError
from modelpact.contract.generation import naming
from modelpact.contract.generation.chat import ListedModel, find_model
from modelpact.contract.generation.context_length import check_listed_context
from modelpact.probes.context import InconclusiveError
from modelpact.probes.generation.answers import QUESTIONS, SHORT_QUESTION
from modelpact.probes.generation.context import ChatContext
from modelpact.protocols.openai.client import ChatRefusedError
from modelpact.protocols.server import BusyError, UnreachableError

_NO_MODEL = "modelpact-no-such-model"


async def served_model(context: ChatContext) -> str:
    """Look for the name in the server's list, and where that leaves doubt, see whether names count at all."""
    name, models = context.client.model, await context.client.models()
    listed = context.listed = find_model(models or (), name)
    context.violations += check_listed_context(listed, context.generation.context_length)
    if listed:
        length = f", with a context of {listed.context_length} tokens" if listed.context_length else ""
        evidence = f"the server lists {name}{length}"
    else:
        evidence = f"the server answers to {name}, and refuses a name that is made up"
    try:
        answered = (await context.whole_answer(QUESTIONS[0], SHORT_QUESTION)).model
    except (ChatRefusedError, ViolationError) as error:
        if listed:  # The Inference check reports the failure.
            return evidence
        if models or _is_about_the_name(error):
            raise _not_found(context, models, f"a chat under that name failed: {error}") from None
        raise InconclusiveError("the server lists no models, and answers no chat") from None
    is_other = naming.is_other_model(models, name, answered)
    if (listed and not is_other) or not await _takes_any_name(context):
        return evidence
    if is_other or models:
        served = models if models and not listed else [ListedModel(answered)]
        raise _not_found(context, served, "it answers to any name, even one that is made up")
    raise InconclusiveError("the server lists no models and answers to any name, so it may serve another")


def _is_about_the_name(error: Exception) -> bool:
    return isinstance(error, ChatRefusedError) and naming.says_model_is_unknown(error.status, error.words)


async def _takes_any_name(context: ChatContext) -> bool:
    try:
        await context.send(replace(QUESTIONS[0], max_tokens=16), "a chat with another name", _NO_MODEL)
    except (ChatRefusedError, UnreachableError) as error:
        # A gateway may answer 403 or 503 for a name that it has no route to.
        if isinstance(error, BusyError) and error.limits_rate:
            raise
        return False
    return True


def _not_found(context: ChatContext, models: Sequence[ListedModel] | None, evidence: str) -> ViolationError:
    served = [context.client.redact(model.name) for model in models or ()]
    return ViolationError(naming.model_not_found(context.client.model, served, evidence))
