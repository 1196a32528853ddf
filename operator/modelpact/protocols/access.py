"""The options of a connection to a server: TLS, headers, and the limits on a reply."""

import os
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from modelpact.formats import wire
from modelpact.formats.base import MalformedFileError
from modelpact.protocols.server import MAX_REPLY, ReplyTooLargeError

_MAX_FIELDS = 8192


@dataclass(frozen=True)
class Access:
    """What a client trusts and presents, and how much it reads."""

    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # As PEM. With no authority, the system's are trusted.
    authority: str | None = None
    certificate: str | None = None
    key: str | None = field(default=None, repr=False)
    # What the server is called, where that is not the address dialled. Its certificate must bear this name.
    host: str | None = None
    max_reply: int = MAX_REPLY

    def check_json_size(self, length: int) -> None:
        """Raise ReplyTooLargeError for JSON that may not fit once parsed, at up to 25 times its length."""
        if length > self.max_reply // 4:
            raise ReplyTooLargeError

    def check_protobuf_size(self, reply: bytes, raw_path: tuple[int, ...]) -> None:
        """Raise ReplyTooLargeError for a message that may not fit once parsed.

        Only the raw tensors, at the field numbers `raw_path`, keep their size. The rest can grow 50 times.
        """
        if len(reply) <= (limit := self.max_reply // 8):
            return
        with suppress(MalformedFileError):
            if len(reply) - wire.count_field_bytes(reply, raw_path, _MAX_FIELDS) <= limit:
                return
        raise ReplyTooLargeError

    def tls_context(self) -> ssl.SSLContext:
        """Build the TLS context. Raises ValueError if the PEM text is not what it should be."""
        try:
            context = ssl.create_default_context(cadata=self.authority)
        except (ssl.SSLError, TypeError) as error:
            raise ValueError("the certificate authority is not a PEM certificate") from error
        if self.certificate or self.key:
            try:
                _load_identity(context, f"{self.certificate or ''}\n{self.key or ''}".encode())
            except ssl.SSLError as error:
                message = "the client certificate and its key are not an unencrypted PEM pair"
                raise ValueError(message) from error
        return context


def _load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    """Load a certificate and its key through a file in memory: Python needs a file, and there is no disk."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("key"), "wb") if in_memory else tempfile.TemporaryFile() as file:
        file.write(pem)
        file.seek(0)
        context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
