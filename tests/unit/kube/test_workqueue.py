import asyncio

import pytest

from modelpact import backoff
from modelpact.kube.workqueue import Key, WorkQueue

A, B = Key("Kind", "ns", "a"), Key("Kind", "ns", "b")


async def nothing_comes(queue):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(queue.take(), 0.01)
    return True


async def test_a_key_that_is_added_often_is_taken_once_and_in_order():
    queue = WorkQueue()
    for key in (A, B, A, A):
        queue.add(key)
    assert [await queue.take(), await queue.take()] == [A, B]
    assert await nothing_comes(queue)


async def test_a_key_that_changes_while_it_is_worked_on_waits_for_that_worker_and_then_runs_again():
    queue = WorkQueue()
    queue.add(A)
    await queue.take()
    queue.add(A)
    assert await nothing_comes(queue)
    queue.done(A, again_in=3600)
    assert await queue.take() == A


async def test_failures_back_off_up_to_a_limit_and_success_resets_that(monkeypatch):
    queue, delays = WorkQueue(), []
    monkeypatch.setattr(backoff.random, "uniform", lambda *_: 1)
    monkeypatch.setattr(asyncio.get_running_loop(), "call_later", lambda delay, *_: delays.append(delay))
    for succeeds in [False] * 12 + [True, False]:
        queue.add(A)
        await queue.take()
        queue.done(A, None) if succeeds else queue.failed(A)
    assert [*delays[:3], *delays[-2:]] == [0.5, 1, 2, 300, 0.5]


async def test_a_change_goes_ahead_of_routine_work_and_is_never_demoted():
    queue, c = WorkQueue(), Key("Kind", "ns", "c")
    for key, routine in ((A, True), (B, True), (c, False), (B, False), (c, True)):
        queue.add(key, routine=routine)
    assert len(queue) == 3
    assert [await queue.take() for _ in range(3)] == [c, B, A]
    assert await nothing_comes(queue)


async def test_a_thousand_resources_that_retry_do_not_delay_a_change_to_another(monkeypatch):
    queue = WorkQueue()
    monkeypatch.setattr(asyncio.get_running_loop(), "call_later", lambda _, again: again())
    for index in range(1000):
        queue.add(Key("Kind", "ns", str(index)))
    for _ in range(1000):
        queue.done(await queue.take(), again_in=5)
    queue.add(A)
    assert (len(queue), await queue.take()) == (1001, A)
