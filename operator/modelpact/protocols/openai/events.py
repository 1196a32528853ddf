"""Split a stream of bytes into server-sent events, by the rules of the HTML standard. No I/O."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from modelpact.protocols.server import ReplyTooLargeError

# A CR at the very end may be the first half of a CRLF.
_LINE_END = re.compile(r"\r\n|\n|\r(?!\Z)")


@dataclass(frozen=True)
class Event:
    """One event. `is_error` if its type is `error`, or it has the `error:` field of older llama.cpp."""

    data: str
    is_error: bool = False


class EventParser:
    """Takes bytes as they arrive, split anywhere. Raises ReplyTooLargeError for an event over `limit`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._unended = self._data = ""
        self._is_error = False

    def feed(self, received: bytes) -> Iterator[Event]:
        *lines, self._unended = _LINE_END.split(self._unended + self._decoder.decode(received))
        for line in lines:
            name, _, value = line.partition(":")
            if name in ("data", "error"):
                self._data += value.removeprefix(" ") + "\n"
            self._is_error |= name == "error" or (name == "event" and value.strip() == "error")
            if not line:
                event, self._data, self._is_error = Event(self._data.strip(), self._is_error), "", False
                if event.data:
                    yield event
        if len(self._unended) + len(self._data) > self._limit:
            raise ReplyTooLargeError
