"""An agent in this process, and the interface through which the supervisor drives any agent.

Every argument and result can be pickled, so `process.ChildAgent` offers the same interface for an
agent in a child process.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from swarm.agent import Agent, Followed, Item, Statistics, open_agent
from swarm.agent.launch import Launch
from swarm.agent.settings import SHARED, Settings
from swarm.agent.world import Web, World, users_browser
from swarm.api.job import web_for
from swarm.archive.storage.disk import Disk
from swarm.exchange.endpoints import expand
from swarm.exchange.zeromq import open_bus
from swarm.web.seeds.lists import Seed


@dataclass(frozen=True)
class AgentSpec:
    """Everything that one agent is started with."""

    launch: Launch
    listen: str
    advertise: str | None
    # A peer on another machine. The route to it shows which of our addresses to advertise.
    toward: str | None
    secret: str = field(repr=False)
    durable: bool  # Whether commits are synced to disk, which a temporary folder does not need.
    web: Web
    log_level: int = logging.INFO  # The least that a child sends to its parent's log.


# A spec is asked for as late as possible, since it names the peers that have started by then.
GetSpec = Callable[[], Awaitable[AgentSpec]]


class AgentInfo(NamedTuple):
    """What is known of an agent once it has started."""

    name: str
    address: str
    folder: Path
    settings: Settings  # Only the settings that the whole swarm shares.
    stays: bool  # It was given `--stay`, so it keeps running after the crawl has ended.


class AgentHandle(Protocol):
    """A running agent, in this process or in a child."""

    info: AgentInfo

    @property
    def answering_since(self) -> float:
        """Since when it has been heard without a break, or infinity if it is silent now."""

    def statistics(self) -> Statistics:
        """Returns the latest statistics at hand, without waiting."""

    def acknowledge(self, items: list[Item], followed: Sequence[Followed] = ()) -> None:
        """Tells the agent that the program has finished with these items, and what it followed."""

    async def call(self, method: str, *arguments: Any) -> Any:
        """Calls the coroutine of `LocalAgent` that has this name."""


@asynccontextmanager
async def open_local(get_spec: GetSpec) -> AsyncIterator["LocalAgent"]:
    """Runs an agent on the real network and disk for as long as the block lasts."""
    spec = await get_spec()
    world = World(
        open_bus=partial(open_bus, spec.listen, spec.advertise, spec.secret, toward=spec.toward),
        web=partial(web_for, spec.web),
        browser=users_browser,
        expand=expand,
        disk=Disk(spec.durable),
    )
    async with open_agent(spec.launch, world) as agent:
        yield LocalAgent(agent)


class LocalAgent:
    """The `AgentHandle` of an agent in this process."""

    answering_since = 0.0

    def __init__(self, agent: Agent) -> None:
        shared = Settings(**{name: getattr(agent.settings, name) for name in SHARED})
        self.info = AgentInfo(agent.name, agent.address, agent.folder, shared, agent.settings.stay)
        self._agent = agent

    def statistics(self) -> Statistics:
        return self._agent.statistics()

    def acknowledge(self, items: list[Item], followed: Sequence[Followed] = ()) -> None:
        self._agent.acknowledge(items, followed)

    async def call(self, method: str, *arguments: Any) -> Any:
        return await getattr(self, method)(*arguments)

    async def take(self, most: int) -> list[Item] | None:
        """Waits for the next items of the feed. None means that there are no more.

        An empty list means that the crawl has no work until the program goes on.
        """
        feed = self._agent.feed
        items = await feed.take(1, most, unless_awaited=True)
        return None if feed.has_ended and not items else items

    async def add(self, seeds: list[Seed]) -> int | None:
        """Adds seeds, and returns how many were new.

        Returns None if the crawl has ended, since peers may have exited.
        """
        ended = self.statistics().ended
        if ended == "stopped" or (ended and not self.info.stays):
            return None
        return await self._agent.add(seeds)

    async def new_among(self, seeds: list[Seed]) -> list[Seed]:
        return self._agent.new_among(seeds)

    async def perform(self, action: str, arguments: dict[str, Any]) -> Any:
        """Performs one of the agent's admin commands."""
        return self._agent.perform(action, arguments)

    async def stop(self) -> None:
        self._agent.stop()

    async def hurry(self) -> None:
        """Cuts short the wait for uploads that follows a stop."""
        self._agent.hurry()

    async def finish(self) -> Statistics:
        """Waits until the agent has finished, and returns its final statistics."""
        await self._agent.finished.wait()
        return self.statistics()
