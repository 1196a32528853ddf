"""Where the reconcilers of pools and of their members leave word for each other.

A pool then never lists its thousands of members, and a member never asks the pool's agents. Nothing here is
the only copy: a new operator starts with an empty board, and a seat stays as it is until its member speaks.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from modelpact.api.pool import PoolSpec
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus
from modelpact.kube.kinds import MODEL_DEPLOYMENT, MODEL_POOL
from modelpact.kube.workqueue import Key


@dataclass
class PoolState:
    # By member. None for one that has been deleted.
    wishes: dict[str, PlacementRequest | None] = field(default_factory=dict)
    # By member. None until the pool has been looked at.
    standings: Mapping[str, PlacementStatus] | None = None
    # None if there is no such pool, or it is invalid.
    spec: PoolSpec | None = None
    # The members that wait for news of the pool itself.
    waiting: set[str] = field(default_factory=set)


class PlacementCache:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._tables: dict[str, dict[str, PoolState]] = defaultdict(lambda: defaultdict(PoolState))

    def pool_spec(self, namespace: str, pool: str) -> PoolSpec | None:
        return self._tables[namespace][pool].spec

    def pools(self, member: Key, pools: Sequence[str]) -> Mapping[str, PoolState] | None:
        """Return these pools by name, or None until each has been reconciled."""
        tables, unseen = self._tables[member.namespace], False
        for pool in pools:
            tables[pool].waiting.add(member.name)
            if tables[pool].standings is None:
                unseen = True
                self._wake(Key(MODEL_POOL.name, member.namespace, pool))
        return None if unseen else {pool: tables[pool] for pool in pools}

    def post(self, member: Key, uid: str | None, wishes: Mapping[str, PlacementRequest]) -> None:
        """`wishes` is by pool. With no uid, the resource is gone."""
        for pool, table in self._tables.get(member.namespace, {}).items():
            if uid is None:
                table.waiting.discard(member.name)
            if pool in wishes or member.name in table.wishes or member.name in (table.standings or ()):
                wish = wishes.get(pool) or (PlacementRequest(uid) if uid else None)
                if member.name not in table.wishes or table.wishes[member.name] != wish:
                    table.wishes[member.name] = wish
                    self._wake(Key(MODEL_POOL.name, member.namespace, pool))

    def wishes(self, pool: Key) -> dict[str, PlacementRequest | None]:
        return dict(self._tables[pool.namespace][pool.name].wishes)

    def publish(self, pool: Key, spec: PoolSpec | None, standings: Mapping[str, PlacementStatus]) -> None:
        """`standings` has every member that has a seat, wants one, or owns a served name."""
        table = self._tables[pool.namespace][pool.name]
        before = table.standings or {}
        concerned = {name for name in {*before, *standings} if before.get(name) != standings.get(name)}
        concerned |= standings.keys() - table.wishes.keys()
        if table.standings is None or table.spec != spec:
            concerned, table.waiting = concerned | table.waiting, set()
        table.spec, table.standings = spec, standings
        for name, wish in list(table.wishes.items()):
            if name not in standings and not (wish and wish.copies):
                del table.wishes[name]
        for name in concerned:
            self._wake(Key(MODEL_DEPLOYMENT.name, pool.namespace, name))
