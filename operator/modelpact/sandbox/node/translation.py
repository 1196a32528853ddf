"""From what a pod spec says to what a local process needs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")
_OWN_ADDRESS = r"(?<![\w.])(?P<address>0\.0\.0\.0|127\.0\.0\.1)(?!\w|\.\w)"
_PATH_START = r"""(?:(?<![^\s=:,;|&<>("'])|(?<=file://))"""


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand `$(NAME)` as Kubernetes does: `$$` is `$`, and an unknown name stays as written."""
    return _REFERENCE.sub(lambda found: "$" if found[1] is None else variables.get(found[1], found[0]), text)


@dataclass(frozen=True)
class Translation:
    """Stands in for network and mount namespaces, by rewriting addresses and mount paths in text."""

    address: str
    mounts: Mapping[str, str]

    def __call__(self, text: str) -> str:
        # One pass, since a host path may itself begin with a mount path. The deepest mount wins.
        paths = "|".join(re.escape(path) for path in sorted(self.mounts, key=len, reverse=True))
        pattern = f"{_OWN_ADDRESS}|{_PATH_START}(?:{paths})(?![\\w.-])" if paths else _OWN_ADDRESS
        return re.sub(
            pattern, lambda found: self.address if found["address"] else self.mounts[found[0]], text
        )
