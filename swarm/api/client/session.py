"""Connects to a swarm's admin commands, through a running agent or in a stopped crawl's folder.

The commands are the same either way. Every call here blocks, since callers have no event loop.
"""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from swarm.agent import Statistics, open_stopped
from swarm.api.client.rpc import NoAnswer, reply_address, send_command
from swarm.api.folder import Folder, InUse, read_marker, running_at
from swarm.api.portal import Portal
from swarm.api.urls import Perform
from swarm.codec import ProtocolError, pack, unpack
from swarm.errors import SwarmError, UsageError
from swarm.exchange.bus import Bus
from swarm.exchange.secret import VARIABLE, load_secret
from swarm.exchange.zeromq import open_bus

log = logging.getLogger(__name__)

# How long a crawl that is starting or sealing may keep us waiting.
BUSY_SECONDS = 15.0
_POLL_SECONDS = 0.1
# Each address that does not answer costs several seconds, so only a few are tried.
_MAX_ALTERNATIVES = 3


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

    def status(self) -> Statistics:
        """Returns the swarm's statistics, in which pending seeds count as queued."""
        status = _as_statistics(self.perform("status", {}))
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

    @contextmanager
    def connect(self, alternatives: Sequence[str] = ()) -> Iterator[Session]:
        """Opens a session. A stopped crawl's folder is locked for as long as the block lasts.

        `alternatives` are addresses to try first, for when the agent at `at` has stopped answering.
        """
        with ExitStack() as stack:
            if self._at:
                yield self._connect_by_address(stack, self._at, alternatives)
            else:
                yield self._connect_by_folder(stack)

    def secret(self) -> str:
        """Returns the secret that the caller gave, or else the one that the crawl was run with."""
        file = self._secret_file
        if self.folder and not (file or os.environ.get(VARIABLE)):
            file = read_marker(self.folder).setup.get("secret_file")
        return self._secret or load_secret(Path(file) if file else None, self.folder, True).text

    def _connect_by_address(
        self, stack: ExitStack, at: str, alternatives: Sequence[str]
    ) -> Session:
        for address in [each for each in alternatives if each != at][:_MAX_ALTERNATIVES]:
            with suppress(NoAnswer):
                return self._running_session(stack, address)
        return self._running_session(stack, at)

    def _connect_by_folder(self, stack: ExitStack) -> Session:
        """Takes the folder's lock, or else calls an agent of the crawl that holds it."""
        assert self.folder
        give_up_at = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < give_up_at:
            try:
                folder = stack.enter_context(Folder(self.folder, create=False, wait_seconds=0))
            except InUse:
                if addresses := running_at(self.folder):
                    with suppress(NoAnswer):  # The agent may have exited or died since.
                        return self._running_session(stack, addresses[0])
                time.sleep(_POLL_SECONDS)
            else:
                return _stopped_session(stack, folder)
        raise SwarmError(f"{self.folder} is in use, and no agent in it answers yet: try again")

    def _running_session(self, stack: ExitStack, address: str) -> Session:
        rpc = stack.enter_context(closing(_BlockingRpc(self.secret())))
        first_status = rpc.perform(address, "status", {})

        def all_agents() -> list[Perform]:
            agents = _as_statistics(first_status).agents
            for agent in agents:
                if agent.state == "absent":
                    log.warning("Agent %s is absent, so its URLs are left out.", agent.name)
            present = ("running", "leaving", "joining", "stopped")
            addresses = [agent.address for agent in agents if agent.state in present]
            if len(addresses) <= 1:  # It has answered at this address, whatever it advertises.
                addresses = [address]
            return [partial(rpc.perform, each) for each in addresses]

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

    def close(self) -> None:
        self._portal.close()

    async def _perform(self, address: str, action: str, arguments: dict[str, Any]) -> Any:
        ours = await reply_address(address)
        if ours not in self._buses:
            self._buses[ours] = await self._portal.enter(open_bus(ours, None, self._secret))
        return await send_command(self._buses[ours], address, action, arguments)
