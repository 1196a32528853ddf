"""TLS to a server that modelpact does not run."""

from typing import Annotated

from pydantic import Field

from modelpact.api.pods import Reference
from modelpact.api.scalars import ObjectName
from modelpact.api.schema import Schema


class Tls(Schema):
    """The authorities to trust, and the certificate to present."""

    ca_bundle: Annotated[str, Field(min_length=1, max_length=64 * 1024)] | None = Field(
        None, description="PEM certificates of the authorities to trust, in place of the system's."
    )
    secret_ref: Reference | None = Field(
        None, description="A Secret with tls.crt and tls.key to present, ca.crt to trust, or all three."
    )
    server_name: ObjectName | None = Field(
        None, description="The name in the server's certificate. By default its host, or NAME.NAMESPACE.svc."
    )
