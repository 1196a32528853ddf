"""kopf's watches. An event is only a hint: its handler queues a key, and nothing more."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import kopf

from modelpact.api.names import GROUP, MANAGED_BY_LABEL, MANAGER
from modelpact.api.schema import Json
from modelpact.controller.kube import Kind
from modelpact.controller.login import Login
from modelpact.controller.queue import Key, Queue


@dataclass(frozen=True)
class Watch:
    kind: Kind
    # The resources that a change to one such object concerns.
    keys: Callable[[Json], Iterable[Key]]


def itself(kind: Kind) -> Watch:
    return Watch(kind, lambda body: [Key(kind.name, body["metadata"]["namespace"], body["metadata"]["name"])])


def by_label(kind: Kind, label: str, owner: Kind) -> Watch:
    def keys(body: Json) -> list[Key]:
        name = (body["metadata"].get("labels") or {}).get(label)
        return [Key(owner.name, body["metadata"]["namespace"], name)] if name else []

    return Watch(kind, keys)


async def watch(login: Login, watches: Sequence[Watch], namespaces: Sequence[str], queue: Queue) -> None:
    """Returns on SIGTERM or SIGINT, which kopf takes over."""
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
        handler = _handler([each for each in watches if each.kind == kind], queue)
        kopf.on.event(group, version, kind.plural, id=kind.plural, registry=registry)(handler)
    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )


def _handler(watches: Sequence[Watch], queue: Queue) -> Any:
    async def enqueue(event: Json, **_: Any) -> None:
        for each in watches:
            for key in each.keys(event["object"]):
                queue.add(key)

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
