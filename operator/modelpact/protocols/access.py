"""How a server is approached: what we trust, what we present, and how much we read."""

import os
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from modelpact.formats import wire
from modelpact.formats.errors import MalformedFileError
from modelpact.protocols.server import MAX_REPLY, ReplyTooLargeError

_MOST_FIELDS = 8192


@dataclass(frozen=True)
class Access:
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # As PEM. With no authority, the system's are trusted.
    authority: str | None = None
    certificate: str | None = None
    key: str | None = field(default=None, repr=False)
    # What the server is called, where that is not the address dialled. Its certificate must bear this name.
    host: str | None = None
    max_reply: int = MAX_REPLY

    def require_light_json(self, length: int) -> None:
        """As Python's objects, JSON can take 25 times its length."""
        if length > self.max_reply // 4:
            raise ReplyTooLargeError

    def require_light_protobuf(self, reply: bytes, raw_path: tuple[int, ...]) -> None:
        """Only raw tensors keep their size when parsed. The rest can take 50 times its length."""
        if len(reply) <= (limit := self.max_reply // 8):
            return
        with suppress(MalformedFileError):
            if len(reply) - wire.bulk_of(reply, raw_path, _MOST_FIELDS) <= limit:
                return
        raise ReplyTooLargeError

    def tls_context(self) -> ssl.SSLContext:
        """Raises ValueError if the PEM text is not what it should be."""
        try:
            context = ssl.create_default_context(cadata=self.authority)
        except (ssl.SSLError, TypeError) as error:
            raise ValueError("the certificate authority is not a PEM certificate") from error
        if self.certificate or self.key:
            try:
                _load_identity(context, f"{self.certificate or ''}\n{self.key or ''}".encode())
            except ssl.SSLError as error:
                raise ValueError(
                    "the client certificate and its key are not an unencrypted PEM pair"
                ) from error
        return context


def _load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    """Python reads a key only from a file, and the operator has no disk to write to."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("key"), "wb") if in_memory else tempfile.TemporaryFile() as file:
        file.write(pem)
        file.seek(0)
        context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
