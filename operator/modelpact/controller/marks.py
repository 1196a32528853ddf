"""Labels and annotations on running pods."""

import time
from collections.abc import Mapping

from modelpact.api.names import GROUP
from modelpact.controller.kube import MERGE, POD, Api, ApiError

REFRESH_ANNOTATION = f"{GROUP}/refreshed"


async def mark(api: Api, namespace: str | None, pod: str, **metadata: Mapping[str, str | None]) -> None:
    try:
        await api.patch(POD.path(namespace, pod), {"metadata": metadata}, MERGE)
    except ApiError as error:
        if error.status != 404:
            raise


async def refresh_mount(api: Api, namespace: str | None, pod: str, edition: str) -> None:
    """The kubelet takes a minute to notice a changed ConfigMap, unless the pod changes too."""
    await mark(api, namespace, pod, annotations={REFRESH_ANNOTATION: f"{edition}@{time.time():.0f}"})
