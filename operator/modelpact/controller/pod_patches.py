"""Patching the labels and annotations of running pods."""

import time
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from modelpact.api.names import GROUP
from modelpact.api.schema import Json
from modelpact.backoff import Backoff
from modelpact.kube.blockers import STALL_TIMEOUT, Blocker
from modelpact.kube.client import MERGE, Api, ApiError
from modelpact.kube.kinds import POD

REFRESH_ANNOTATION = f"{GROUP}/refreshed"
UPGRADE_ANNOTATION = f"{GROUP}/upgrade"
REFRESH_BACKOFF = Backoff(first=1, limit=300)


async def mark(api: Api, pod: Json, **changes: Mapping[str, str | None]) -> None:
    """Set or remove `labels` and `annotations`. They decide what serves, so a stale write fails."""
    metadata = pod["metadata"]
    unchanged = {"resourceVersion": metadata["resourceVersion"]}
    await _patch(api, metadata["namespace"], metadata["name"], unchanged | changes)


async def refresh_mount(api: Api, namespace: str | None, pod: str, config_hash: str) -> None:
    """Annotate the pod, or the kubelet would take a minute to notice that its ConfigMap has changed."""
    annotations = {REFRESH_ANNOTATION: f"{config_hash}@{time.time():.0f}"}
    await _patch(api, namespace, pod, {"annotations": annotations})


@dataclass
class _StaleMount:
    # The config hash that the agent reports, and since when it has been the wrong one.
    reported: str
    since: datetime
    # The hash that it should report, how often the pod was patched for it, and when it may be again.
    wanted: str = ""
    patches: int = 0
    next_patch: datetime | None = None


class MountRefresher:
    """Refreshes the mounts of one resource's pods, with backoff, until their agents report the right hash."""

    def __init__(self, api: Api, namespace: str | None) -> None:
        self._api, self._namespace = api, namespace
        self._stale: dict[str, _StaleMount] = {}

    @property
    def has_stale(self) -> bool:
        return bool(self._stale)

    def keep_only(self, pods: Container[str]) -> None:
        self._stale = {pod: mount for pod, mount in self._stale.items() if pod in pods}

    async def refresh(self, pod: str, wanted: str, reported: str, now: datetime) -> None:
        """Patch the pod if its agent reports another config hash than is wanted, and a patch is due."""
        mount = self._stale.pop(pod, None)
        if reported == wanted:
            return
        mount = self._stale[pod] = (
            mount if mount and mount.reported == reported else _StaleMount(reported, now)
        )
        if mount.wanted != wanted or (mount.next_patch and now >= mount.next_patch):
            await refresh_mount(self._api, self._namespace, pod, wanted)
            mount.wanted, mount.patches = wanted, mount.patches + 1 if mount.wanted == wanted else 1
            mount.next_patch = now + timedelta(seconds=REFRESH_BACKOFF.delay(mount.patches))

    def blocker(self, pod: str, reported: str | None, now: datetime) -> Blocker | None:
        """Return a blocker if the pod's agent has reported the same wrong hash for too long."""
        mount = self._stale.get(pod)
        if not mount or reported not in (None, mount.reported) or now - mount.since <= STALL_TIMEOUT:
            return None
        minutes = STALL_TIMEOUT.seconds // 60
        message = (
            f"the agent in the pod {pod} has not applied its ConfigMap in {minutes} minutes; its log says "
            "why. If it is older than the operator, upgrade the agents"
        )
        return Blocker("ConfigNotApplied", message, stalls=True)


async def _patch(api: Api, namespace: str | None, pod: str, metadata: Json) -> None:
    try:
        await api.patch(POD.path(namespace, pod), {"metadata": metadata}, MERGE)
    except ApiError as error:
        if error.status != 404:
            raise
