"""The watchdog over a child process. Real ones are frozen in acceptance/test_operating.py."""

import logging
import socket
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import trio

from swarm.api.runner import worker
from swarm.api.runner.pipe import Pipe
from swarm.api.runner.process import ChildAgent


async def killed_at(play_child):
    """When the watchdog kills a child that it gives ten seconds, or None if it does not."""
    ours, theirs = socket.socketpair()
    times = []
    began_at = trio.current_time()

    async def listen():
        while await pipe.receive():
            pass

    with ours, theirs, closing(Pipe(ours)) as pipe:
        child = ChildAgent(pipe)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            nursery.start_soon(play_child, child, theirs)
            await child.kill_if_hung(
                lambda: times.append(trio.current_time() - began_at), lambda: 10
            )
            nursery.cancel_scope.cancel()
    return times[0] if times else None


async def test_silence_counts_from_the_last_byte_of_a_message_that_is_not_whole(autojump_clock):
    async def trickle(child, connection):
        connection.send((1000).to_bytes(8, "big"))
        for _ in range(3):
            await trio.sleep(8.1)
            connection.send(b"x")

    assert 34 <= await killed_at(trickle) <= 35


async def test_a_freeze_of_the_parent_is_not_held_against_the_child(autojump_clock):
    async def sleep_the_laptop(child, connection):
        await trio.sleep(1.1)
        autojump_clock.jump(3600)

    assert await killed_at(sleep_the_laptop) > 3608


async def test_a_child_that_is_told_to_save_is_left_alone(autojump_clock):
    async def close(child, connection):
        await trio.sleep(9)
        child.close()

    assert await killed_at(close) is None


async def test_a_child_that_saves_after_a_failure_is_left_alone(autojump_clock, monkeypatch):
    @asynccontextmanager
    async def open_slow_to_seal(get_spec):
        try:
            yield SimpleNamespace(info=None, statistics=lambda: 1 / 0)
        finally:
            await trio.sleep(40)

    async def work(child, connection):
        side = worker._Worker(connection)
        with closing(side._pipe):
            await side.run()
        child.close()

    monkeypatch.setattr(worker, "open_local", open_slow_to_seal)
    # A worker takes its process's log over, so it gets one that no other test uses.
    own_log = SimpleNamespace(getLogger=lambda name: logging.Logger(name), INFO=logging.INFO)
    monkeypatch.setattr(worker, "logging", own_log)
    assert await killed_at(work) is None
