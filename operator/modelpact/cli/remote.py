"""The running server that `verify` is pointed at."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from modelpact.api.addresses import has_password
from modelpact.api.endpoint import Depth, Endpoint, Protocol
from modelpact.api.tls import Tls
from modelpact.cli.exits import fail
from modelpact.cli.resources import Entry

if TYPE_CHECKING:
    from modelpact.protocols.access import Access
    from modelpact.protocols.external import ExternalServer

_MAX_PEM = 2**20
_CREDENTIAL_HEADER = re.compile(
    r"auth(?!ority)|cookie|credential|jwt|key|pass|secret|session|signature|token"
)


@dataclass(frozen=True)
class Remote:
    """The options. Each wins over what an EndpointContract says."""

    url: str | None = None
    protocol: Protocol | None = None
    model_name: str | None = None
    suite: Depth | None = None
    headers: Sequence[str] = ()
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def depth(self, entry: Entry) -> Depth:
        return self.suite or (entry.endpoint.suite if entry.endpoint else Depth.FULL)

    def target(self, entry: Entry) -> "ExternalServer | None":
        """None if the model is to be run here."""
        from modelpact.protocols.external import ExternalServer

        resource = entry.valid()
        stated = entry.endpoint.endpoint if entry.endpoint else Endpoint.model_construct()
        if not (url := self.url or stated.url):
            if entry.endpoint:
                fail(f"the server of {entry.name} is in a cluster: forward its port, and give --endpoint URL")
            if self.protocol or self.model_name or self.suite:
                fail("--protocol, --model-name and --suite go with --endpoint")
            return None
        protocol = self.protocol or stated.protocol or Protocol.of(url)
        if not self.protocol and protocol.has_metadata:
            protocol = Protocol.of(url)  # The address says which of V2's two transports it is.
        if not (protocol.has_metadata or resource.spec.contract):
            fail(f"{protocol} has no metadata call, so {entry.name} must declare spec.contract")
        model = resource.spec.model
        version = stated.version or str(model.version or "")
        name, access = self.model_name or resource.model_name, self._access(stated.tls or Tls())
        self._require_protected(url, stated)
        return ExternalServer(
            url, protocol, name, version, access, behind_mesh=bool(resource.spec.model_mesh)
        )

    def _require_protected(self, url: str, stated: Endpoint) -> None:
        """Fail if a credential would be sent in plain text."""
        if has_password(url):
            fail("--endpoint must have no user name or password: give --header 'Authorization: Basic ...'")
        if not url.lower().startswith(("http://", "grpc://")) or stated.allow_plaintext_credentials:
            return
        # Without a sign that TLS is meant, a header may go to this machine, as for `kubectl port-forward`.
        tls_is_meant = stated.secret_ref or stated.tls or self.ca_file or self.cert_file
        for name, _ in map(_header, self.headers):
            is_credential = stated.secret_ref or _CREDENTIAL_HEADER.search(name.lower())
            if is_credential and (tls_is_meant or not _is_loopback(url)):
                fail(
                    f"the header {name} would be sent in plain text. Use https:// or grpcs://, or verify an "
                    "EndpointContract that sets spec.endpoint.allowPlaintextCredentials: true"
                )

    def _access(self, tls: Tls) -> "Access":
        from modelpact.protocols.access import Access

        authority, certificate, key = map(_text, (self.ca_file, self.cert_file, self.key_file))
        access = Access(
            dict(map(_header, self.headers)), authority or tls.ca_bundle, certificate, key, tls.server_name
        )
        try:
            if access.authority or certificate or key:
                access.tls_context()
        except ValueError as error:
            fail(str(error))
        return access


def _is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _header(text: str) -> tuple[str, str]:
    if not (parts := re.fullmatch(r"([-\w.]+): *([ -~]*)", text, re.ASCII)) or parts[1].endswith("-bin"):
        fail("--header must be NAME: VALUE, in one line of ASCII")
    return parts[1], parts[2]


def _text(path: Path | None) -> str | None:
    if path is None:
        return None
    try:
        with path.open(errors="replace") as file:
            return file.read(_MAX_PEM)
    except OSError as error:
        fail(f"cannot read {path}: {error.strerror}")
