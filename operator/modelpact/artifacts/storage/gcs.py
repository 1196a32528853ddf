"""gs://BUCKET/KEY: Google Cloud Storage."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from obstore.store import GCSStore

from modelpact.artifacts.storage import buckets
from modelpact.artifacts.storage.faults import Denied, Transient
from modelpact.artifacts.storage.settings import Settings
from modelpact.artifacts.storage.source import Entry

if TYPE_CHECKING:
    from obstore.store import ObjectStore

T = TypeVar("T")

KEYS = "GOOGLE_SERVICE_ACCOUNT_KEY, or the pod's workload identity"
_OFF_GKE = "outside GKE, put GOOGLE_SERVICE_ACCOUNT_KEY in the Secret of spec.model.secretRef"


class Public(buckets.Bucket):
    """A bucket that is read as nobody until that is denied, and from then on as the pod.

    GKE sets no variable to say that a pod has an identity, and elsewhere asking for one takes a timeout.
    """

    def __init__(self, store: Callable[[bool], "ObjectStore"], key: str, settings: Settings) -> None:
        super().__init__(store(True), key, settings, KEYS)
        self._open, self._anonymous = store, True

    async def stat(self, key: str) -> Entry:
        stat = super().stat
        return await self._escalated(lambda: stat(key))

    async def walk(self, folder: str) -> list[Entry]:
        walk = super().walk
        return await self._escalated(lambda: walk(folder))

    def for_writing(self) -> buckets.Bucket:
        return buckets.Bucket(self._open(False), self.path, self._settings, KEYS)

    async def _escalated(self, request: Callable[[], Awaitable[T]]) -> T:
        if self._anonymous:
            try:
                return await request()
            except Denied:
                self.store, self._anonymous = self._open(False), False
        try:
            return await request()
        except Transient as fault:
            raise Transient(f"it is not public, and with the pod's identity {fault}", _OFF_GKE) from None


def connect(uri: str, settings: Settings) -> buckets.Bucket:
    name, key = buckets.split(uri, "gs://BUCKET/KEY")
    endpoint = settings.endpoint("GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST")
    credentials = _credentials(settings)

    def store(anonymous: bool) -> "ObjectStore":
        config = {"base_url": endpoint, "skip_signature": anonymous, **credentials}
        return buckets.open_store(GCSStore, name, config, endpoint, settings, KEYS)

    if settings.flag("GOOGLE_SKIP_SIGNATURE"):
        return buckets.Bucket(store(True), key, settings, KEYS)
    # The pod's token is for Google, and must not go to an endpoint that a tenant chose.
    identity = settings.text("GCE_METADATA_HOST") or (
        settings.text("KUBERNETES_SERVICE_HOST") and not endpoint
    )
    if identity and not credentials:
        return Public(store, key, settings)
    return buckets.Bucket(store(not credentials), key, settings, KEYS)


def _credentials(settings: Settings) -> dict[str, Any]:
    # The last is the key that KServe's Secrets use.
    names = (
        "GOOGLE_SERVICE_ACCOUNT_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "gcloud-application-credentials.json",
    )
    if account := settings.text(*names):
        return {"service_account_key" if account.startswith("{") else "application_credentials": account}
    if token := settings.line("GOOGLE_BEARER_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN"):
        return {"bearer_token": token}
    if home := settings.text("HOME"):
        login = Path(home, ".config/gcloud/application_default_credentials.json")
        if os.access(login, os.R_OK):
            return {"application_credentials": str(login)}
    return {}
