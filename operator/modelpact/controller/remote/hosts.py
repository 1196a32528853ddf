"""The hosts that an administrator lets the operator connect to. No I/O."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

_PATTERN = re.compile(r"((\*\.[-a-z0-9]+\.)?[-a-z0-9]+(\.[-a-z0-9]+)*)(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class AllowedHosts:
    """The allowlist of `--allow-host`. Raises ValueError for a pattern that is malformed or too wide."""

    # Each is HOST or *.DOMAIN, with or without :PORT, or a network such as 10.1.0.0/16.
    patterns: Sequence[str] = ()

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            if not _PATTERN.fullmatch(pattern.lower()):
                try:
                    ip_network(pattern)
                except ValueError:
                    raise ValueError(
                        f"{pattern} is not a host, *.DOMAIN.TLD (each with or without :PORT) or a network"
                    ) from None

    def allow(self, host: str, port: int) -> bool:
        host = host.lower().removesuffix(".")
        return any(_matches(pattern.lower(), host, port) for pattern in self.patterns)


def _matches(pattern: str, host: str, port: int) -> bool:
    parts = _PATTERN.fullmatch(pattern)
    if parts is None:
        # A name never matches a network, since whoever owns the name can change its address.
        with suppress(ValueError):
            return ip_address(host) in ip_network(pattern)
        return False
    name, only_port = parts[1], parts[4]
    if only_port and int(only_port) != port:
        return False
    if name.startswith("*"):
        # Any tenant can make a Service's name an alias of any host, so no wildcard covers one.
        return host.endswith(name[1:]) and "svc" not in host.split(".")
    return host == name


def own_service(host: str, namespace: str) -> str | None:
    """Return the name of the Service in this namespace that a host name refers to, if any."""
    name, _, rest = host.lower().removesuffix(".").partition(".")
    return name if rest == namespace or f"{rest}.".startswith(f"{namespace}.svc.") else None
