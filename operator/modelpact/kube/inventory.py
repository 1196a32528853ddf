"""An index of the objects that the operator made, by the resources that they belong to. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from modelpact.kube.kinds import Kind
from modelpact.kube.workqueue import Key

# A kind, and the namespace that it is watched in, or None for all.
Scope = tuple[Kind, str | None]
# An object's namespace and name.
NamespacedName = tuple[str, str]


@dataclass(frozen=True, slots=True)
class TrackedObject:
    """An object's resourceVersion, and the resources to reconcile when it changes."""

    version: str
    owners: tuple[Key, ...]


class Inventory:
    """Holds names and versions only. A reconcile learns here what to read, and then reads it live."""

    def __init__(self, enqueue: Callable[[Key], None]) -> None:
        self._enqueue = enqueue
        self._objects: dict[Scope, dict[NamespacedName, TrackedObject]] = defaultdict(dict)
        self._names: dict[tuple[Kind, Key], frozenset[str]] = {}
        self._synced: set[Scope] = set()

    def names(self, kind: Kind, key: Key) -> frozenset[str] | None:
        """Return the names of a resource's objects of this kind, or None while the kind is not watched."""
        if (kind, None) in self._synced or (kind, key.namespace) in self._synced:
            return self._names.get((kind, key), frozenset())
        return None

    def update(self, scope: Scope, name: NamespacedName, tracked: TrackedObject | None) -> None:
        """Store one change, where None is a deletion, and queue the object's old and new owners."""
        for key in self._put(scope, name, tracked):
            self._enqueue(key)

    def replace(self, scope: Scope, listing: Mapping[NamespacedName, TrackedObject]) -> set[Key]:
        """Store a full listing, and return the owners of whatever was added, changed or deleted."""
        names = [*(self._objects[scope].keys() - listing.keys()), *listing]
        self._synced.add(scope)
        return {key for name in names for key in self._put(scope, name, listing.get(name))}

    def mark_unsynced(self, scope: Scope) -> None:
        """Stop answering for a scope whose watch ended. Its objects stay, to compare with the next list."""
        self._synced.discard(scope)

    def _put(self, scope: Scope, full_name: NamespacedName, tracked: TrackedObject | None) -> Iterable[Key]:
        objects, (kind, _), (_, name) = self._objects[scope], scope, full_name
        if (before := objects.get(full_name)) == tracked:
            return ()
        old, new = before.owners if before else (), tracked.owners if tracked else ()
        for key in old:
            if rest := self._names.pop((kind, key)) - {name}:
                self._names[kind, key] = rest
        for key in new:
            self._names[kind, key] = self._names.get((kind, key), frozenset()) | {name}
        if tracked:
            objects[full_name] = tracked
        else:
            del objects[full_name]
        return {*old, *new}
