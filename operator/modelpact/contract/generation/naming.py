"""Whether a server has the model that a contract names."""

import re
from collections.abc import Sequence

from modelpact.api.scalars import closest_match
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import ListedModel, find_model
from modelpact.contract.generation.quoting import excerpt

_MOST_NAMED = 8
_NO_SUCH_MODEL = re.compile(
    r"(?i)(unknown|invalid|no such) model|model\b.{0,300}(not found|not exist|not supported|not available)"
)


def says_model_is_unknown(status: int, words: str) -> bool:
    """Whether a refusal is about the model's name, or about the address."""
    return status == 404 or bool(_NO_SUCH_MODEL.search(words))


def is_other_model(models: Sequence[ListedModel] | None, asked: str, answered: str) -> bool:
    """Whether the name in an answer is not the one asked for. Of listed models, it must be another's."""
    if models and (listed := find_model(models, asked)):
        return not listed.is_called(answered) and find_model(models, answered) is not None
    return bool(answered) and not ListedModel(answered).is_called(asked)


def model_not_found(name: str, served: Sequence[str], evidence: str) -> Violation:
    """Report a name that the server does not have. `served` are those that it has, as far as is known."""
    more = f" and {len(served) - _MOST_NAMED} more" if len(served) > _MOST_NAMED else ""
    names = ", ".join(map(excerpt, served[:_MOST_NAMED])) + more
    meant = served[0] if len(served) == 1 else closest_match(name, list(served))
    if served:
        fix = (
            f"set spec.endpoint.model to {excerpt(meant) if meant else 'one of those'}, or give the server "
            "this name: --served-model-name (vLLM, SGLang), --alias (llama.cpp), or `ollama cp`"
        )
    else:
        fix = "load the model, and check spec.endpoint.model and that the address is the API's, as in HOST/v1"
    return codes.MODEL_NOT_FOUND.at(
        f"the server does not serve {name}{f', but {names}' if served else ''}: {evidence}",
        field="spec.endpoint.model",
        expected=name,
        observed=names or None,
        fix=fix,
    )
