"""Connects to a swarm's admin commands, through a running agent or in a stopped crawl's folder.

The commands are the same either way. Every call here blocks, since callers have no event loop.
"""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import trio

from swarm.agent import Statistics, open_stopped
from swarm.api.client.rpc import (
    FIRST_REPLY_SECONDS,
    NoAnswer,
    call_roll,
    reply_address,
    send_command,
)
from swarm.api.folder import Folder, InUse, read_marker, running_at
from swarm.api.portal import Portal
from swarm.api.urls import Perform
from swarm.codec import ProtocolError, pack, unpack
from swarm.errors import SwarmError, UsageError, ungroup
from swarm.exchange.bus import Bus
from swarm.exchange.keyring import Keyring
from swarm.exchange.secret import VARIABLE, load_secret
from swarm.exchange.zeromq import open_bus

log = logging.getLogger(__name__)

# How long a crawl that is starting or sealing may keep us waiting.
BUSY_SECONDS = 15.0
_POLL_SECONDS = 0.1
# The states of an agent that still belongs to the swarm, but is not heard from.
AWAY = ("absent", "taken over")


class Session(NamedTuple):
    """An open connection to a swarm. The last three fields are set only if it is stopped."""

    perform: Perform  # Sends a command to any one agent.
    all_agents: Callable[[], list[Perform]]  # Gives the same for each agent within reach.
    stopped_folder: Folder | None = None
    stopped_agents: Collection[str] = ()  # The names of the agents in that folder.
    pending_seeds: Callable[[], Collection[str]] = tuple  # URLs that wait there for a resume.

    @property
    def is_running(self) -> bool:
        return self.stopped_folder is None

    def status(self, watching: bool = False) -> Statistics:
        """Returns the swarm's statistics, in which pending seeds count as queued.

        `watching` says that we will ask again soon, so the agent waits to tell us how it ends.
        """
        status = _as_statistics(self.perform("watch" if watching else "status", {}))
        if pending := len(self.pending_seeds()):
            ended = "stopped" if status.ended == "complete" else status.ended
            return replace(status, ended=ended, queued=status.queued + pending)
        return status


class AdminClient:
    """A factory of sessions with one swarm, named by its folder or by an agent's address."""

    def __init__(
        self,
        folder: Path | None,
        at: str | None,
        secret: str | None,
        secret_file: str | os.PathLike[str] | None,
    ) -> None:
        self.folder = folder
        self._at = at
        self._secret = secret
        self._secret_file = secret_file
        self._peers: list[str] = []

    @contextmanager
    def connect(self, to_write: bool = False) -> Iterator[Session]:
        """Opens a session. A stopped crawl's folder is locked for as long as the block lasts.

        A session that is `to_write` gives orders, which a read-only folder cannot take.
        """
        with ExitStack() as stack:
            if self._at:
                yield self._running_session(stack, list(dict.fromkeys([self._at, *self._peers])))
            else:
                yield self._connect_by_folder(stack, to_write)

    def note_peers(self, status: Statistics) -> None:
        """Remembers where the running agents are, for when the one at `at` stops answering."""
        if running := [agent.address for agent in status.agents if agent.state == "running"]:
            self._peers = running

    def secret(self) -> str:
        """Returns the secret that the caller gave, or else the one that the crawl was run with."""
        file = self._secret_file
        if self.folder and not (file or os.environ.get(VARIABLE)):
            file = read_marker(self.folder).setup.get("secret_file")
        return self._secret or load_secret(Path(file) if file else None, self.folder, True).text

    def encrypt(self, credential: bytes) -> str:
        """Encrypts a request's credential as the crawl's own program would."""
        return self._keyring.encrypt(credential)

    @cached_property
    def _keyring(self) -> Keyring:
        if self.folder is None:
            return Keyring(self.secret())
        marker = read_marker(self.folder)
        has_remote_peers = bool(marker.setup.get("listen") or marker.setup.get("join"))
        return Keyring(self.secret(), not marker.secret_supplied, has_remote_peers)

    def _connect_by_folder(self, stack: ExitStack, to_write: bool) -> Session:
        """Takes the folder's lock, or else calls any agent of the crawl that holds it."""
        assert self.folder
        give_up_at = time.monotonic() + BUSY_SECONDS
        addresses: list[str] = []
        while time.monotonic() < give_up_at:
            try:
                folder = Folder(self.folder, create=False, wait_seconds=0, to_write=to_write)
            except InUse:
                if addresses := running_at(self.folder):
                    with suppress(NoAnswer):  # They may have exited or died since.
                        return self._running_session(stack, addresses)
                time.sleep(_POLL_SECONDS)
            else:
                return _stopped_session(stack, stack.enter_context(folder))
        where = f" at {' or '.join(addresses)}" if addresses else ""
        raise SwarmError(f"{self.folder} is in use, and no agent in it answers{where}: try again")

    def _running_session(self, stack: ExitStack, addresses: Sequence[str]) -> Session:
        """Opens a session with whichever of these agents answers first."""
        rpc = stack.enter_context(closing(_BlockingRpc(self.secret())))
        address = addresses[0]
        if len(addresses) > 1:
            if not (answering := rpc.answering(addresses, enough=1)):
                raise NoAnswer(f"no agent answers at {' or '.join(addresses)}")
            address = answering[0]
        first_status = rpc.perform(address, "status", {})

        def all_agents() -> list[Perform]:
            agents = _as_statistics(first_status).agents
            present = ("running", "leaving", "joining", "stopped")
            expected = [agent.address for agent in agents if agent.state in present]
            # A lone agent has just answered at this address, whatever it advertises.
            answering = expected if len(expected) <= 1 else rpc.answering(expected, len(expected))
            for agent in agents:
                if agent.state == "taken over":
                    log.warning("Agent %s is absent, and its replica answers for it.", agent.name)
                elif agent.state in (*present, "absent") and agent.address not in answering:
                    log.warning("Agent %s is absent, so its URLs are left out.", agent.name)
            asked = answering if len(expected) > 1 and answering else [address]
            return [partial(rpc.perform, each) for each in asked]

        return Session(partial(rpc.perform, address), all_agents)


def _stopped_session(stack: ExitStack, folder: Folder) -> Session:
    agents = stack.enter_context(open_stopped(folder.agents().values()))
    if not agents:
        raise UsageError(f"{folder.path} holds no crawl yet: start one with `swarm crawl`")
    names = [agent.name for agent in agents]

    def all_agents() -> list[Perform]:
        if away := [name for name in agents[0].accountable_agents if name not in names]:
            log.warning("The URLs of agents in other folders are left out: %s.", ", ".join(away))
        return [agent.commands.perform for agent in agents]

    def pending_seeds() -> Collection[str]:
        seeds = {seed.url: seed for seed in folder.kept_seeds()}
        return [url for url, seed in seeds.items() if all(agent.lacks(seed) for agent in agents)]

    return Session(agents[0].commands.perform, all_agents, folder, names, pending_seeds)


def _as_statistics(result: object) -> Statistics:
    """Gives a status its type back, since it crosses the bus as plain data."""
    try:
        return unpack(Statistics, pack(result))
    except ProtocolError:
        raise SwarmError("the agent runs another release of Swarm: use the same one") from None


class _BlockingRpc:
    """A sender of commands for a caller with no event loop. It runs its buses in a thread."""

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._portal = Portal()
        # There is one bus for each of our own addresses on which some agent's replies arrive.
        self._buses: dict[str, Bus] = {}

    def perform(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        return self._portal.submit(self._perform, address, action, arguments).result()

    def answering(self, addresses: Sequence[str], enough: int) -> list[str]:
        """Returns the addresses that answer, once `enough` have or the rest have had their time."""
        try:
            return self._portal.submit(self._answering, addresses, enough).result()
        except BaseExceptionGroup as group:
            raise ungroup(group) from None

    def close(self) -> None:
        self._portal.close()

    async def _perform(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        return await send_command(await self._bus_for(address), address, action, arguments)

    async def _answering(self, addresses: Sequence[str], enough: int) -> list[str]:
        by_bus: dict[Bus, list[str]] = {}
        for address in addresses:
            by_bus.setdefault(await self._bus_for(address), []).append(address)
        answered: set[str] = set()

        def on_answer(address: str) -> None:
            answered.add(address)
            if len(answered) >= enough:
                scope.cancel()

        with trio.move_on_after(FIRST_REPLY_SECONDS) as scope:
            async with trio.open_nursery() as nursery:
                for bus, group in by_bus.items():
                    nursery.start_soon(call_roll, bus, group, on_answer, enough == 1)
        return [address for address in addresses if address in answered]

    async def _bus_for(self, address: str) -> Bus:
        ours = await reply_address(address)
        if ours not in self._buses:
            self._buses[ours] = await self._portal.enter(open_bus(ours, None, self._secret))
        return self._buses[ours]
