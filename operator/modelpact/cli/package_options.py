"""The operator's options that say where models' Python packages come from."""

import re
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from modelpact.agentapi.packages import INDEX_VARIABLE, PLAIN_ADDRESS, PackageIndex
from modelpact.api.scalars import ObjectName
from modelpact.cli.exits import fail

IndexOption = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar=INDEX_VARIABLE, help="Install packages from here, not PyPI."),
]
ProxyOption = Annotated[str | None, typer.Option(metavar="URL", help="Reach the index through this proxy.")]
SecretOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A Secret in each model's namespace, with the index's credentials."),
]
NoInstallsOption = Annotated[
    bool, typer.Option("--no-package-installs", help="Let models use only the packages of Triton's image.")
]


def parse_package_index(
    url: str | None, proxy: str | None, secret: str | None, no_installs: bool
) -> PackageIndex | None:
    """Check the options. None if none is given."""
    for option, address in (("--package-index", url), ("--package-proxy", proxy)):
        if address and not re.fullmatch(PLAIN_ADDRESS, address):
            fail(
                f"{option} must be an http:// or https:// address with no user or query; credentials go in "
                "the Secret of --package-secret"
            )
    if secret:
        try:
            TypeAdapter(ObjectName).validate_python(secret)
        except ValidationError:
            fail(f"--package-secret must be the name of a Secret, not {secret}")
    index = PackageIndex(
        url=url or None, proxy=proxy or None, secret=secret or None, forbidden=no_installs or None
    )
    return index if index.dump() else None
