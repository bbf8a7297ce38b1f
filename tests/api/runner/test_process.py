"""The watchdog over a child process. Real ones are frozen in acceptance/test_operating.py."""

from types import SimpleNamespace

import trio

from swarm.api.runner.process import ChildAgent


async def killed_at(disturb):
    """When the watchdog kills a child that it gives ten seconds, or None if it does not."""
    child, times = ChildAgent(SimpleNamespace(send=lambda *message: None)), []
    began_at = trio.current_time()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(disturb, child)
        await child.kill_if_hung(lambda: times.append(trio.current_time() - began_at), lambda: 10)
    return times[0] if times else None


async def test_silence_counts_from_the_last_message(autojump_clock):
    async def speak(child):
        for _ in range(3):
            await trio.sleep(8.1)
            child._handle(("ready",))

    assert 34 <= await killed_at(speak) <= 35


async def test_a_freeze_of_the_parent_is_not_held_against_the_child(autojump_clock):
    async def sleep_the_laptop(child):
        await trio.sleep(1.1)
        autojump_clock.jump(3600)

    assert await killed_at(sleep_the_laptop) > 3608


async def test_a_child_that_is_saving_is_left_alone(autojump_clock):
    async def close(child):
        await trio.sleep(9)
        child.close()

    assert await killed_at(close) is None
