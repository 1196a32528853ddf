"""Inert descriptions of what a pickle would build. A value that was not kept, or is not there, is None."""

from dataclasses import dataclass
from typing import Any, NamedTuple


class Global(NamedTuple):
    """A class or a function that the pickle names."""

    module: str
    name: str

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


UNKNOWN = Global("", "")


class Items(list[Any]):
    """The first items of a list or a set."""

    total = 0


class Entries(dict[Any, Any]):
    """The first entries of a dict, of those whose keys are text or integers."""

    total = 0


@dataclass(eq=False, slots=True, repr=False)
class Instance:
    """The result of calling a class or a function, and the state that it is then given."""

    origin: Global
    arguments: tuple[Any, ...] = ()
    state: Any = None
    # The array's data, for joblib's wrapper of an array.
    payload: Any = None

    @property
    def attributes(self) -> dict[Any, Any]:
        # An object with slots has two dicts.
        state = self.state[0] if type(self.state) is tuple and self.state else self.state
        return state if isinstance(state, dict) else {}

    def get(self, *names: str) -> Any:
        """Return the first of these attributes that is set."""
        return next((value for name in names if (value := self.attributes.get(name)) is not None), None)


def follow(value: Any, *names: str) -> Any:
    """Return an attribute of an attribute, and so on."""
    for name in names:
        value = value.get(name) if isinstance(value, Instance) else None
    return value
