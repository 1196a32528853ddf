"""Which of our objects exist, and whom a change to one concerns. No I/O.

It holds names and versions only. A reconcile learns here what to read, and then reads it live.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from modelpact.kube.kinds import Kind
from modelpact.kube.workqueue import Key

# A kind, and the namespace that it is watched in, or None for all.
Scope = tuple[Kind, str | None]
# An object's namespace and name.
Place = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Entry:
    version: str
    concerns: tuple[Key, ...]


class Inventory:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._entries: dict[Scope, dict[Place, Entry]] = defaultdict(dict)
        self._names: dict[tuple[Kind, Key], frozenset[str]] = {}
        self._followed: set[Scope] = set()

    def names(self, kind: Kind, key: Key) -> frozenset[str] | None:
        """Those that concern this resource. None while the kind is not being followed."""
        if (kind, None) in self._followed or (kind, key.namespace) in self._followed:
            return self._names.get((kind, key), frozenset())
        return None

    def note(self, scope: Scope, place: Place, entry: Entry | None) -> None:
        """None is a deletion."""
        for key in self._put(scope, place, entry):
            self._wake(key)

    def replace(self, scope: Scope, listing: Mapping[Place, Entry]) -> set[Key]:
        """Returns whom the differences concern. What the listing lacks was deleted unseen."""
        places = [*(self._entries[scope].keys() - listing.keys()), *listing]
        self._followed.add(scope)
        return {key for place in places for key in self._put(scope, place, listing.get(place))}

    def lose(self, scope: Scope) -> None:
        """The entries stay, to be compared with the next listing."""
        self._followed.discard(scope)

    def _put(self, scope: Scope, place: Place, entry: Entry | None) -> Iterable[Key]:
        entries, (kind, _), (_, name) = self._entries[scope], scope, place
        if (before := entries.get(place)) == entry:
            return ()
        old, new = (each.concerns if each else () for each in (before, entry))
        for key in old:
            if rest := self._names.pop((kind, key)) - {name}:
                self._names[kind, key] = rest
        for key in new:
            self._names[kind, key] = self._names.get((kind, key), frozenset()) | {name}
        if entry:
            entries[place] = entry
        else:
            del entries[place]
        return {*old, *new}
