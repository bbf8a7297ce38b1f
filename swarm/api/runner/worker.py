"""The main program of a child process: it runs one agent for its parent.

`process.py` is the parent's side, and lists the messages that the two exchange.
"""

import gc
import logging
import os
import pickle
import signal
import socket
import sys
import threading
from typing import Any

import trio

from swarm.agent.world import Web
from swarm.api.runner.local import AgentSpec, LocalAgent, open_local
from swarm.api.runner.pipe import Pipe, picklable_error
from swarm.errors import SwarmError, UsageError, ungroup

STATISTICS_SECONDS = 0.5
HEARTBEAT_SECONDS = 2.0  # The parent waits for ten seconds at the least.
# Python looks for reference cycles after every 700 new objects. Visits under way hold tens of
# thousands of live ones, so at that rate it scans them again and again for nothing.
GC_THRESHOLD = 10_000


def main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    tune_garbage_collector()
    connection = socket.socket(fileno=int(sys.argv[1]))
    trio.run(_Worker(connection).run)


def tune_garbage_collector() -> None:
    """Suits the garbage collector to an agent. Call it once the modules are loaded.

    This is only for Swarm's own processes. A program that embeds a crawl keeps its own settings.
    """
    gc.freeze()  # What exists now, which is mostly modules, is never scanned again.
    gc.set_threshold(GC_THRESHOLD)


def _exit_with_parent() -> None:
    """Exits as soon as the parent does, which closes our standard input.

    Nothing is saved first, so the folder is free for a resume at once. What is committed is safe.
    """
    os.read(0, 1)
    os._exit(1)


class _LogForwarder(logging.Handler):
    """A log handler that sends each record to the parent. It may be called from any thread."""

    def __init__(self, pipe: Pipe, token: trio.lowlevel.TrioToken) -> None:
        super().__init__()
        self._pipe = pipe
        self._token = token

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        self._token.run_sync_soon(self._pipe.send, "log", record.name, record.levelno, text)


class _Worker:
    """The child's end of the pipe: it starts the agent, and serves the parent's calls to it."""

    def __init__(self, connection: socket.socket) -> None:
        self._pipe = Pipe(connection)
        self._send_spec, self._receive_spec = trio.open_memory_channel[bytes](1)
        self._agent: LocalAgent | None = None
        self._web = Web()
        self._running = trio.CancelScope()  # Cancelling it makes the agent save and close.

    async def run(self) -> None:
        token = trio.lowlevel.current_trio_token()
        logging.getLogger("swarm").addHandler(_LogForwarder(self._pipe, token))
        logging.getLogger("swarm").setLevel(logging.INFO)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._pipe.run_writer)
            beating = trio.CancelScope()
            nursery.start_soon(self._beat, beating)
            try:
                with self._running:
                    await self._serve()
            except Exception as error:  # noqa: BLE001 (The parent raises it.)
                self._pipe.send("error", picklable_error(ungroup(error)))
            if self._web.transport:
                await self._web.transport.aclose()  # It is this process's own copy.
            beating.cancel()
            # This goes through the same queue as the log records, so the last of them is sent.
            token.run_sync_soon(self._pipe.finish_sending)

    async def _beat(self, scope: trio.CancelScope) -> None:
        """Shows that we are alive. The statistics cease while we save after SIGTERM or an error."""
        with scope:
            while True:
                await trio.sleep(HEARTBEAT_SECONDS)
                self._pipe.send("heartbeat")

    async def _serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._receive_messages, nursery)
            nursery.start_soon(self._save_on_sigterm)
            self._pipe.send("ready")
            async with open_local(self._get_spec) as agent:
                self._agent = agent
                while True:
                    self._pipe.send("statistics", agent.info, agent.statistics())
                    await trio.sleep(STATISTICS_SECONDS)

    async def _get_spec(self) -> AgentSpec:
        try:
            spec: AgentSpec = pickle.loads(await self._receive_spec.receive())
        except (ImportError, AttributeError) as error:
            raise UsageError(f"an agent's process cannot load what it was given: {error}") from None
        self._web = spec.web
        logging.getLogger("swarm").setLevel(spec.log_level)
        return spec

    async def _receive_messages(self, nursery: trio.Nursery) -> None:
        while True:
            match await self._pipe.receive():
                case None | ("close",):
                    self._running.cancel()
                    return
                case "spec", data:
                    self._send_spec.send_nowait(data)
                case "acknowledge", items, followed if self._agent:
                    self._agent.acknowledge(items, followed)
                case "call", number, method, arguments if self._agent:
                    nursery.start_soon(self._answer, self._agent, number, method, arguments)

    async def _answer(self, agent: LocalAgent, number: int, method: str, arguments: Any) -> None:
        try:
            self._pipe.send("answer", number, await agent.call(method, *arguments), None)
        except SwarmError as error:
            self._pipe.send("answer", number, None, picklable_error(error))

    async def _save_on_sigterm(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM) as signals:
            await anext(signals)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one must not cut the saving short.
        self._running.cancel()
