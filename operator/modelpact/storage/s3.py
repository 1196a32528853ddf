"""s3://BUCKET/KEY: Amazon S3, and the servers that speak its protocol."""

from typing import Any

from obstore.store import S3Store

from modelpact.storage import buckets, errors
from modelpact.storage.settings import StorageSettings

CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the pod's role"


def connect(uri: str, settings: StorageSettings) -> buckets.Bucket:
    """Open the bucket that the address names, with the first credentials that are set."""
    name, key = buckets.split_uri(uri, "s3://BUCKET/KEY")
    endpoint = settings.endpoint("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    config = {
        "endpoint": endpoint,
        "metadata_endpoint": settings.endpoint("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
        "region": settings.line("AWS_REGION", "AWS_DEFAULT_REGION"),
        "request_payer": settings.flag("AWS_REQUEST_PAYER"),
        "virtual_hosted_style_request": settings.flag("AWS_VIRTUAL_HOSTED_STYLE_REQUEST"),
        **_credentials(settings),
    }
    store = buckets.open_store(S3Store, name, config, endpoint, settings, CREDENTIALS)
    bucket = buckets.Bucket(store, key, settings, CREDENTIALS)
    # What an object from before versioning was turned on is called afterwards.
    bucket.default_version_id = "null"
    return bucket


def _credentials(settings: StorageSettings) -> dict[str, Any]:
    key, secret = settings.line("AWS_ACCESS_KEY_ID"), settings.line("AWS_SECRET_ACCESS_KEY")
    if settings.flag("AWS_SKIP_SIGNATURE"):
        return {"skip_signature": True}
    if key and secret:
        return {
            "access_key_id": key,
            "secret_access_key": secret,
            "session_token": settings.line("AWS_SESSION_TOKEN"),
        }
    if key or secret:
        raise errors.access_denied("only one half of an access key is set", CREDENTIALS)
    if (token := settings.text("AWS_WEB_IDENTITY_TOKEN_FILE")) and (role := settings.line("AWS_ROLE_ARN")):
        return {
            "web_identity_token_file": token,
            "role_arn": role,
            "role_session_name": settings.line("AWS_ROLE_SESSION_NAME") or "modelpact",
            "endpoint_url_sts": settings.endpoint("AWS_ENDPOINT_URL_STS"),
        }
    if (agent := settings.line("AWS_CONTAINER_CREDENTIALS_FULL_URI")) and (
        token := settings.text("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
    ):
        return {"container_credentials_full_uri": agent, "container_authorization_token_file": token}
    # The node's role is not the tenant's, so it is used only when asked for.
    return {"skip_signature": not settings.text("AWS_EC2_METADATA_SERVICE_ENDPOINT")}
