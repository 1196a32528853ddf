"""Addresses of files in storage, and finding credentials or a model's name in an address."""

import re
from typing import Annotated

from pydantic import AfterValidator

from modelpact.api.scalars import matching

SCHEMES = ("s3", "gs", "az", "hf", "oci", "pvc", "https", "http", "file")


def reject_mlflow_address(address: str) -> str:
    """Raise ValueError for an address that only MLflow's server can resolve. The fix follows ": "."""
    if scheme := re.match(r"(models|runs|mlflow-artifacts|dbfs):/", address):
        raise ValueError(
            f"a {scheme[0]} address is known only to MLflow's server: give the address of the folder with "
            "the MLmodel file, which MLflow shows as the artifact location, or copy that folder to your "
            "storage with `mlflow artifacts download --artifact-uri ADDRESS --dst-path FOLDER`"
        )
    return address


Uri = Annotated[
    str,
    AfterValidator(reject_mlflow_address),
    *matching(
        rf"({'|'.join(SCHEMES)})://[^\x00-\x1f]+",
        f"an address that starts with {', '.join(f'{scheme}://' for scheme in SCHEMES)}",
        4096,
    ),
]
Digest = Annotated[str, *matching(r"sha256:[0-9a-f]{64}", "sha256: and 64 lower-case hex digits", 71)]

# These name a bucket, an owner or a claim where others name a host, so a colon never starts a port.
_PORTLESS_SCHEMES = ("s3", "gs", "az", "hf", "pvc")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]*)(:[0-9]*)?")
# GitHub and others take a token in place of the user name. People's user names are shorter.
_SHORTEST_TOKEN = 20
_SIGNATURE = re.compile(
    r"[?&](sig|([\w-]*[-_])?(signature|token|password|secret|api[-_]?key))=[^&#]", re.IGNORECASE
)
# A name with a dot and nothing after it is more likely a file in storage.
_ROUTE = re.compile(r"(https?://.+?)/v2/models/(?:([\w.-]+)/(?:infer|config|ready)|([\w-]+))/?")


def split_model_route(address: str, model_name: str | None) -> tuple[str, str | None]:
    """Split SERVER/v2/models/NAME into the server and the name. Any other address is left as it is."""
    route = _ROUTE.fullmatch(address)
    return (route[1], model_name or route[2] or route[3]) if route else (address, model_name)


def claim_of(uri: str) -> str | None:
    """Return the PersistentVolumeClaim of a pvc:// address."""
    scheme, _, rest = uri.partition("://")
    return rest.partition("/")[0] if scheme == "pvc" else None


def has_password(uri: str) -> bool:
    """Whether the address has a password, or a token in place of a user name, before its host."""
    scheme, _, rest = uri.partition("://")
    user, _, password = _user_info(scheme.lower(), rest).partition(":")
    return bool(password) or (scheme.lower() in ("http", "https") and len(user) >= _SHORTEST_TOKEN)


def has_signature(uri: str) -> bool:
    """Whether a web address has a signature or a token in its query, as presigned and SAS addresses do."""
    query = uri.partition("?")[2]
    return uri.startswith(("http://", "https://")) and bool(_SIGNATURE.search(f"?{query}"))


def _user_info(scheme: str, rest: str) -> str:
    if scheme == "oci":
        rest = re.sub(r"@sha256:[^@]*$", "", rest)
    authority = re.split(r"[/?#]", rest, maxsplit=1)[0]
    user_info, _, host = authority.rpartition("@")
    if ":" not in host or (scheme not in _PORTLESS_SCHEMES and _HOST_AND_PORT.fullmatch(host)):
        return user_info
    # What looked like the host is the start of a password with a slash in it, as AWS keys have.
    return rest.rpartition("@")[0]
