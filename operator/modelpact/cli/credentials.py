"""Keep the credentials in an address out of what `modelpact init` prints."""

import re
from urllib.parse import unquote

from modelpact.api.addresses import has_password
from modelpact.storage.redaction import redacted

# Query parameters that sign or authorise a request, as in S3's, Google's and Azure's signed addresses.
_CREDENTIAL = re.compile(r"sig|token|key|secret|pass|pwd|credential|auth|jwt|session|^(code|sas|hmac)$", re.I)
_WITH_QUERY = ("http", "https", "az")


def without_credentials(address: str) -> str:
    """The address without a user, a password or a query that holds a credential. A path is left as it is."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return address
    is_web = scheme.lower() in ("http", "https", "grpc", "grpcs")
    if has_password(address) or (is_web and "@" in re.split(r"[/?#]", rest)[0]):
        bare = redacted(address)
        # `redacted` also drops the query, which may say which file is meant.
        query = address.rpartition(bare.partition("://")[2])[2]
        address = bare + query if query.startswith("?") else bare
    path, _, query = address.partition("?")
    names = (unquote(parameter.partition("=")[0]) for parameter in re.split(r"[&;#]", query))
    # The other parameters of a signed address mean nothing without the signature.
    return path if scheme.lower() in _WITH_QUERY and any(map(_CREDENTIAL.search, names)) else address


def credentials_note(*, on_mesh: bool = False) -> str:
    """The comment for an address that has lost its credentials."""
    note = (
        "The address held credentials, which are left out. Put them in a Secret, and name it in `secretRef`"
    )
    return f"{note}; for ModelMesh to read the files itself, use `storageKey`." if on_mesh else f"{note}."
