"""Write a model's classes and categories as a contract's values."""

from typing import Any

from pydantic import ValidationError

from modelpact.api.contract import Values

_LONGEST_LABEL = 256


def one_of(choices: list[Any]) -> Values | None:
    """Return `oneOf` for these values, or None if a contract cannot list them."""
    try:
        return Values(one_of=list(dict.fromkeys(choices)))
    except ValidationError:
        return None


def suits_contract(label: Any) -> bool:
    """Return whether a class can be one of a tensor's `labels`."""
    return (
        isinstance(label, str | int | float)
        and 0 < len(str(label)) <= _LONGEST_LABEL
        and str(label).isprintable()
    )
