"""Whose turn it is. Each upgrade is stored with its resource, so a new operator learns this anew."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import product

from modelpact.controller.upgrades.progress import UpgradeNeed, UpgradePolicy
from modelpact.kube.client import Api, ApiError
from modelpact.kube.kinds import MODEL_DEPLOYMENT, MODEL_POOL
from modelpact.kube.workqueue import Key, WorkQueue

logger = logging.getLogger(__name__)

TICK = 0.5


class UpgradeLimiter:
    def __init__(self, policy: UpgradePolicy | None, clock: Callable[[], float] = time.monotonic) -> None:
        self.policy, self._clock = policy, clock
        # The longest waiting first.
        self._waiting: dict[Key, None] = {}
        self._under_way: set[Key] = set()
        self._granted: Key | None = None
        # Any of these may have an upgrade under way. None until the resources have been listed.
        self._unheard: set[Key] | None = None
        # The operator before this one may have started one a moment ago.
        self._started = clock()

    def expect(self, keys: Iterable[Key]) -> None:
        self._unheard = set(keys)

    def is_granted(self, key: Key) -> bool:
        return key == self._granted

    def note(self, key: Key, need: UpgradeNeed) -> None:
        if self._unheard:
            self._unheard.discard(key)
        if need is UpgradeNeed.WAITING:
            self._waiting.setdefault(key)
        else:
            self._waiting.pop(key, None)
        if key == self._granted and need is not UpgradeNeed.WAITING:
            self._granted, self._started = None, self._clock()
        if need is UpgradeNeed.UNDER_WAY:
            self._under_way.add(key)
        else:
            self._under_way.discard(key)

    def grant(self) -> Key | None:
        """The resource that may start now, if any."""
        if not self.policy or self._unheard != set() or self._granted:
            return None
        rested = self._clock() - self._started >= self.policy.pause.total_seconds()
        if rested and len(self._under_way) < self.policy.at_once:
            self._granted = next(iter(self._waiting), None)
        return self._granted


async def run_upgrade_scheduler(
    turns: UpgradeLimiter, api: Api, namespaces: Sequence[str], queue: WorkQueue
) -> None:
    if turns.policy is None:
        return await asyncio.Future()
    keys = await _census(api, namespaces)
    turns.expect(keys)
    for each in keys:
        queue.add(each, routine=True)
    while True:
        if key := turns.grant():
            logger.info("%s may move to the agent %s", key, turns.policy.image)
            queue.add(key)
        await asyncio.sleep(TICK)


async def _census(api: Api, namespaces: Sequence[str]) -> list[Key]:
    while True:
        try:
            return [
                Key(kind.name, each["metadata"]["namespace"], each["metadata"]["name"])
                for kind, namespace in product((MODEL_DEPLOYMENT, MODEL_POOL), namespaces or (None,))
                async for page in api.metadata_pages(kind.path(namespace), {})
                for each in page["items"] or ()
            ]
        except ApiError as error:
            logger.warning("no agent is upgraded until the resources can be listed: %s", error)
            await asyncio.sleep(5)
