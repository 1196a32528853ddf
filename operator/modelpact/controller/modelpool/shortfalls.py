"""Why a member has less than it asks for, with the numbers. No I/O."""

from collections.abc import Iterable, Sequence

from modelpact.agentapi.assignments import SLOTS
from modelpact.api.pool import PoolSpec
from modelpact.api.scalars import quantity
from modelpact.controller.modelpool.placement import Host, Room
from modelpact.controller.modelpool.requests import RequestedRevision
from modelpact.kube.blockers import Blocker

DOES_NOT_FIT = "DoesNotFit"


def name_taken(name: str, owner: str) -> Blocker:
    message = f"the ModelDeployment {owner} is served as {name} in this pool; set another spec.model.name"
    return Blocker("ModelNameTaken", message, stalls=True)


def roomiest_first(hosts: Iterable[Host]) -> list[Room]:
    rooms = (Room(host) for host in hosts if host.rank is not None)
    return sorted(rooms, key=lambda room: (-room.largest_fit, room.slots))


def shortfall(
    spec: PoolSpec,
    version: RequestedRevision,
    copies: int,
    homes: Sequence[str],
    rooms: Sequence[Room],
    settled: bool,
) -> Blocker:
    """`rooms` has the roomiest first."""
    best = next((room for room in rooms if room.host.name not in homes), None)
    if copies > spec.replicas and best is None:
        message = (
            f"each copy needs a pod of its own, and spec.replicas is {copies} where the pool's is "
            f"{spec.replicas}; raise the pool's, or lower this one"
        )
        return Blocker(DOES_NOT_FIT, message, stalls=True)
    if best is None:
        return Blocker("AwaitingPool", "the pool has no pod that can take a copy yet; its status says why")
    load = version.load(spec)
    what = (
        f"copy {len(homes) + 1} of revision {version.revision}" if homes else f"revision {version.revision}"
    )
    if best.slots + load.slots > SLOTS:
        message = (
            f"{what} needs {load.slots} of a pod's {SLOTS} slots, and the emptiest pod has free only "
            f"{SLOTS - best.slots}; raise the pool's spec.replicas"
        )
        return Blocker(DOES_NOT_FIT, message, stalls=settled)
    if version.declared:
        source = "as spec.pool.memory says"
    else:
        source = (
            f"estimated from {quantity(version.size)} of files" if version.size else "the least of any model"
        )
    message = (
        f"{what} needs {quantity(load.memory)} ({source}), and the most that fits is "
        f"{quantity(best.largest_fit)}: the emptiest pod offers {quantity(spec.offered)}, has "
        f"{quantity(best.used)} in use, and keeps as much free as its largest model takes, for updates; "
        "raise the pool's spec.memory or spec.replicas, or lower spec.pool.memory"
    )
    return Blocker(DOES_NOT_FIT, message, stalls=settled)
