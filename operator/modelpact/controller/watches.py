"""The watches. An event is only a hint: it queues a key, and a reconcile reads what is true."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import kopf

from modelpact.api.names import GROUP, MANAGER, VERSION
from modelpact.api.schema import Json
from modelpact.kube.auth import Login
from modelpact.kube.client import Api
from modelpact.kube.informer import follow
from modelpact.kube.inventory import Inventory
from modelpact.kube.kinds import OUR_KINDS, Kind
from modelpact.kube.workqueue import Key, WorkQueue


@dataclass(frozen=True)
class Watch:
    """Objects of this kind concern the resource that this label of theirs names."""

    kind: Kind
    label: str
    owner: Kind


async def watch_children(
    api: Api, watches: Sequence[Watch], namespaces: Sequence[str], inventory: Inventory, queue: WorkQueue
) -> None:
    def concerns(kind: Kind, body: Json) -> Iterator[Key]:
        labels = body["metadata"].get("labels") or {}
        for each in watches:
            if each.kind == kind and (name := labels.get(each.label)):
                yield Key(each.owner.name, body["metadata"]["namespace"], name)

    async with asyncio.TaskGroup() as tasks:
        for kind in dict.fromkeys(each.kind for each in watches):
            for namespace in namespaces or (None,):
                tasks.create_task(follow(api, (kind, namespace), partial(concerns, kind), inventory, queue))


async def watch_resources(login: Login, namespaces: Sequence[str], queue: WorkQueue) -> None:
    """Returns on SIGTERM or SIGINT, which kopf takes over."""
    registry, logins = kopf.OperatorRegistry(), 0

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        nonlocal logins
        await asyncio.sleep(min(logins, 5))  # kopf logs in again at once after every 401.
        logins += 1
        return kopf.AiohttpSession(aiohttp_session=login.session(), server=login.server)

    async def enqueue(event: Json, **_: Any) -> None:
        enqueue_resource(queue, event)

    for kind in OUR_KINDS:
        kopf.on.event(GROUP, VERSION, kind.plural, id=kind.plural, registry=registry)(cast(Any, enqueue))
    await kopf.operator(
        registry=registry,
        settings=_settings(),
        standalone=True,
        # By default kopf looks up the user's name, and a container's user may have none.
        identity=cast(Any, MANAGER),
        clusterwide=not namespaces,
        namespaces=namespaces,
    )


def enqueue_resource(queue: WorkQueue, event: Json) -> None:
    """Queue the resource of a watch event. An event's type is None if it comes from a listing."""
    resource = event["object"]
    metadata, status = resource["metadata"], resource.get("status") or {}
    listed, answered = event["type"] is None, status.get("observedGeneration") == metadata["generation"]
    queue.add(Key(resource["kind"], metadata["namespace"], metadata["name"]), routine=listed and answered)


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf would copy each object to compare it, and parse an annotation that any tenant can write."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 1
    settings.watching.chunk_size = 50
    # A worker holds its object until then, and a listing makes a worker for every one.
    settings.queueing.idle_timeout = 0.1
    settings.networking.request_timeout = 30
    settings.networking.connect_timeout = 10
    # kopf strips the finalizer of this name, and by default that may be another operator's.
    settings.persistence.finalizer = f"{GROUP}/never-set"
    settings.persistence.diffbase_storage = _NoDiffs()
    return settings
