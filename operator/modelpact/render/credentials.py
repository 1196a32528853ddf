"""Checks that a spec neither holds a credential nor sends one in plain text. No message repeats one."""

import re
from collections.abc import Iterator, Sequence

from modelpact.api.addresses import has_password, has_signature
from modelpact.api.deployment import Spec
from modelpact.api.endpoint import Endpoint
from modelpact.api.pods import PodOptions, Variable
from modelpact.api.status import Violation
from modelpact.contract.catalogue import ADDRESS_SIGNED, INVALID_SPEC

_READABLE = "which anyone who may read the resource can see"
# The keys of a Secret that stand for an address's user and password, by its scheme.
_SECRET_KEYS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_SERVICE_ACCOUNT_KEY",
    "az": "AZURE_STORAGE_ACCOUNT_KEY",
    "hf": "HF_TOKEN",
    "oci": "OCI_USERNAME and OCI_PASSWORD",
}
_HTTP_KEY = "HTTP_AUTHORIZATION (`Basic ` and the base64 of USER:PASSWORD)"


def credentials_in_spec(spec: Spec) -> Iterator[Violation]:
    """Report each address that holds a password as an Error, and a signed address as a Warning."""
    yield from _in_model_address(spec)
    if spec.triton is None:
        return
    keda = spec.triton.autoscaling and spec.triton.autoscaling.keda
    if keda and has_password(keda.prometheus_url):
        yield _password(
            "spec.triton.autoscaling.keda.prometheusUrl",
            "put the user and password in a Secret, name that in a TriggerAuthentication's secretTargetRef, "
            "and set authenticationRef and `authModes: basic`",
        )
    yield from credentials_in_pod(spec.triton.pod, "spec.triton.pod")


def credentials_in_pod(pod: PodOptions, path: str) -> Iterator[Violation]:
    """Report each variable, such as HTTPS_PROXY, whose value is an address with a password."""
    yield from _in_variables(pod.env, f"{path}.env")
    yield from _in_variables(pod.agent.env, f"{path}.agent.env")


def plaintext_violation(endpoint: Endpoint, *, published_tls: bool | None = None) -> Violation | None:
    """Report a Secret that would be sent without TLS, unless the endpoint allows that.

    `published_tls` is whether an InferenceService's status asks for TLS, where that is known.
    """
    if endpoint.secret_ref is None or endpoint.allow_plaintext_credentials or endpoint.tls:
        return None
    if endpoint.url and endpoint.url.startswith(("https:", "grpcs:")):
        return None
    if endpoint.inference_service_ref and published_tls is not False:
        return None
    secure = (
        "start spec.endpoint.url with https:// or grpcs://" if endpoint.url else "set spec.endpoint.tls: {}"
    )
    return INVALID_SPEC.at(
        f"the Secret {endpoint.secret_ref.name} would be sent in plain text, since TLS is not turned on",
        field="spec.endpoint.secretRef",
        fix=f"{secure} if the server has TLS; if something else protects the connection, such as a service "
        "mesh, set spec.endpoint.allowPlaintextCredentials: true",
    )


def _in_model_address(spec: Spec) -> Iterator[Violation]:
    uri = spec.model.uri
    # Without staging, ModelMesh fetches the files itself, with credentials of its own.
    read_by_mesh = spec.model_mesh is not None and spec.model_mesh.staging is None
    secret = "a Secret that spec.model.secretRef names" + ", with spec.modelMesh.staging" * read_by_mesh
    if has_password(uri):
        keys = _SECRET_KEYS.get(uri.partition("://")[0], _HTTP_KEY)
        yield _password("spec.model.uri", f"set {keys} in {secret}")
    elif has_signature(uri):
        yield ADDRESS_SIGNED.at(
            f"spec.model.uri has a signature or token in its query, {_READABLE}; "
            "once that expires, no new pod can fetch the model",
            field="spec.model.uri",
            fix="use an address without it, and set the storage's keys, AZURE_STORAGE_SAS_TOKEN or "
            f"HTTP_SECRET_QUERY in {secret}",
        )


def _in_variables(variables: Sequence[Variable], path: str) -> Iterator[Violation]:
    for index, variable in enumerate(variables):
        # Kubernetes fills $(NAME) in from another variable, which may come from a Secret.
        value = re.sub(r"\$\(\w+\)", "", variable.value or "")
        if re.fullmatch(r"[A-Za-z][-+.\w]*://\S+", value) and has_password(value):
            yield _password(
                f"{path}[{index}].value", "put the whole value in a Secret, and use valueFrom.secretKeyRef"
            )


def _password(field: str, fix: str) -> Violation:
    return INVALID_SPEC.at(
        f"{field} holds a password, {_READABLE}", field=field, fix=f"take it out of the address; {fix}"
    )
