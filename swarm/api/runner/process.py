"""An agent in a child process, as its parent sees it. `worker` is the other end."""

import logging
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from itertools import count
from pathlib import Path
from typing import Any

import trio

from swarm.agent.admin.statistics import Statistics
from swarm.agent.output.feed import Item
from swarm.api.news import News
from swarm.api.runner.local import Briefing, Started
from swarm.api.runner.pipe import Pipe

# Sealing the largest file takes a few seconds. A child that takes this long is stuck.
CLOSE_SECONDS = 60.0

# Ctrl-C reaches the whole process group, and is for the parent to act on. It must be ignored
# before Python starts, or a child that is still loading dies with a traceback.
_DEAF = ("/bin/sh", "-c", 'trap "" INT; exec "$@"', "swarm")
_PROGRAM = "from swarm.api.runner.worker import main; main()"


class Died(Exception):
    """The process ended before it was told to."""


@asynccontextmanager
async def open_child(briefing: Briefing, lock: int) -> AsyncIterator["Child"]:
    """The child holds the folder's `lock` too. Its error, or `Died`, cancels the block."""
    ours, theirs = socket.socketpair()
    with ours, theirs, closing(Pipe(ours)) as pipe:
        process = await trio.lowlevel.open_process(
            [*_DEAF, sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())],
            stdin=subprocess.PIPE,  # Never written to. The child exits when it closes.
            pass_fds=(theirs.fileno(), lock),
            env=os.environ | {"PYTHONPATH": _import_path()},
        )
        theirs.close()
        child = Child(pipe)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(child.attend, process)
                try:
                    await child.start(briefing)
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


class Child:
    started: Started

    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._news = pipe, News()
        self._latest: Statistics | None = None
        self._numbers = count()
        self._answers: dict[int, tuple[Any, Exception | None]] = {}
        self._ready = self._closing = self._gone = False
        self._life = trio.CancelScope(shield=True)

    def statistics(self) -> Statistics:
        assert self._latest
        return self._latest

    def done(self, items: list[Item]) -> None:
        self._pipe.send("done", items)

    async def call(self, method: str, *arguments: Any) -> Any:
        number = next(self._numbers)
        self._pipe.send("call", number, method, arguments)
        await self._news.until(lambda: number in self._answers or self._gone)
        result, error = self._answers.pop(number, (None, Died("ended")))
        if error:
            raise error
        return result

    async def start(self, briefing: Briefing) -> None:
        await self._news.until(lambda: self._ready)
        self._pipe.send("order", pickle.dumps(await briefing()))
        await self._news.until(lambda: self._latest is not None)

    def close(self) -> None:
        self._closing = True
        self._pipe.send("close")
        self._life.deadline = trio.current_time() + CLOSE_SECONDS

    async def attend(self, process: trio.Process) -> None:
        """Hears the child out, even when cancelled: it has to save first."""
        error: Exception | None = None
        with self._life:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._pipe.write)
                while message := await self._pipe.receive():
                    error = self._hear(*message) or error
                nursery.cancel_scope.cancel()
            await process.wait()
        self._gone = True
        self._news.set()
        if error:
            raise error
        code = process.returncode
        if code or not self._closing:
            raise Died(f"got signal {-code}" if code and code < 0 else f"exited with code {code}")

    def _hear(self, kind: str, *contents: Any) -> Exception | None:
        match kind, contents:
            case "ready", _:
                self._ready = True
            case "statistics", (started, statistics):
                self.started, self._latest = started, statistics
            case "answer", (number, result, error):
                self._answers[number] = result, error
            case "log", (name, level, text):
                logging.getLogger(name).log(level, "%s", text)
            case "error", (Exception() as error,):
                return error
        self._news.set()
        return None
