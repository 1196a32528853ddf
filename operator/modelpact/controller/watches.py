"""kopf's watches. An event is only a hint: its handler queues a key, and nothing more."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import kopf

from modelpact.api.names import GROUP, MANAGED_BY_LABEL, MANAGER
from modelpact.api.schema import Json
from modelpact.controller.kube import Kind
from modelpact.controller.login import Login
from modelpact.controller.optional import follow
from modelpact.controller.queue import Key, Queue


@dataclass(frozen=True)
class Watch:
    kind: Kind
    # The resources that a change to one such object concerns.
    keys: Callable[[Json], Iterable[Key]]
    # Its CRD may be absent, or the operator may lack the right to read it.
    optional: bool = False


def itself(kind: Kind) -> Watch:
    return Watch(kind, lambda body: [Key(kind.name, body["metadata"]["namespace"], body["metadata"]["name"])])


def by_label(kind: Kind, label: str, owner: Kind, *, optional: bool = False) -> Watch:
    def keys(body: Json) -> list[Key]:
        name = (body["metadata"].get("labels") or {}).get(label)
        return [Key(owner.name, body["metadata"]["namespace"], name)] if name else []

    return Watch(kind, keys, optional)


async def watch(login: Login, watches: Sequence[Watch], namespaces: Sequence[str], queue: Queue) -> None:
    """Returns on SIGTERM or SIGINT, which kopf takes over."""
    optional = [each for each in watches if each.optional]
    async with login.api() as api:
        followers = [
            asyncio.create_task(follow(api, kind, namespace, partial(_enqueue, kind, optional, queue)))
            for kind in dict.fromkeys(each.kind for each in optional)
            for namespace in namespaces or (None,)
        ]
        try:
            await _with_kopf(login, [each for each in watches if not each.optional], namespaces, queue)
        finally:
            for task in followers:
                task.cancel()
            await asyncio.gather(*followers, return_exceptions=True)


async def _with_kopf(login: Login, watches: Sequence[Watch], namespaces: Sequence[str], queue: Queue) -> None:
    registry, settings = kopf.OperatorRegistry(), _settings()
    logins = 0

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        nonlocal logins
        await asyncio.sleep(min(logins, 5))  # kopf logs in again at once after every 401.
        logins += 1
        return kopf.AiohttpSession(aiohttp_session=login.session(), server=login.server)

    for kind in dict.fromkeys(each.kind for each in watches):
        group, _, version = kind.api_version.rpartition("/")
        if group != GROUP:
            settings.watching.label_selectors[group, version, kind.plural] = f"{MANAGED_BY_LABEL}={MANAGER}"
        handler = _handler(kind, watches, queue)
        kopf.on.event(group, version, kind.plural, id=kind.plural, registry=registry)(handler)
    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,
        # By default kopf looks up the user's name, and a container's user may have none.
        identity=cast(Any, MANAGER),
        clusterwide=not namespaces,
        namespaces=namespaces,
    )


def _enqueue(kind: Kind, watches: Sequence[Watch], queue: Queue, body: Json) -> None:
    for each in watches:
        for key in each.keys(body) if each.kind == kind else ():
            queue.add(key)


def _handler(kind: Kind, watches: Sequence[Watch], queue: Queue) -> Any:
    async def enqueue(event: Json, **_: Any) -> None:
        _enqueue(kind, watches, queue, event["object"])

    return enqueue


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 1
    settings.watching.chunk_size = 500
    settings.networking.request_timeout = 30
    settings.networking.connect_timeout = 10
    # kopf strips the finalizer of this name, and by default that may be another operator's.
    settings.persistence.finalizer = f"{GROUP}/never-set"
    return settings
