"""One run of one agent, from opening its folder to sealing its archive."""

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from itertools import chain
from typing import Any

import trio

from swarm.agent.admin.commands import Commands
from swarm.agent.admin.orders import Orders
from swarm.agent.admin.statistics import Statistics, gather
from swarm.agent.cluster.bootstrap import bootstrap
from swarm.agent.cluster.seeds import chunks_of, is_new
from swarm.agent.launch import Launch
from swarm.agent.settings import Settings
from swarm.agent.state.shared import READING, SharedState
from swarm.agent.state.store import Store
from swarm.agent.tick import Tick
from swarm.agent.wiring import Wiring
from swarm.agent.world import World
from swarm.errors import SwarmError, UsageError
from swarm.exchange.messages import Command, Reply
from swarm.web.seeds.lists import Seed

# On a stop, requests in flight get this long to end, and the replicas then this long to catch up.
FINISH_SECONDS = 2.0
REPLICATE_SECONDS = 1.0
_LOOK_SECONDS = 0.02
# A command is sent again until it is answered, and must not be carried out again.
_REMEMBERED_COMMANDS = 64


@asynccontextmanager
async def open_agent(launch: Launch, world: World) -> AsyncIterator["Agent"]:
    """Crawls while the block runs. However it is left, the archive ends up whole and sealed.

    An error of the block, or of the agent, comes out as itself.
    """
    try:
        with Store(launch.folder, world.disk.durable) as store:
            for folder in (launch.folder / "state", launch.folder, launch.folder.parent):
                world.disk.sync_folder(folder)  # Or a power cut could take a new state's name.
            async with world.open_link() as link:
                name = launch.name or f"{world.random.getrandbits(32):08x}"
                me = store.local.load(b"name", str, name)
                store.local.save(b"name", me)
                shared = SharedState(store, me, launch.options)
                seeds = chunks_of(chain(launch.named, launch.listed))
                first_seeds = await _first_seeds(seeds, store, shared, launch, world)
                first = await bootstrap(shared, link, launch, world, seeded=bool(first_seeds))
                agent = Agent(Wiring(launch, world, store, shared, link, first), launch, world)
                async with trio.open_nursery() as nursery:
                    chunks = chain([first_seeds], seeds, chunks_of(launch.added))
                    await nursery.start(agent.run, filter(None, chunks))
                    try:
                        yield agent
                    except Exception:
                        await agent.close()
                        raise
                    await agent.close()
    except BaseExceptionGroup as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
    else:
        return
    raise error


async def _first_seeds(
    seeds: Iterator[list[Seed]], store: Store, shared: SharedState, launch: Launch, world: World
) -> list[Seed]:
    """Reads enough of the seeds to refuse a mistake before anything is written."""
    first = chunk = await world.disk.run(lambda: next(seeds, []))
    if store.local.load(b"loading", bool, False):
        if not first:
            raise UsageError("the seed list was not read to its end: give it again to resume")
    elif shared.crawl and not launch.may_seed:
        while chunk:
            if new := [seed.url for seed in chunk if is_new(store, seed)]:
                raise UsageError(
                    f"{launch.folder.parent} holds a crawl without the seed {new[0]}: "
                    "name a folder with --out, a new one or that one"
                )
            chunk = await world.disk.run(lambda: next(seeds, []))
    return first


class Agent:
    """`finished` is set when it fetches no more and has saved all. Its `feed` outlasts that."""

    def __init__(self, parts: Wiring, launch: Launch, world: World) -> None:
        self.name, self.address = parts.shared.me, parts.router.link.address
        self.folder, self.feed = launch.folder, parts.feed
        self.finished = trio.Event()
        self._parts, self._world, self._company = parts, world, launch.company
        self._tick = Tick(parts)
        steering = Orders(parts.shared, world.clock, self._add_chunk)
        self._commands = Commands(
            parts.store, parts.shared, self.statistics, self._running, parts.crawldb, steering
        )
        self._closing, self._closed = trio.Event(), trio.Event()
        self._replies: dict[int, Reply] = {}
        parts.connect()
        parts.router.on(Command, self._obey)

    @property
    def settings(self) -> Settings:
        return self._parts.shared.settings

    @property
    def has_left(self) -> bool:
        return self.name in self._parts.shared.view.left

    def statistics(self) -> Statistics:
        parts = self._parts
        reports = {name: report for name, (_, report) in parts.gossiper.known.items()}
        reports[self.name] = parts.gossiper.mine._replace(figures=self._tick.figures())
        ended = self._tick.ended or ("stopped" if self.finished.is_set() else None)
        stages = dict(parts.stages.seconds)
        return gather(parts.shared, reports, parts.gossiper.absent, ended, stages)

    def stop(self) -> None:
        """Saves within a few seconds, uploads, and finishes. To its peers it is then absent."""
        self._tick.over.set()

    def hurry(self) -> None:
        """Stops, and leaves to a resume what takes more than a few seconds to upload."""
        self._parts.uploads.hurry()
        self.stop()

    async def add(self, seeds: Iterable[Seed]) -> int:
        """Gives how many were new, once they are on disk."""
        added = 0
        for chunk in chunks_of(seeds):
            added += self._add_chunk(chunk)
            await self._parts.commits.pace()
        await self._parts.commits.flush()
        return added

    def perform(self, action: str, arguments: Mapping[str, Any]) -> Any:
        """Does one of the `Controls`."""
        return self._commands.perform(action, arguments)

    async def close(self) -> None:
        self.stop()
        self._closing.set()
        await self._closed.wait()

    async def run(
        self,
        seeds: Iterator[list[Seed]],
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        parts, sound = self._parts, True
        try:
            first = next(seeds, [])
            parts.store.local.save(b"loading", bool(first))
            await parts.commits.commit()  # Our name and incarnation, before any peer hears them.
            async with trio.open_nursery() as nursery:
                nursery.start_soon(parts.commits.run)
                task_status.started()
                await self._crawl(chain([first], seeds))
                await self._closing.wait()
                nursery.cancel_scope.cancel()
        except BaseException as error:
            # Any other error may have struck halfway through a change.
            sound = BaseExceptionGroup("", [error]).split(trio.Cancelled)[1] is None
            raise
        finally:
            with trio.CancelScope(shield=True):
                await self._put_away(sound)

    async def _crawl(self, seeds: Iterator[list[Seed]]) -> None:
        parts, tick = self._parts, self._tick
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._load, seeds)
            for part in (
                parts.router,
                parts.delivery,
                parts.mirrors,
                parts.sweeps,
                parts.dispatcher,
            ):
                nursery.start_soon(part.run)
            nursery.start_soon(parts.calendar.run)
            nursery.start_soon(parts.seed_nodes.run)
            for task in (parts.file_server.run, parts.uploads.run, tick.run):
                nursery.start_soon(task)
            await tick.over.wait()
            tick.stopping, parts.dispatcher.open = True, False
            if not parts.ending.ended:
                with trio.move_on_after(FINISH_SECONDS):
                    while parts.frontier.leases:
                        await trio.sleep(_LOOK_SECONDS)
                with trio.move_on_after(REPLICATE_SECONDS):
                    safe = trio.Event()
                    parts.replication.after(safe.set)
                    await safe.wait()
            if self.settings.upload:
                await parts.uploads.finish()
                with trio.move_on_after(REPLICATE_SECONDS):  # For our peers to hear of it.
                    while parts.shared.news or not parts.shared.saved:
                        await trio.sleep(_LOOK_SECONDS)
            nursery.cancel_scope.cancel()
        await parts.uploads.finish()  # What the last requests brought meanwhile.
        tick.save()
        if not parts.commits.full:
            await parts.commits.flush()
        self.finished.set()
        self.feed.committed(ended=True)

    async def _load(self, seeds: Iterator[list[Seed]]) -> None:
        parts, shared = self._parts, self._parts.shared
        chunk = next(seeds)
        while chunk:
            if parts.seed_set.add(chunk):
                shared.set(READING, self.name, True)
            await parts.commits.pace()
            chunk = await self._world.disk.run(lambda: next(seeds, []))
        parts.store.local.save(b"loading", False)
        if self.name in shared.reading:
            parts.replication.after(lambda: shared.set(READING, self.name, False))
        await parts.commits.flush()
        while len(parts.shared.view.members) < self._company:
            await trio.sleep(_LOOK_SECONDS)
        self._tick.loading = False
        parts.wake_tick.set()

    async def _put_away(self, sound: bool) -> None:
        parts = self._parts
        try:
            if sound:
                self._tick.save()
                await parts.commits.commit(patient=False)
        finally:
            await parts.fetcher.aclose()
            await parts.commits.seal_all()
            await parts.uploads.close()
            self.finished.set()
            self._closed.set()

    def _add_chunk(self, seeds: Sequence[Seed]) -> int:
        # Peers that have heard of the end may be gone.
        if self._tick.over.is_set() or (self._tick.ended and not self.settings.stay):
            raise SwarmError("the crawl has ended: with --stay it takes seeds at any time")
        return self._parts.seed_set.add(seeds)

    def _running(self) -> list[str]:
        gossiper = self._parts.gossiper
        return [name for name in gossiper.present if name not in gossiper.detector.suspected]

    def _obey(self, sender: str, command: Command) -> None:
        reply = self._replies.get(command.number)
        if reply is None:
            try:
                reply = Reply(command.number, "", self.perform(command.action, command.arguments))
            except SwarmError as error:
                reply = Reply(command.number, str(error), None)
            if len(self._replies) >= _REMEMBERED_COMMANDS:
                del self._replies[next(iter(self._replies))]
            self._replies[command.number] = reply
        parts = self._parts
        if parts.shared.saved and parts.seed_set.saved:
            parts.router.send_at(command.address, reply)
        else:  # The order is answered once it is on disk.
            parts.commits.after(lambda: parts.router.send_at(command.address, reply))
