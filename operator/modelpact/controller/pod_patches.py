"""Labels and annotations on running pods."""

import time
from collections.abc import Mapping

from modelpact.api.names import GROUP
from modelpact.api.schema import Json
from modelpact.kube.client import MERGE, Api, ApiError
from modelpact.kube.kinds import POD

REFRESH_ANNOTATION = f"{GROUP}/refreshed"
UPGRADE_ANNOTATION = f"{GROUP}/upgrade"


async def mark(api: Api, pod: Json, **changes: Mapping[str, str | None]) -> None:
    """These decide what serves, so it fails if the pod has changed since it was read."""
    metadata = pod["metadata"]
    unchanged = {"resourceVersion": metadata["resourceVersion"]}
    await _patch(api, metadata["namespace"], metadata["name"], unchanged | changes)


async def refresh_mount(api: Api, namespace: str | None, pod: str, edition: str) -> None:
    """The kubelet takes a minute to notice a changed ConfigMap, unless the pod changes too."""
    await _patch(api, namespace, pod, {"annotations": {REFRESH_ANNOTATION: f"{edition}@{time.time():.0f}"}})


async def _patch(api: Api, namespace: str | None, pod: str, metadata: Json) -> None:
    try:
        await api.patch(POD.path(namespace, pod), {"metadata": metadata}, MERGE)
    except ApiError as error:
        if error.status != 404:
            raise
