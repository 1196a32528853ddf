"""Keeping the inventory of one kind: a list of its metadata, then a watch, over and over.

kopf does not do for children. It reads whole objects, tells of no deletion that an expired watch missed,
overlooks a CRD that comes late, and exits on a 403.
"""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable

from modelpact.api.names import MANAGED_BY_LABEL, MANAGER
from modelpact.api.schema import Json
from modelpact.kube.client import Api, ApiError
from modelpact.kube.inventory import Entry, Inventory, Place, Scope
from modelpact.kube.workqueue import Key, WorkQueue

logger = logging.getLogger(__name__)

RESYNC = 300
FIRST_RETRY, LAST_RETRY = 1.0, 8.0
# For a kind that the cluster lacks, or denies to us.
ABSENT_RETRY = 30.0
_OURS = {MANAGED_BY_LABEL: MANAGER}


async def follow(
    api: Api, scope: Scope, concerns: Callable[[Json], Iterable[Key]], inventory: Inventory, queue: WorkQueue
) -> None:
    def read(body: Json) -> tuple[Place, Entry]:
        metadata = body["metadata"]
        entry = Entry(metadata["resourceVersion"], tuple(concerns(body)))
        return (metadata["namespace"], metadata["name"]), entry

    kind, namespace = scope
    path, first, pause = kind.path(namespace), True, FIRST_RETRY
    while True:
        try:
            listing: dict[Place, Entry] = {}
            async for page in api.metadata_pages(path, _OURS):
                listing.update(map(read, page["items"] or ()))
            for key in inventory.replace(scope, listing):
                queue.add(key, routine=first)
            first, seconds = False, round(RESYNC * random.uniform(1, 1.2))
            async for event in api.metadata_events(path, _OURS, page["metadata"]["resourceVersion"], seconds):
                place, entry = read(event["object"])
                inventory.note(scope, place, None if event["type"] == "DELETED" else entry)
            pause, limit = FIRST_RETRY, LAST_RETRY
        except ApiError as error:
            logger.debug("cannot watch %s: %s", kind.plural, error)
            limit = ABSENT_RETRY if error.status in (403, 404) and first else LAST_RETRY
        inventory.lose(scope)
        await asyncio.sleep(pause)
        pause = min(2 * pause, limit)
