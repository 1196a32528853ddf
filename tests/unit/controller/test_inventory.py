import asyncio

import pytest

from modelpact.kube import informer
from modelpact.kube.client import ApiError
from modelpact.kube.inventory import Entry, Inventory
from modelpact.kube.kinds import CONFIG_MAP, POD
from modelpact.kube.workqueue import Key, WorkQueue

A, B = Key("Kind", "ns", "a"), Key("Kind", "ns", "b")
PODS = (POD, None)


def test_nothing_is_said_of_a_kind_or_a_namespace_that_is_not_being_followed():
    inventory = Inventory(lambda _: None)
    inventory.replace((POD, "ns"), {("ns", "a-1"): Entry("1", (A,))})
    assert (inventory.names(POD, A), inventory.names(POD, B)) == ({"a-1"}, set())
    assert inventory.names(CONFIG_MAP, A) is inventory.names(POD, Key("Kind", "other", "a")) is None
    inventory.lose((POD, "ns"))
    assert inventory.names(POD, A) is None


def test_a_listing_wakes_only_those_whose_objects_changed_came_or_went():
    inventory, keys = Inventory(lambda _: None), [Key("Kind", "ns", name) for name in "abcd"]
    same, changed, gone, new = ({("ns", key.name): Entry("1", (key,))} for key in keys)
    inventory.replace(PODS, same | changed | gone)
    woken = inventory.replace(PODS, same | {("ns", "b"): Entry("2", (B,))} | new)
    assert woken == set(keys[1:])
    assert [inventory.names(POD, key) for key in keys] == [{"a"}, {"b"}, set(), {"d"}]


def test_an_object_that_is_relabelled_concerns_its_old_resource_and_its_new_one():
    woken = []
    inventory = Inventory(woken.append)
    inventory.replace(PODS, {("ns", "pod"): Entry("1", (A,))})
    inventory.note(PODS, ("ns", "pod"), Entry("2", (B,)))
    assert set(woken) == {A, B}
    assert (inventory.names(POD, A), inventory.names(POD, B)) == (set(), {"pod"})
    inventory.note(PODS, ("ns", "never-seen"), None)
    assert len(woken) == 2


class Expiring:
    """Its first watch expires, and the pod is deleted before the next listing."""

    def __init__(self):
        self.listings = [[{"metadata": {"namespace": "ns", "name": "a-1", "resourceVersion": "1"}}], None]
        self.expire = asyncio.Event()

    async def metadata_pages(self, *_):
        yield {"metadata": {"resourceVersion": "1"}, "items": self.listings.pop(0)}

    async def metadata_events(self, *_):
        await (self.expire.wait() if self.listings else asyncio.Future())
        raise ApiError(410, "too old resource version")
        yield


async def test_a_deletion_that_an_expired_watch_missed_is_found_by_the_next_listing(monkeypatch):
    monkeypatch.setattr(informer, "FIRST_RETRY", 0)
    api, queue = Expiring(), WorkQueue()
    inventory = Inventory(queue.add)
    task = asyncio.create_task(informer.follow(api, PODS, lambda _: [A], inventory, queue))
    assert (await queue.take(), inventory.names(POD, A)) == (A, {"a-1"})
    queue.done(A, None)
    api.expire.set()
    assert (await asyncio.wait_for(queue.take(), 30), inventory.names(POD, A)) == (A, set())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
