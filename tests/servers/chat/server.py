"""A server that speaks OpenAI's chat API, on loopback. It is healthy until it is given faults."""

import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.servers.chat.exchange import Exchange
from tests.servers.web import web_server


class Sometimes(NamedTuple):
    """A trait that only some requests meet. `when` takes a request's number, from 1."""

    trait: type[Exchange]
    when: Callable[[int], bool]


@dataclass
class ChatServer:
    # Subclasses of Exchange, of which earlier ones override later ones. They may change while it serves.
    traits: list
    models: tuple[str, ...] = ("assistant",)
    context: int = 2048
    key: str | None = None
    prefix: str = ""

    url: str = ""
    # Every exchange so far, and what those that were not refused have cost.
    exchanges: list[Exchange] = field(default_factory=list)
    prompt_tokens: int = 0
    completion_tokens: int = 0
    most_at_once: int = 0

    _generating: list[Exchange] = field(default_factory=list)
    _changed: threading.Condition = field(default_factory=threading.Condition)

    @property
    def chats(self):
        return [exchange for exchange in self.exchanges if exchange.request.method == "POST"]

    def handle(self, request):
        with self._changed:
            number = len(self.exchanges) + 1
            traits = [
                trait.trait if isinstance(trait, Sometimes) else trait
                for trait in self.traits
                if not isinstance(trait, Sometimes) or trait.when(number)
            ]
            exchange = type("Combined", (*traits, Exchange), {})(self, request)
            self.exchanges.append(exchange)
        return exchange.reply()

    def count(self, prompt_tokens, completion_tokens):
        with self._changed:
            self.prompt_tokens += prompt_tokens
            self.completion_tokens += completion_tokens

    @contextmanager
    def generating(self, exchange):
        with self._changed:
            exchange.batched_with = list(self._generating)
            for other in self._generating:
                other.batched_with.append(exchange)
            self._generating.append(exchange)
            self.most_at_once = max(self.most_at_once, len(self._generating))
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._generating.remove(exchange)

    def neighbour(self, exchange):
        """Wait a moment for another request, as a batcher does, and return it if one comes."""
        with self._changed:
            # To save time, it does not wait for a client that has gone back to one request at a time.
            alone = (not getattr(other, "batched_with", ()) for other in self.exchanges[-8:])
            is_over = self.most_at_once > 1 and all(alone)
            # Many short waits, so that a pause of this whole process uses up only one.
            for _ in range(0 if is_over else 40):
                self._changed.wait_for(lambda: exchange.batched_with, 0.002)
            return next(iter(exchange.batched_with), None)


@contextmanager
def chat_server(*traits, tls=None, **settings):
    """Gives a ChatServer, whose `url` lacks `/v1`. `tls` is a server's ssl.SSLContext."""
    server = ChatServer(list(traits), **settings)
    with web_server(server.handle, tls) as site:
        server.url = site.url + server.prefix
        yield server
