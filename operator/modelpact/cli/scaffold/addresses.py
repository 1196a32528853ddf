"""Reading the addresses that people give to `init`: what they name, and their credentials."""

import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from modelpact.api.addresses import has_password
from modelpact.storage.redaction import redact_uri

# Parts of an address that say nothing of which model it is.
_GENERIC_SEGMENT = (
    r"v?\d+|models?(_\w+)?|config|inference|saved_model|onnx|openvino(_model)?|resolve|main|__model__"
)
# Query parameters that sign or authorise a request, as in S3's, Google's and Azure's signed addresses.
_CREDENTIAL = re.compile(r"sig|token|key|secret|pass|pwd|credential|auth|jwt|session|^(code|sas|hmac)$", re.I)
_WITH_QUERY = ("http", "https", "az")


def is_endpoint(source: str, model_name: str | None) -> bool:
    """Whether the source is a running server. A web address that names a file is storage."""
    scheme, _, rest = source.partition("://")
    if scheme in ("http", "https"):
        path = rest.partition("?")[0].partition("/")[2]
        return not path or (model_name is not None and not PurePosixPath(path).suffix)
    return scheme in ("grpc", "grpcs")


def address_of(source: str, levels_up: int) -> str:
    """Return the URI of a source, or of the folder that many levels above it."""
    if "://" in source:
        return f"{source.rstrip('/').rsplit('/', levels_up)[0]}/" if levels_up else source
    path = Path(os.path.normpath(Path(source).absolute()))
    for _ in range(levels_up):
        path = path.parent
    return path.as_uri().rstrip("/") + "/" * path.is_dir()


def last_segment(address: str) -> str:
    """Return the last part of an address, as a valid model name."""
    name = re.sub(r"[^-\w.]+", "_", unquote(PurePosixPath(address).name), flags=re.ASCII)
    return name.lstrip("-.") or "model"


def guess_name(address: str) -> str:
    """Return the last part of an address that says which model it is."""
    parts = unquote(urlsplit(address).path).split("/")
    parts[-1] = re.sub(r"(\.tar)?\.[A-Za-z]\w*$", "", parts[-1])
    names = (part.partition("@")[0] for part in reversed(parts))
    return next((name for name in names if name and not re.fullmatch(_GENERIC_SEGMENT, name)), "model")


def without_credentials(address: str) -> str:
    """Remove a user, a password and any query that holds a credential. A path is left as it is."""
    scheme, separator, rest = address.partition("://")
    if not separator:
        return address
    is_web = scheme.lower() in ("http", "https", "grpc", "grpcs")
    if has_password(address) or (is_web and "@" in re.split(r"[/?#]", rest)[0]):
        bare = redact_uri(address)
        # `redacted` also drops the query, which may say which file is meant.
        query = address.rpartition(bare.partition("://")[2])[2]
        address = bare + query if query.startswith("?") else bare
    path, _, query = address.partition("?")
    names = (unquote(parameter.partition("=")[0]) for parameter in re.split(r"[&;#]", query))
    # The other parameters of a signed address mean nothing without the signature.
    return path if scheme.lower() in _WITH_QUERY and any(map(_CREDENTIAL.search, names)) else address
