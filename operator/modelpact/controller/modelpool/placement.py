"""Which pods hold which models. No I/O.

An agent loads one model at a time, so a pod that keeps as much free as its largest model takes has room for
the second revision of any of them.
"""

from bisect import insort
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from modelpact.agentapi.assignments import SLOTS

# What a backend needs for an instance besides the weights, and how much more than its file a model takes.
OVERHEAD, EXPANSION = 64 * 2**20, 2


def estimate(size: int, instances: int) -> int:
    return instances * (OVERHEAD + EXPANSION * size)


@dataclass(frozen=True)
class Load:
    memory: int
    slots: int = 1

    def __or__(self, other: "Load") -> "Load":
        return Load(max(self.memory, other.memory), max(self.slots, other.slots))


@dataclass(frozen=True)
class Demand:
    model: str
    load: Load
    copies: int
    # The pods that hold the model and may go on doing so, the best first.
    homes: Sequence[str] = ()


@dataclass(frozen=True)
class Host:
    name: str
    capacity: int
    held: Mapping[str, Load] = field(default_factory=dict)
    # A new copy goes to a higher rank only if no lower one has room. With None it takes no new copy.
    rank: int | None = 0


@dataclass(frozen=True)
class Placement:
    # The pods, with what they hold now.
    hosts: list[Host]
    # By model. A model that does not fit has fewer than it asks for.
    homes: dict[str, list[str]]


class Room:
    """A pod's running totals."""

    def __init__(self, host: Host) -> None:
        self.host, self.held = host, dict(host.held)
        self.used = sum(load.memory for load in self.held.values())
        self.slots = sum(load.slots for load in self.held.values())
        self.reserved = max((load.memory for load in self.held.values()), default=0)

    @property
    def largest_fit(self) -> int:
        free = self.host.capacity - self.used
        return max(min(free // 2, free - self.reserved), 0) if self.slots < SLOTS else 0

    def take(self, model: str, load: Load) -> bool:
        """What a pod holds already always stays, even if the pod now offers less."""
        before = self.held.get(model)
        after = before | load if before else load
        if after == before:
            return True
        used = self.used + after.memory - (before.memory if before else 0)
        slots = self.slots + after.slots - (before.slots if before else 0)
        reserved = max(self.reserved, after.memory)
        if used + reserved > self.host.capacity or slots > SLOTS:
            return False
        self.held[model], self.used, self.slots, self.reserved = after, used, slots, reserved
        return True


def place(hosts: Iterable[Host], demands: Iterable[Demand]) -> Placement:
    """Nothing is taken off a pod here: a copy that is no longer wanted takes room until it is unloaded."""
    rooms = {host.name: Room(host) for host in hosts}
    largest_first = sorted(demands, key=lambda demand: (-demand.load.memory, demand.model))
    homes = {demand.model: _kept(demand, rooms) for demand in largest_first}
    emptiest_first = sorted((room for room in rooms.values() if room.host.rank is not None), key=_preference)
    # In rounds, so that no model gets a second copy while another could use the room for its first.
    wanting = [demand for demand in largest_first if len(homes[demand.model]) < demand.copies]
    while wanting:
        fewest = min(len(homes[demand.model]) for demand in wanting)
        wanting = [
            demand
            for demand in wanting
            if len(homes[demand.model]) > fewest
            or (_add(demand, homes[demand.model], emptiest_first) and fewest + 1 < demand.copies)
        ]
    after = [Host(name, room.host.capacity, room.held, room.host.rank) for name, room in rooms.items()]
    return Placement(after, homes)


def _kept(demand: Demand, rooms: Mapping[str, Room]) -> list[str]:
    kept: list[str] = []
    for home in demand.homes:
        if len(kept) < demand.copies and rooms[home].take(demand.model, demand.load):
            kept.append(home)
    return kept


def _add(demand: Demand, homes: list[str], emptiest_first: list[Room]) -> bool:
    for index, room in enumerate(emptiest_first):
        if room.host.name not in homes and room.take(demand.model, demand.load):
            homes.append(room.host.name)
            insort(emptiest_first, emptiest_first.pop(index), key=_preference)
            return True
    return False


def _preference(room: Room) -> tuple[int, int, str]:
    return room.host.rank or 0, room.used - room.host.capacity, room.host.name
