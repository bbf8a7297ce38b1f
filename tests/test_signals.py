import trio
from trio.testing import wait_all_tasks_blocked

from swarm.signals import Event, Signal


async def test_many_calls_wake_the_worker_once(autojump_clock):
    signal = Signal()
    signal.set()
    signal.set()
    await signal.wait(deadline=10)
    assert trio.current_time() == 0
    await signal.wait(deadline=10)
    assert trio.current_time() == 10


async def test_each_task_waits_for_its_own_condition():
    signal, count, woken = Signal(), [0], []

    async def wait_for(wanted):
        await signal.until(lambda: count[0] >= wanted)
        woken.append(wanted)

    async with trio.open_nursery() as nursery:
        for wanted in (0, 1, 2):
            nursery.start_soon(wait_for, wanted)
        for expected in ([0], [0, 1]):
            await wait_all_tasks_blocked()
            assert woken == expected
            count[0] += 1
            signal.set()
    assert woken == [0, 1, 2]


async def test_a_task_in_until_does_not_take_the_workers_call(autojump_clock):
    signal, ready = Signal(), []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(signal.until, lambda: ready)
        await wait_all_tasks_blocked()
        ready.append(True)
        signal.set()
    await signal.wait(deadline=10)
    assert trio.current_time() == 0


def test_listeners_hear_the_details_in_the_order_they_subscribed():
    event, heard = Event(), []
    event.subscribe(lambda *details: heard.append(("first", details)))
    event.subscribe(lambda *details: heard.append(("second", details)))
    event.emit("a.test", 200)
    assert heard == [("first", ("a.test", 200)), ("second", ("a.test", 200))]
