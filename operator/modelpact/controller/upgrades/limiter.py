"""Limits how many resources upgrade their agent at once, and how soon after each other.

Each upgrade is stored with its resource, so a new operator rebuilds this state from its first reconciles.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from modelpact.backoff import Backoff
from modelpact.controller.upgrades.progress import UpgradeNeed, UpgradePolicy
from modelpact.kube.client import Api, ApiError
from modelpact.kube.kinds import MODEL_DEPLOYMENT, MODEL_POOL
from modelpact.kube.workqueue import Key, WorkQueue

logger = logging.getLogger(__name__)

TICK = 0.5
LIST_BACKOFF = Backoff(first=1, limit=10)


class UpgradeLimiter:
    """Grants one resource at a time permission to start its upgrade, in the order in which they asked."""

    def __init__(self, policy: UpgradePolicy | None, clock: Callable[[], float] = time.monotonic) -> None:
        self.policy, self._clock = policy, clock
        # The longest waiting first.
        self._waiting: dict[Key, None] = {}
        self._under_way: set[Key] = set()
        self._granted: Key | None = None
        # Not reconciled yet, so any may have an upgrade under way. None until the resources are listed.
        self._unreconciled: set[Key] | None = None
        # The operator before this one may have started one a moment ago.
        self._last_start = clock()

    def expect(self, keys: Iterable[Key]) -> None:
        """Grant nothing until each of these resources has said what it needs."""
        self._unreconciled = set(keys)

    def is_granted(self, key: Key) -> bool:
        return key == self._granted

    def note(self, key: Key, need: UpgradeNeed) -> None:
        """Take in what a reconcile found: whether its resource waits for an upgrade, or has begun one."""
        if self._unreconciled:
            self._unreconciled.discard(key)
        if need is UpgradeNeed.WAITING:
            self._waiting.setdefault(key)
        else:
            self._waiting.pop(key, None)
        if key == self._granted and need is not UpgradeNeed.WAITING:
            self._granted, self._last_start = None, self._clock()
        if need is UpgradeNeed.UNDER_WAY:
            self._under_way.add(key)
        else:
            self._under_way.discard(key)

    def grant(self) -> Key | None:
        """Grant the next resource its upgrade if the limits allow, and return it."""
        if not self.policy or self._unreconciled != set() or self._granted:
            return None
        pause_over = self._clock() - self._last_start >= self.policy.pause.total_seconds()
        if pause_over and len(self._under_way) < self.policy.at_once:
            self._granted = next(iter(self._waiting), None)
        return self._granted


async def run_upgrade_scheduler(
    limiter: UpgradeLimiter, api: Api, namespaces: Sequence[str], queue: WorkQueue
) -> None:
    """Grant upgrades until cancelled, and queue each resource that gets one."""
    if limiter.policy is None:
        return await asyncio.Future()
    keys = await _list_resources(api, namespaces)
    limiter.expect(keys)
    for listed in keys:
        queue.add(listed, routine=True)
    while True:
        if key := limiter.grant():
            logger.info("%s may move to the agent %s", key, limiter.policy.image)
            queue.add(key)
        await asyncio.sleep(TICK)


async def _list_resources(api: Api, namespaces: Sequence[str]) -> list[Key]:
    """List every resource that has agents, retrying until that succeeds."""
    failures = 0
    while True:
        try:
            return [
                Key(kind.name, item["metadata"]["namespace"], item["metadata"]["name"])
                for kind, namespace in product((MODEL_DEPLOYMENT, MODEL_POOL), namespaces or (None,))
                async for page in api.metadata_pages(kind.path(namespace), {})
                for item in page["items"] or ()
            ]
        except ApiError as error:
            logger.warning("no agent is upgraded until the resources can be listed: %s", error)
            failures += 1
            await asyncio.sleep(LIST_BACKOFF.delay(failures))
