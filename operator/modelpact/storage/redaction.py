"""Keep credentials out of messages and logs."""

import re
from collections.abc import Mapping

_SENSITIVE = re.compile(r"SECRET|TOKEN|PASSWORD|KEY|AUTHORIZATION|CONNECTION_STRING|AUTH_CONFIG|json$")
_ADDRESS = re.compile(r"[a-z][a-z0-9+]*://[^\s\"'<>]+")
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d+)?")
# Hiding anything shorter would garble ordinary words, and show the value by where it was hidden.
_SHORTEST = 8


def redact_uri(uri: str) -> str:
    """Return the address without its user, password and query."""
    parts = re.fullmatch(r"([A-Za-z][A-Za-z0-9+]*://)?(.*)", uri, re.DOTALL)
    assert parts is not None
    scheme, rest = parts[1] or "", parts[2]
    authority = re.split(r"[/?#]", rest)[0]
    if _HOST.fullmatch(authority.rpartition("@")[2]):
        rest = rest[authority.rfind("@") + 1 :]
    else:
        # Not a host and port: a password that holds a slash or a question mark, as AWS keys do.
        rest = re.sub(r"(?s)^.*@(?!sha256:)", "", rest)
    return scheme + re.split(r"[?#]", rest)[0]


def redact_text(text: str, environ: Mapping[str, str]) -> str:
    """Remove credentials and unprintable characters from text that a library or a server had a part in."""
    secrets = {
        value.strip()
        for name, value in environ.items()
        if _SENSITIVE.search(name) and not name.endswith("_FILE") and len(value.strip()) >= _SHORTEST
    }
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = _ADDRESS.sub(lambda address: redact_uri(address[0]), text)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
