"""Kinds whose CRD may be absent, or may be installed after the operator has started."""

import asyncio
import logging
import time
from collections.abc import Callable
from urllib.parse import urlencode

from modelpact.api.names import MANAGED_BY_LABEL, MANAGER
from modelpact.api.schema import Json
from modelpact.controller.children import Obstructed
from modelpact.controller.kube import Api, ApiError, Kind
from modelpact.controller.obstacles import Obstacle

logger = logging.getLogger(__name__)

# How long an answer of discovery is believed, and how soon a resource that lacks a kind should look again.
RECHECK = 5.0
WATCH_SECONDS = 300


class OptionalKinds:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By API version: when it was asked, and its plurals.
        self._served: dict[str, tuple[float, set[str]]] = {}

    async def is_served(self, kind: Kind) -> bool:
        asked, plurals = self._served.get(kind.api_version, (-RECHECK, set()))
        if time.monotonic() - asked >= RECHECK:
            found = await self._api.find(kind.path(None).rpartition("/")[0]) or {}
            plurals = {each["name"] for each in found.get("resources") or ()}
            self._served[kind.api_version] = time.monotonic(), plurals
        return kind.plural in plurals

    async def find(self, kind: Kind, namespace: str | None, name: str) -> Json | None:
        """The object, or None. Raises Obstructed if the cluster lacks the kind, or denies it to us."""
        if not await self.is_served(kind):
            message = (
                f"this cluster has no {kind.name} of {kind.api_version}; install its CRD, "
                "and the operator goes on by itself"
            )
            raise Obstructed(Obstacle("CrdMissing", message, stalls=True))
        try:
            return await self._api.find(kind.path(namespace, name))
        except ApiError as error:
            if error.status != 403:
                raise
            message = f"the operator may not read {kind.plural}; give it the rules of its chart: {error}"
            raise Obstructed(Obstacle("Forbidden", message, stalls=True)) from error


async def follow(api: Api, kind: Kind, namespace: str | None, changed: Callable[[Json], None]) -> None:
    """Watches our objects of a kind whenever it can. kopf would miss a late CRD, and exit on a 403."""
    selector = urlencode({"labelSelector": f"{MANAGED_BY_LABEL}={MANAGER}"})
    query, pause = f"{kind.path(namespace)}?{selector}&timeoutSeconds={WATCH_SECONDS}", RECHECK
    while True:
        try:
            async with asyncio.timeout(WATCH_SECONDS + 30):
                listing, pause = await api.get(query), RECHECK
                for each in listing["items"]:
                    changed(each)
                async for event in api.watch(query, listing["metadata"]["resourceVersion"]):
                    changed(event["object"])
        except Exception as error:
            logger.debug("cannot watch %s: %s", kind.plural, error)
            pause = min(2 * pause, 6 * RECHECK)
        await asyncio.sleep(pause)
