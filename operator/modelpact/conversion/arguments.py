"""The command-line arguments that a manifest gives its server."""

import re
from collections.abc import Iterable

# The value, if any, follows an equals sign, or a space where a user wrote both as one argument.
_FLAG = re.compile(r"(--[A-Za-z][-\w.]*)(?:[= ](.*))?", re.DOTALL)


class Arguments:
    """Flags and their values. A dash and an underscore in a name are the same, as they are to vLLM."""

    def __init__(self, words: Iterable[object]) -> None:
        self._values: dict[str, list[str]] = {}
        # Each flag as it was written.
        self._written: dict[str, str] = {}
        values = None
        for word in map(str, words):
            if flag := _FLAG.fullmatch(word):
                key = flag[1].removeprefix("--").replace("-", "_")
                self._written[key] = flag[1]
                values = self._values.setdefault(key, [])
                values += [flag[2].strip()] if flag[2] else []
            elif values is None:
                self._written[""] = "the words before the first flag"
            else:
                values.append(word)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def take(self, *names: str) -> str | None:
        """Remove the first of these flags that has one value, and return the value."""
        for name in names:
            if len(set(self._values.get(name, ()))) == 1:
                del self._written[name]
                return self._values.pop(name)[0]
        return None

    def take_switch(self, name: str) -> bool:
        """Remove a flag that needs no value, and return whether it was on."""
        self._written.pop(name, None)
        values = self._values.pop(name, ["false"])
        return not values or values[-1].lower() not in ("false", "0")

    @property
    def remaining(self) -> list[str]:
        """The flags that were not taken. Their values are left out, since one may be a credential."""
        return list(self._written.values())
