"""Kinds whose CRD may be absent, or may be installed after the operator has started."""

import time

from modelpact.api.schema import Json
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api, ApiError
from modelpact.kube.kinds import Kind

# How long an answer of discovery is believed.
RECHECK = 5.0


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
        """The object, or None. Raises BlockedError if the cluster lacks the kind, or denies it to us."""
        if not await self.is_served(kind):
            message = (
                f"this cluster has no {kind.name} of {kind.api_version}; install its CRD, "
                "and the operator goes on by itself"
            )
            raise BlockedError(Blocker("CrdMissing", message, stalls=True))
        try:
            return await self._api.find(kind.path(namespace, name))
        except ApiError as error:
            if error.status != 403:
                raise
            message = f"the operator may not read {kind.plural}; give it the rules of its chart: {error}"
            raise BlockedError(Blocker("Forbidden", message, stalls=True)) from error
