"""One agent over real sockets, behind calls whose arguments and results can cross processes."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from swarm.agent.admin.statistics import Statistics
from swarm.agent.agent import Agent, open_agent
from swarm.agent.output.feed import Item
from swarm.agent.settings import SHARED, Settings
from swarm.agent.world import Launch, Web, World
from swarm.api.job import web_for
from swarm.archive.storage.disk import Disk
from swarm.exchange.endpoints import expand
from swarm.exchange.zeromq import open_link
from swarm.web.seeds.lists import Seed


@dataclass(frozen=True)
class Order:
    """All that an agent is started with. The launch's `listed` is made of `lists`."""

    launch: Launch
    lists: Sequence[Iterable[Seed]]
    listen: str
    advertise: str | None
    toward: str | None  # A member on another machine, to find our own address by.
    secret: str = field(repr=False)
    durable: bool
    web: Web


class Started(NamedTuple):
    name: str
    address: str
    folder: Path
    settings: Settings  # The swarm's shared ones.
    stays: bool


class Member(Protocol):
    started: Started

    def statistics(self) -> Statistics: ...

    def done(self, items: list[Item]) -> None:
        """As `Feed.done`."""

    async def call(self, method: str, *arguments: Any) -> Any:
        """Calls one of the coroutines of `Local`."""


# An order is asked for as late as can be, since it names the peers that have started by then.
Briefing = Callable[[], Awaitable[Order]]


@asynccontextmanager
async def open_local(briefing: Briefing) -> AsyncIterator["Local"]:
    order = await briefing()
    world = World(
        open_link=partial(
            open_link, order.listen, order.advertise, order.secret, toward=order.toward
        ),
        web=partial(web_for, order.web),
        expand=expand,
        disk=Disk(order.durable),
    )
    launch = replace(order.launch, listed=chain.from_iterable(order.lists))
    async with open_agent(launch, world) as agent:
        yield Local(agent)


class Local:
    """A member in this process."""

    def __init__(self, agent: Agent) -> None:
        shared = Settings(**{name: getattr(agent.settings, name) for name in SHARED})
        self.started = Started(agent.name, agent.address, agent.folder, shared, agent.settings.stay)
        self._agent = agent

    def statistics(self) -> Statistics:
        return self._agent.statistics()

    def done(self, items: list[Item]) -> None:
        self._agent.feed.done(items)

    async def call(self, method: str, *arguments: Any) -> Any:
        return await getattr(self, method)(*arguments)

    async def take(self, most: int) -> list[Item]:
        return await self._agent.feed.take(1, most)

    async def add(self, seeds: list[Seed]) -> bool:
        """False if it is too late: peers that have heard of the end may be gone."""
        ended = self.statistics().ended
        if ended == "stopped" or (ended and not self.started.stays):
            return False
        await self._agent.add(seeds)
        return True

    async def perform(self, action: str, arguments: dict[str, Any]) -> Any:
        return self._agent.perform(action, arguments)

    async def stop(self) -> None:
        self._agent.stop()

    async def hurry(self) -> None:
        self._agent.hurry()

    async def finish(self) -> Statistics:
        await self._agent.finished.wait()
        return self.statistics()
