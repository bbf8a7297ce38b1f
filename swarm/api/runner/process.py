"""An agent in a child process, as its parent sees it. `worker.py` is the child's side.

The two exchange these messages, and the first three start the agent:

    child    "ready"                               its modules are loaded
    parent   "spec", pickled AgentSpec
    child    "statistics", AgentInfo, Statistics   once the agent runs, and then at intervals
    parent   "call", number, method, arguments
    child    "answer", number, result, error
    parent   "acknowledge", feed items, what was followed from them
    child    "heartbeat"                           its loop runs, even if the agent is closing
    child    "log", logger name, level, text
    parent   "close"                               save and exit
    child    "error", exception                    the agent has failed, and the child exits
"""

import logging
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from itertools import count
from pathlib import Path
from typing import Any

import trio

from swarm.agent import Followed, Item, Statistics
from swarm.api.runner.local import AgentInfo, GetSpec
from swarm.api.runner.pipe import Pipe
from swarm.archive.jobs.pickling import pickled_function
from swarm.errors import SwarmError
from swarm.signals import Signal

# Sealing the largest file takes a few seconds. A child that takes this long is stuck.
CLOSE_SECONDS = 60.0
# A child sends its statistics twice a second. After this long without them, it may be hanging.
SILENT_SECONDS = 3.0
_WATCHDOG_SECONDS = 0.5

# Ctrl-C reaches the whole process group, and is for the parent to act on. It must be ignored
# before Python starts, or a child that is still loading dies with a traceback.
_IGNORING_SIGINT = ("/bin/sh", "-c", 'trap "" INT; exec "$@"', "swarm")
_PROGRAM = "from swarm.api.runner.worker import main; main()"


class AgentDied(SwarmError):
    """An agent's process ended before it was told to."""


class AgentHung(AgentDied):
    """An agent's process was killed, since it had been silent for too long."""


@asynccontextmanager
async def open_child(
    get_spec: GetSpec, lock: int, patience_seconds: Callable[[], float]
) -> AsyncIterator["ChildAgent"]:
    """Runs an agent in a child process for as long as the block lasts.

    The child inherits `lock`, the descriptor of the crawl folder's lock. If the child fails, the
    block is cancelled and the child's error, or `AgentDied`, is raised. A running agent that is
    silent for `patience_seconds()` is killed.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs, closing(Pipe(ours)) as pipe:
        process = await trio.lowlevel.open_process(
            [*_IGNORING_SIGINT, sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())],
            stdin=subprocess.PIPE,  # Nothing is written to it. The child exits when it closes.
            pass_fds=(theirs.fileno(), lock),
            env=os.environ | {"PYTHONPATH": _import_path()},
        )
        theirs.close()
        child = ChildAgent(pipe)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(child.run, process)
                try:
                    await child.start(get_spec)
                    nursery.start_soon(child.kill_if_hung, process.kill, patience_seconds)
                    yield child
                finally:
                    child.close()
        finally:
            with trio.CancelScope(shield=True):
                process.kill()
                await process.wait()
                assert process.stdin
                await process.stdin.aclose()


def _import_path() -> str:
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)


class ChildAgent:
    """The `AgentHandle` of an agent in a child process. It forwards each call over the pipe."""

    info: AgentInfo

    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._changed = Signal()
        self._statistics: Statistics | None = None
        self._heard_at = -math.inf
        self._heard_since = math.inf
        self._call_numbers = count()
        self._answers: dict[int, tuple[Any, Exception | None]] = {}
        self._error: Exception | None = None
        self._ready = False
        self._closing = False
        self._exited = False
        # It is shielded because a child that is being cancelled still has to save.
        self._listening = trio.CancelScope(shield=True)

    @property
    def answering_since(self) -> float:
        is_silent = time.monotonic() > self._heard_at + SILENT_SECONDS
        return math.inf if is_silent else self._heard_since

    def statistics(self) -> Statistics:
        assert self._statistics
        return self._statistics

    def acknowledge(self, items: list[Item], followed: Sequence[Followed] = ()) -> None:
        self._pipe.send("acknowledge", items, followed)

    async def call(self, method: str, *arguments: Any) -> Any:
        number = next(self._call_numbers)
        self._pipe.send("call", number, method, arguments)
        await self._changed.until(lambda: number in self._answers or self._exited)
        if number not in self._answers:
            raise AgentDied("ended")
        result, error = self._answers.pop(number)
        if error:
            raise error
        return result

    async def start(self, get_spec: GetSpec) -> None:
        """Sends the child its spec, and waits until its agent runs."""
        await self._changed.until(lambda: self._ready)
        # It is pickled apart from the message, so that the child can report a failure to load it.
        self._pipe.send("spec", pickled_function(await get_spec()))
        await self._changed.until(lambda: self._statistics is not None)

    def close(self) -> None:
        """Tells the child to save and exit, and gives it `CLOSE_SECONDS` to do so."""
        self._closing = True
        self._changed.set()
        self._pipe.send("close")
        self._listening.deadline = trio.current_time() + CLOSE_SECONDS

    async def kill_if_hung(
        self, kill: Callable[[], None], patience_seconds: Callable[[], float]
    ) -> None:
        """A watchdog, which returns once the child is closing or has been killed.

        It counts its own ticks and not the clock. So a time in which this process was frozen too,
        as by Ctrl-Z or a laptop's sleep, is not held against the child. Any byte is a sign of
        life, since a program that blocks our loop may leave a long message half read for minutes.
        """
        silent_seconds = 0.0
        while not self._closing:
            if silent_seconds >= patience_seconds():
                self._error = AgentHung(f"killed after {silent_seconds:.0f} s of silence")
                kill()
                return
            received_before = self._pipe.received_bytes
            with trio.move_on_after(_WATCHDOG_SECONDS):
                await self._changed.until(lambda: self._closing)
            if self._pipe.received_bytes == received_before:
                silent_seconds += _WATCHDOG_SECONDS
            else:
                silent_seconds = 0.0

    async def run(self, process: trio.Process) -> None:
        """Handles the child's messages until it exits, and raises if it failed or died."""
        with self._listening:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._pipe.run_writer)
                while message := await self._pipe.receive():
                    self._handle(message)
                nursery.cancel_scope.cancel()
            await process.wait()
        self._exited = True
        self._changed.set()
        if self._error:
            raise self._error
        code = process.returncode
        if code and code < 0:
            raise AgentDied(f"got signal {-code}")
        if code or not self._closing:
            raise AgentDied(f"exited with code {code}")

    def _handle(self, message: tuple[Any, ...]) -> None:
        match message:
            case ("ready",):
                self._ready = True
            case "statistics", info, statistics:
                self.info = info
                self._statistics = statistics
                self._heard_since = min(self.answering_since, time.monotonic())
                self._heard_at = time.monotonic()
            case "answer", number, result, error:
                self._answers[number] = result, error
            case "log", name, level, text:
                logging.getLogger(name).log(level, "%s", text)
            case "error", error:
                self._error = error
        self._changed.set()
