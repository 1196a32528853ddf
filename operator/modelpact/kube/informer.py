"""Keeps the inventory of one kind of child up to date: lists its metadata, watches it, and repeats.

kopf is not used for children. It reads whole objects, reports no deletion that an expired watch missed,
overlooks a CRD that is installed later, and exits on a 403.
"""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable

from modelpact.api.names import MANAGED_BY_LABEL, MANAGER
from modelpact.api.schema import Json
from modelpact.backoff import Backoff
from modelpact.kube.client import Api, ApiError
from modelpact.kube.inventory import Inventory, NamespacedName, Scope, TrackedObject
from modelpact.kube.workqueue import Key, WorkQueue

logger = logging.getLogger(__name__)

RESYNC = 300
BACKOFF = Backoff(first=1, limit=8)
# For a kind that could never be listed, because the cluster lacks it or denies it to us.
ABSENT_BACKOFF = Backoff(first=1, limit=30)
_OURS = {MANAGED_BY_LABEL: MANAGER}


async def run_informer(
    api: Api, scope: Scope, owners: Callable[[Json], Iterable[Key]], inventory: Inventory, queue: WorkQueue
) -> None:
    """Track the operator's objects in this scope until cancelled, and queue the owners of any that change."""

    def parse(body: Json) -> tuple[NamespacedName, TrackedObject]:
        metadata = body["metadata"]
        tracked = TrackedObject(metadata["resourceVersion"], tuple(owners(body)))
        return (metadata["namespace"], metadata["name"]), tracked

    kind, namespace = scope
    path, first, failures, warned = kind.path(namespace), True, 0, False
    while True:
        try:
            listing: dict[NamespacedName, TrackedObject] = {}
            async for page in api.metadata_pages(path, _OURS):
                listing.update(map(parse, page["items"] or ()))
            for key in inventory.replace(scope, listing):
                queue.add(key, routine=first)
            first, seconds = False, round(RESYNC * random.uniform(1, 1.2))
            async for event in api.metadata_events(path, _OURS, page["metadata"]["resourceVersion"], seconds):
                name, tracked = parse(event["object"])
                inventory.update(scope, name, None if event["type"] == "DELETED" else tracked)
            failures, warned, backoff = 0, False, BACKOFF
        except ApiError as error:
            # A missing CRD and an expired watch are normal. Any other refusal is a warning, once.
            warn = not (warned or error.is_retryable or error.status in (404, 410))
            logger.log(logging.WARNING if warn else logging.DEBUG, "cannot watch %s: %s", path, error)
            failures, warned = failures + 1, warned or warn
            backoff = ABSENT_BACKOFF if error.status in (403, 404) and first else BACKOFF
        inventory.mark_unsynced(scope)
        await asyncio.sleep(backoff.delay(failures))
