"""Headers and certificates from Secrets.

A Secret's owner must both grant the operator `get` on it, and list the destinations that it may be sent to.
"""

import base64
import re
import shlex

from modelpact.api.names import GROUP
from modelpact.api.pods import Reference
from modelpact.api.schema import Json
from modelpact.api.targets import Tls
from modelpact.controller.remote.resolver import ResolvedAddress
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api, ApiError
from modelpact.kube.kinds import SECRET
from modelpact.protocols.server import Access

SEND_TO_ANNOTATION = f"{GROUP}/send-to"
MAX_HEADERS = 16 * 1024
# These choose the host or the model, or frame the message.
_RESERVED_HEADERS = (
    r"host|te|connection|upgrade|accept(-encoding)?|transfer-encoding|(content|grpc|mm)-.*|.*-bin"
)


async def read_access(
    api: Api, namespace: str, resolved: ResolvedAddress, tls: Tls | None, headers: Reference | None = None
) -> Access:
    """Read a server's headers and TLS settings. Raises BlockedError if they may not or cannot be used."""
    tls = tls or Tls()
    sent = await _read_secret(api, namespace, headers.name, resolved) if headers else {}
    pems = await _read_secret(api, namespace, tls.secret_ref.name, resolved) if tls.secret_ref else {}
    access = Access(
        headers=_headers(headers.name, sent) if headers else {},
        authority=tls.ca_bundle or pems.get("ca.crt"),
        certificate=pems.get("tls.crt"),
        key=pems.get("tls.key"),
        host=tls.server_name or resolved.name,
    )
    if tls.secret_ref and not pems.keys() & {"ca.crt", "tls.crt"}:
        raise _unusable(f"the Secret {tls.secret_ref.name} holds neither ca.crt nor tls.crt and tls.key")
    try:
        if access.authority or pems:
            access.tls_context()
    except ValueError as error:
        raise _unusable(f"the TLS settings cannot be used: {error}") from None
    return access


async def _read_secret(api: Api, namespace: str, name: str, resolved: ResolvedAddress) -> dict[str, str]:
    """Return a Secret's data, if it may be sent to this destination."""
    try:
        secret = await api.find(SECRET.path(namespace, name))
    except ApiError as error:
        if error.status != 403:
            raise
        account = re.search(r"system:serviceaccount:([-\w.]+:[-\w.]+)", str(error))
        create = f"kubectl -n {namespace} create"
        raise _unusable(
            f"the operator may not read the Secret {name}. Grant it access with: "
            f"{create} role lend-{name} --verb=get --resource=secret --resource-name={name} && "
            f"{create} rolebinding lend-{name} --role=lend-{name} "
            f"--serviceaccount={account[1] if account else 'NAMESPACE:OPERATOR'}"
        ) from None
    if secret is None:
        raise _unusable(f"there is no Secret {name}")
    if resolved.destination not in _destinations(secret):
        raise _unusable(
            f"the Secret {name} does not say that it may be sent to {resolved.destination}. If it may: "
            f"kubectl -n {namespace} annotate secret {name} "
            f"{SEND_TO_ANNOTATION}={shlex.quote(resolved.destination)}"
        )
    data = secret.get("data") or {}
    return {key: base64.b64decode(value).decode(errors="replace") for key, value in data.items()}


def _destinations(secret: Json) -> list[str]:
    listed = (secret["metadata"].get("annotations") or {}).get(SEND_TO_ANNOTATION, "")
    return [destination.strip().lower() for destination in listed.split(",")]


def _headers(secret: str, data: dict[str, str]) -> dict[str, str]:
    # A Secret made with `echo` or from a file ends in a newline.
    headers = {name: value.strip() for name, value in data.items()}
    for name, value in headers.items():
        if re.fullmatch(_RESERVED_HEADERS, name.lower()):
            raise _unusable(f"the Secret {secret} has a key {name}, which is a header that may not be set")
        if not (value.isascii() and value.isprintable()):
            raise _unusable(f"{name} in the Secret {secret} is not one line of ASCII, as a header must be")
    if sum(len(name) + len(value) for name, value in headers.items()) > MAX_HEADERS:
        raise _unusable(f"the Secret {secret} holds more than {MAX_HEADERS // 1024} KiB of headers")
    return headers


def _unusable(message: str) -> BlockedError:
    return BlockedError(Blocker("CredentialsUnusable", message, stalls=True))
