"""The options of `verify` and `init` that name a running server, and how to reach it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from modelpact.api.addresses import has_password, split_model_route
from modelpact.api.endpoint import Depth, Endpoint, Protocol
from modelpact.api.targets import Tls
from modelpact.library.errors import ModelpactError
from modelpact.library.manifests import Manifest
from modelpact.protocols.endpoints import ExternalServer
from modelpact.protocols.server import Access

_MAX_PEM = 2**20
_CREDENTIAL_HEADER = re.compile(
    r"auth(?!ority)|cookie|credential|jwt|key|pass|secret|session|signature|token"
)


@dataclass(frozen=True)
class EndpointOptions:
    """The options that name a running server. Each overrides what an EndpointContract says."""

    url: str | None = None
    protocol: Protocol | None = None
    model_name: str | None = None
    suite: Depth | None = None
    headers: Sequence[str] = ()
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def depth(self, manifest: Manifest) -> Depth:
        """Return how much of the suite to run."""
        return self.suite or (manifest.endpoint.depth if manifest.endpoint else Depth.FULL)

    def uses_openai(self, manifest: Manifest) -> bool:
        """Whether the protocol is OpenAI, by the option or else by the resource."""
        return self.protocol is Protocol.OPENAI if self.protocol else manifest.is_openai

    def server(self, manifest: Manifest) -> ExternalServer | None:
        """Return the server to probe, or None for a local Triton. Raises ModelpactError."""
        resource = manifest.deployment()
        declared = manifest.endpoint.endpoint if manifest.endpoint else Endpoint.model_construct()
        url, model_name = split_model_route(self.url or "", self.model_name)
        if not (url := url or declared.url or ""):
            if manifest.endpoint:
                fix = "forward its port, and give --endpoint URL"
                raise ModelpactError(f"the server of {manifest.name} is in a cluster: {fix}")
            if self.protocol or self.model_name or self.suite:
                raise ModelpactError("--protocol, --model-name and --suite go with --endpoint")
            return None
        protocol = self.protocol or declared.protocol or Protocol.of(url)
        if not self.protocol and protocol.has_metadata:
            protocol = Protocol.of(url)  # The address says which of V2's two transports it is.
        if protocol is Protocol.OPENAI or manifest.is_openai:
            _require_fitting_spec(manifest, protocol)
        if not (protocol.has_metadata or protocol is Protocol.OPENAI or resource.spec.contract):
            raise ModelpactError(
                f"{protocol} has no metadata call, so {manifest.name} must declare spec.contract"
            )
        model = resource.spec.model
        version = declared.version or str(model.version or "")
        name, access = model_name or resource.model_name, self._access(declared.tls or Tls())
        self._refuse_plaintext_credentials(url, declared)
        behind_mesh = bool(resource.spec.model_mesh)
        return ExternalServer(url, protocol, name, version, access, behind_mesh=behind_mesh)

    def undeclared_server(self) -> ExternalServer:
        """Return the server that these options alone name. Its model may be empty. Raises ModelpactError."""
        url, model_name = split_model_route(self.url or "", self.model_name)
        self._refuse_plaintext_credentials(url, Endpoint.model_construct())
        if re.search("[?#]", url):
            raise ModelpactError("--endpoint must have no query: give a key as --header 'NAME: VALUE'")
        protocol = self.protocol or Protocol.of(url)
        return ExternalServer(url, protocol, model_name or "", access=self._access(Tls()))

    def _refuse_plaintext_credentials(self, url: str, declared: Endpoint) -> None:
        """Raise ModelpactError if a credential would be sent in plain text."""
        if has_password(url):
            raise ModelpactError(
                "--endpoint must have no user name or password: give --header 'Authorization: Basic ...'"
            )
        if not url.lower().startswith(("http://", "grpc://")) or declared.allow_plaintext_credentials:
            return
        # Without a sign that TLS is meant, a header may go to this machine, as for `kubectl port-forward`.
        tls_is_meant = declared.secret_ref or declared.tls or self.ca_file or self.cert_file
        for name, _ in map(_parse_header, self.headers):
            is_credential = declared.secret_ref or _CREDENTIAL_HEADER.search(name.lower())
            if is_credential and (tls_is_meant or not is_loopback(url)):
                raise ModelpactError(
                    f"the header {name} would be sent in plain text. Use https:// or grpcs://, or verify an "
                    "EndpointContract that sets spec.endpoint.allowPlaintextCredentials: true"
                )

    def _access(self, tls: Tls) -> Access:
        authority, certificate, key = map(_read_pem, (self.ca_file, self.cert_file, self.key_file))
        headers = dict(map(_parse_header, self.headers))
        access = Access(headers, authority or tls.ca_bundle, certificate, key, tls.server_name)
        try:
            if access.authority or certificate or key:
                access.tls_context()
        except ValueError as error:
            raise ModelpactError(str(error)) from None
        return access


def _require_fitting_spec(manifest: Manifest, protocol: Protocol) -> None:
    """Raise ModelpactError if the resource has a field that the API refuses with this protocol."""
    if not (spec := manifest.endpoint):
        raise ModelpactError(
            f"{manifest.name} is a {manifest.kind}, and the protocol OpenAI needs an EndpointContract: "
            "`modelpact init --endpoint URL --protocol OpenAI` writes one"
        )
    spec = spec.replace(endpoint=spec.endpoint.replace(protocol=protocol))
    if broken := next((rule for rule in spec.rules if not rule.holds(spec)), None):
        raise ModelpactError(f"--protocol {protocol} does not go with spec.{broken.field}: {broken.message}")


def is_loopback(url: str) -> bool:
    """Whether an address is this machine's."""
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _parse_header(text: str) -> tuple[str, str]:
    if not (parts := re.fullmatch(r"([-\w.]+): *([ -~]*)", text, re.ASCII)) or parts[1].endswith("-bin"):
        raise ModelpactError("--header must be NAME: VALUE, in one line of ASCII")
    return parts[1], parts[2]


def _read_pem(path: Path | None) -> str | None:
    if path is None:
        return None
    try:
        with path.open(errors="replace") as file:
            return file.read(_MAX_PEM)
    except OSError as error:
        raise ModelpactError(f"cannot read {path}: {error.strerror}") from None
