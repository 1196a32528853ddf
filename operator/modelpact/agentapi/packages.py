"""What a record says of Python packages. It is stored, so fields may only be added."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from modelpact.agentapi.message import Message, Token

MAX_PACKAGES, MAX_HASHES = 400, 4
# A lock that would be larger goes without hashes.
MAX_LOCK_BYTES = 24 * 1024
# A revision in a pool has one lock for each Triton image that it has passed on.
MAX_LOCKS = 4
# What an index's or a proxy's address must be: a record holds it, so it has no user and no query.
PLAIN_ADDRESS = r"https?://[^\s@?#/][^\s@?#]*"
# The operator takes this for --package-index.
INDEX_VARIABLE = "MODELPACT_PACKAGE_INDEX"
# The keys of the index's Secret.
USERNAME_KEY, PASSWORD_KEY, AUTHORITY_KEY, PROXY_KEY = "username", "password", "ca.crt", "proxy"

# An agent's report is untrusted, and these end up in a requirements file.
Name = Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9]*$", max_length=256)]
Version = Annotated[str, Field(pattern=r"^[0-9][0-9a-z.!+]*$", max_length=256)]
_Hashes = Annotated[list[Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]], Field(max_length=MAX_HASHES)]


class PackageIndex(Message):
    """Where the admin has packages come from. It holds no credential."""

    # None for PyPI.
    url: str | None = Field(None, alias="url")
    proxy: str | None = Field(None, alias="proxy")
    # The name of a Secret in the model's namespace.
    secret: str | None = Field(None, alias="secret")
    forbidden: bool | None = Field(None, alias="forbidden")


class PackageLock(Message):
    """The exact packages that a revision runs with, on one kind of Triton container."""

    # Such as 3.12, and x86_64-manylinux_2_39.
    python: Token = Field(alias="python")
    platform: Token = Field(alias="platform")
    # Versions by name: of the packages to install, and of the container's own that those rely on.
    installed: dict[Name, Version] = Field({}, alias="installed", max_length=MAX_PACKAGES)
    provided: dict[Name, Version] = Field({}, alias="provided", max_length=MAX_PACKAGES)
    # By name, the SHA-256 of each wheel that suits the container, where the index gives them.
    hashes: dict[Name, _Hashes] = Field({}, alias="hashes", max_length=MAX_PACKAGES)

    @property
    def versions(self) -> dict[str, str]:
        return self.provided | self.installed


def with_lock(locks: Sequence[PackageLock] | None, lock: PackageLock | None) -> list[PackageLock] | None:
    """Put a lock first, since a pod takes the first that suits it, and keep no more than a record holds."""
    merged = [*([lock] if lock else []), *(other for other in locks or () if other != lock)]
    return merged[:MAX_LOCKS] or None
