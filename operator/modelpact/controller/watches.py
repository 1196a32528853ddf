"""Maps watch events to keys. An event is only a hint: it queues a key, and the reconcile reads the truth."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from modelpact.api.schema import Json
from modelpact.kube.client import Api
from modelpact.kube.informer import run_informer
from modelpact.kube.inventory import Inventory
from modelpact.kube.kinds import Kind
from modelpact.kube.workqueue import Key, WorkQueue


@dataclass(frozen=True)
class Watch:
    """A change to an object of `kind` queues the resource of kind `owner` that its `label` names."""

    kind: Kind
    label: str
    owner: Kind


async def watch_children(
    api: Api, watches: Sequence[Watch], namespaces: Sequence[str], inventory: Inventory, queue: WorkQueue
) -> None:
    """Run one informer for each watched kind and namespace, until cancelled."""

    def owners(kind: Kind, body: Json) -> Iterator[Key]:
        labels = body["metadata"].get("labels") or {}
        for watch in watches:
            if watch.kind == kind and (name := labels.get(watch.label)):
                yield Key(watch.owner.name, body["metadata"]["namespace"], name)

    async with asyncio.TaskGroup() as tasks:
        for kind in dict.fromkeys(watch.kind for watch in watches):
            for namespace in namespaces or (None,):
                tasks.create_task(
                    run_informer(api, (kind, namespace), partial(owners, kind), inventory, queue)
                )


def enqueue_resource(queue: WorkQueue, event: Json) -> None:
    """Queue the resource of a watch event. An event's type is None if it comes from a listing."""
    resource = event["object"]
    metadata, status = resource["metadata"], resource.get("status") or {}
    listed, up_to_date = event["type"] is None, status.get("observedGeneration") == metadata["generation"]
    queue.add(Key(resource["kind"], metadata["namespace"], metadata["name"]), routine=listed and up_to_date)
