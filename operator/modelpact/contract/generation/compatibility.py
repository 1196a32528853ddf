"""Which changes to an EndpointContract of the protocol OpenAI break its clients."""

from collections.abc import Iterator

from modelpact.api.endpoint import EndpointContract, Protocol
from modelpact.api.generation import Generation
from modelpact.api.status import Severity, Violation
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.generation.context_length import FIELD as CONTEXT_FIELD

_FIX = "keep it until its clients have moved, or waive BreakingChange"


def generation_changes(old: EndpointContract, new: EndpointContract) -> Iterator[Violation]:
    """Yield a BreakingChange for each thing that clients of `old` may rely on, and `new` does not promise."""
    if old.spec.is_openai != new.spec.is_openai:
        protocols = (side.spec.endpoint.protocol or Protocol.V2_HTTP for side in (old, new))
        yield _change("spec.endpoint.protocol", "the protocol", *protocols)
        return
    if old.model_name != new.model_name:
        yield _change("spec.endpoint.model", "the model's name", old.model_name, new.model_name)
    before, after = (side.spec.generation or Generation() for side in (old, new))
    if before.context_length and not after.context_length:
        message = f"the context of {before.context_length} tokens is no longer promised, or checked"
        yield BREAKING_CHANGE.at(message, field=CONTEXT_FIELD, fix=_FIX, severity=Severity.WARNING)
    elif (after.context_length or 0) < (before.context_length or 0):
        yield _change(CONTEXT_FIELD, "the context's length", before.context_length, after.context_length)
    if dropped := [feature for feature in before.features if feature not in after.features]:
        yield BREAKING_CHANGE.at(
            f"{', '.join(dropped)} is no longer among the features, and clients that use it may fail",
            field="spec.generation.features",
            expected=", ".join(before.features),
            observed=", ".join(after.features) or "none",
            fix=_FIX,
        )


def _change(field: str, what: str, before: object, after: object) -> Violation:
    message = f"{what} changes from {before} to {after}, and clients that rely on it will fail"
    return BREAKING_CHANGE.at(message, field=field, expected=before, observed=after, fix=_FIX)
