"""What a child process runs: one agent, for the parent at the other end of a pipe."""

import logging
import os
import pickle
import signal
import socket
import sys
import threading
from typing import Any

import trio

from swarm.api.news import only
from swarm.api.runner.garbage_collector import calm_collector
from swarm.api.runner.local import Local, Order, open_local
from swarm.api.runner.pipe import Pipe, portable
from swarm.errors import SwarmError, UsageError

STATISTICS_SECONDS = 0.5


def main() -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    calm_collector()
    trio.run(_Server(socket.socket(fileno=int(sys.argv[1]))).run)


def _die_with_parent() -> None:
    """At once, so that the same command can resume. What is committed is safe."""
    os.read(0, 1)
    os._exit(1)


class _Server(logging.Handler):
    def __init__(self, end: socket.socket) -> None:
        super().__init__()
        self._pipe = Pipe(end)
        self._orders, self._ordered = trio.open_memory_channel[bytes](1)
        self._member: Local | None = None
        self._life = trio.CancelScope()

    async def run(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        logging.getLogger("swarm").addHandler(self)
        logging.getLogger("swarm").setLevel(logging.INFO)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._pipe.write)
            try:
                with self._life:
                    await self._serve()
            except Exception as error:  # noqa: BLE001 (The parent raises it.)
                self._pipe.send("error", portable(only(error)))
            self._token.run_sync_soon(self._pipe.end)  # Behind the last of the log.

    def emit(self, record: logging.LogRecord) -> None:
        """From any thread."""
        message = record.name, record.levelno, record.getMessage()
        self._token.run_sync_soon(self._pipe.send, "log", *message)

    async def _serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._listen, nursery)
            nursery.start_soon(self._save_on_sigterm)
            self._pipe.send("ready")
            async with open_local(self._briefing) as member:
                self._member = member
                while True:
                    self._pipe.send("statistics", member.started, member.statistics())
                    await trio.sleep(STATISTICS_SECONDS)

    async def _briefing(self) -> Order:
        try:
            order: Order = pickle.loads(await self._ordered.receive())
        except (ImportError, AttributeError) as error:
            raise UsageError(f"an agent's process cannot load what it was given: {error}") from None
        return order

    async def _listen(self, nursery: trio.Nursery) -> None:
        while (message := await self._pipe.receive()) and message[0] != "close":
            match message:
                case "order", data:
                    self._orders.send_nowait(data)
                case "done", items if self._member:
                    self._member.done(items)
                case "call", number, method, arguments if self._member:
                    nursery.start_soon(self._answer, self._member, number, method, arguments)
        self._life.cancel()

    async def _answer(self, member: Local, number: int, method: str, arguments: Any) -> None:
        try:
            self._pipe.send("answer", number, await member.call(method, *arguments), None)
        except SwarmError as error:
            self._pipe.send("answer", number, None, portable(error))

    async def _save_on_sigterm(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM) as signals:
            await anext(signals)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        self._life.cancel()
