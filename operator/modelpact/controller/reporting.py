"""Writing a resource's status when it differs, and an Event when its verdict does."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime

from modelpact.api.names import MANAGER
from modelpact.api.schema import Json, Schema, fingerprint
from modelpact.api.status import Condition, Status
from modelpact.controller import metrics
from modelpact.kube.client import JSON_PATCH, Api, ApiError
from modelpact.kube.conditions import READY, SATISFIED, STALLED, timestamp
from modelpact.kube.kinds import EVENT, Kind
from modelpact.kube.workqueue import Key

logger = logging.getLogger(__name__)


def previous_status(manifest: Json) -> Status:
    try:
        return Status.model_validate(manifest.get("status") or {})
    except ValueError:
        return Status()


async def report(api: Api, kind: Kind, manifest: Json, whole: Schema) -> None:
    """Events and metrics go by the fields that this kind's status shares with a ModelDeployment's."""
    metadata, previous, fields = manifest["metadata"], previous_status(manifest), whole.dump()
    status = whole if isinstance(whole, Status) else Status.model_validate(fields)
    if manifest.get("status") != fields:
        await _write(api, kind, metadata, previous, status, fields)
    metrics.note_status(Key(kind.name, metadata["namespace"], metadata["name"]), previous, status)


async def _write(
    api: Api, kind: Kind, metadata: Json, previous: Status, status: Status, fields: Json
) -> None:
    # Events go first, under names that depend on the change, so a crash here neither loses nor repeats one.
    for condition in news(previous, status):
        await _announce(
            api, kind, metadata, condition, fingerprint(metadata["uid"], previous.dump(), condition.reason)
        )
    patch = [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": metadata["resourceVersion"]},
        {"op": "add", "path": "/status", "value": fields},
    ]
    await api.patch(f"{kind.path(metadata['namespace'], metadata['name'])}/status", patch, JSON_PATCH)


def news(previous: Status, status: Status) -> Iterator[Condition]:
    """The conditions that are worth an Event: a verdict, a stall, becoming Ready, and a part's failing."""
    told = set()
    parts = [
        each.type for each in status.conditions or () if each.type.endswith(READY) and each.type != READY
    ]
    for type in (SATISFIED, STALLED, READY, *parts):
        now, before = status.condition(type), previous.condition(type)
        if (
            not now
            or now.status == "Unknown"
            or (type == READY and now.status != "True")
            or (type in parts and now.status == "True")
            or now.reason in told
        ):
            continue
        told.add(now.reason)
        same = before and (before.status, before.reason) == (now.status, now.reason)
        if not same or previous.attempted_revision != status.attempted_revision:
            yield now


async def _announce(api: Api, kind: Kind, metadata: Json, condition: Condition, key: str) -> None:
    good = condition.status == "True" and condition.type != STALLED
    subject = {name: metadata[name] for name in ("namespace", "name", "uid")}
    now = timestamp(datetime.now(UTC))
    event = {
        "metadata": {"name": f"{metadata['name']}.{key}"},
        "involvedObject": {"apiVersion": kind.api_version, "kind": kind.name, **subject},
        "type": "Normal" if good else "Warning",
        "reason": condition.reason[:128],
        "message": condition.message,
        "source": {"component": MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(EVENT.path(metadata["namespace"]), event)
    except ApiError as error:
        if error.status != 409:
            logger.warning("cannot record an Event: %s", error)
    else:
        logger.info(
            "%s %s/%s: %s: %s",
            kind.name,
            *list(subject.values())[:2],
            condition.reason,
            condition.message,
            extra={"reason": condition.reason},
        )
