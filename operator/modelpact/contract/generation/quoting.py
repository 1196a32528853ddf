"""Put a server's text in a message: short, escaped, or not at all."""

import json
from collections.abc import Callable

# Turns generated text into words for a message.
Quote = Callable[[str], str]

LONGEST = 80


def excerpt(text: str) -> str:
    """Quote the start of a text, on one line, with what cannot be printed escaped."""
    quoted = json.dumps(text[:LONGEST] + "…" * (len(text) > LONGEST), ensure_ascii=False)
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in quoted)


def withheld(text: str) -> str:
    """Describe a text that may be another caller's."""
    return f"{len(text)} characters (not quoted, in case they are another caller's)" if text else '""'
