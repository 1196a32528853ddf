"""The fields of the EndpointContract that `modelpact init --endpoint` prints, and their comments. No I/O."""

import re
import textwrap

from modelpact.api.generation import MAX_CONTEXT, MIN_CONTEXT, Feature
from modelpact.api.schema import Json
from modelpact.api.status import Report, Result
from modelpact.library.endpoint_options import is_loopback
from modelpact.protocols.endpoints import ExternalServer
from modelpact.protocols.openai.context_length import StatedContext

# Comments, by the key that each stands above.
Notes = dict[str, str]

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_COMMENT_WIDTH = 104
_PROMPTS = """Add chats of your own, with what their answers must say:
  prompts:
    - {name: capital, messages: [{role: user, content: "What is the capital of France?"}], contains: Paris}"""


def short_name(model: str) -> str:
    """Return a model's name without its owner, its folder, or an ending that every model has."""
    return re.sub(r"(:latest|\.gguf)$", "", model.rstrip("/").rpartition("/")[2])


def endpoint_fields(external: ExternalServer, name: str) -> tuple[Json, Notes]:
    """Return `spec.endpoint`. A credential is never in it, but the name of a Secret to put it in."""
    access, is_secure = external.access, external.url.startswith(("https:", "grpcs:"))
    fields: Json = {"url": external.url, "protocol": str(external.protocol), "model": external.model}
    notes = {
        "url": "Only this machine has this address. In a cluster, replace it with `serviceRef: {name, port}`."
        if is_loopback(external.url)
        else "The operator must allow this host (endpoints.allowedHosts). A `serviceRef` needs no such step."
    }
    tls: Json = {}
    # The file may hold a private key too.
    if certificates := _CERTIFICATE.findall(access.authority or ""):
        tls["caBundle"] = "\n".join(certificates)
    if access.certificate or access.key:
        tls["secretRef"] = {"name": f"{name}-client"}
        notes["tls"] = "Make this Secret, with the client's certificate and key as tls.crt and tls.key."
    if tls and is_secure:
        fields["tls"] = tls
    if headers := ", ".join(access.headers):
        if is_secure:
            fields["secretRef"] = {"name": f"{name}-headers"}
            notes["secretRef"] = _wrapped(f"Make this Secret, with a key for each header: {headers}.")
        else:
            notes["endpoint"] = _wrapped(
                f"The operator reads headers ({headers}) from the Secret that `secretRef` names, and sends "
                "them only under TLS or with `allowPlaintextCredentials: true`. Give `verify` --header."
            )
    return fields, notes


def generation_fields(context: StatedContext | None, report: Report) -> tuple[Json, Notes]:
    """Return `spec.generation`, from a report in which every feature was declared."""
    generation: Json = {}
    notes: dict[str, str] = {}
    comments = other_failures(report)
    if context and context.tokens >= MIN_CONTEXT:
        generation["contextLength"] = min(context.tokens, MAX_CONTEXT)
        longer = f", which says {context.tokens}" if context.tokens > MAX_CONTEXT else ""
        notes["contextLength"] = f"From {context.source}{longer}. A lower one is cheaper to check."
    else:
        why = f"the server's {context.tokens} is too small to check" if context else "the server states none"
        comments.append(f"contextLength is left out, since {why}.")
    for check in (check for check in report.checks if check.name in list(Feature)):
        if check.result is Result.PASSED:
            generation.setdefault("features", []).append(str(check.name))
        else:
            why = "does not work" if check.result is Result.FAILED else "could not be checked"
            comments.append(f"{check.name} is left out, since it {why}: {check.message}")
    notes["generation"] = "\n".join([*map(_wrapped, comments), _PROMPTS])
    return {"generation": generation}, notes


def other_failures(report: Report) -> list[str]:
    """Describe the faults that leaving out a feature does not avoid."""
    return [
        f"The server fails the check {check.name}: {check.message}"
        for check in report.checks
        if check.result is Result.FAILED and check.name not in list(Feature)
    ]


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _COMMENT_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
