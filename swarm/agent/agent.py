"""One run of one agent, from opening its folder to sealing its archive.

`wiring` builds the parts, and `phase` has the stages that a run goes through. This module starts
the parts' tasks, and ends them in the order that loses nothing.
"""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

import trio

from swarm.agent.admin.commands import Commands
from swarm.agent.admin.hosts import HostView
from swarm.agent.admin.orders import Orders
from swarm.agent.admin.server import CommandServer
from swarm.agent.admin.statistics import Statistics, gather
from swarm.agent.admin.steady_clock import SteadyClock
from swarm.agent.cluster.joining.bootstrap import bootstrap
from swarm.agent.cluster.seed_chunks import chunks_of
from swarm.agent.launch import Launch
from swarm.agent.output.feed import Followed, Item
from swarm.agent.phase import FINISH_SECONDS, Trigger
from swarm.agent.seed_loader import SeedLoader
from swarm.agent.settings import Settings
from swarm.agent.state.host_index import HostIndex
from swarm.agent.state.shared import ALLOTMENTS, SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import FeedItems
from swarm.agent.wiring import Wiring
from swarm.agent.world import World
from swarm.errors import SwarmError, ungroup
from swarm.exchange.messages import Command
from swarm.web.seeds.lists import Seed

log = logging.getLogger(__name__)

# On a stop, the replicas get this long to catch up, and our peers this long to hear our last news.
REPLICATE_SECONDS = 1.0
# The reading of a long seed list pauses at most this long for the crawl to get under way.
MAX_START_SECONDS = 5.0


@asynccontextmanager
async def open_agent(launch: Launch, world: World) -> AsyncIterator["Agent"]:
    """Crawls while the block runs. However it is left, the archive ends up whole and sealed.

    An error of the block, or of the agent, comes out as itself and not in an exception group.
    """
    try:
        with Store(
            launch.folder, disk=world.disk, checkpoint_bytes=world.checkpoint_bytes
        ) as store:
            # A new folder's name could be lost in a power cut unless its parent is synced.
            for folder in (launch.folder / "state", launch.folder, launch.folder.parent):
                world.disk.sync_folder(folder)
            HostIndex(store).build()
            async with world.open_bus() as bus:
                shared = SharedState(store, _claim_name(store, launch, world), launch.options)
                seeds = SeedLoader(launch, world.disk, store, shared)
                seeded = await seeds.check()
                has_pages = bool(launch.feed and FeedItems(store, Item).count())
                first = await bootstrap(shared, bus, launch, world, seeded, has_pages)
                agent = Agent(Wiring(launch, world, store, shared, bus, first), launch, world)
                async with trio.open_nursery() as nursery:
                    await nursery.start(agent.run, seeds)
                    try:
                        yield agent
                    except Exception:
                        await agent.finish()
                        raise
                    await agent.finish()
                    nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = ungroup(group)
    else:
        return
    raise error  # Outside the handler, so that the traceback does not show the group as well.


def _claim_name(store: Store, launch: Launch, world: World) -> str:
    """Returns the name that the folder's agent has, and gives it one if it is new."""
    proposed = launch.name or f"{world.random.getrandbits(32):08x}"
    name = store.local.load(b"name", str, proposed)
    store.local.save(b"name", name)
    return name


class Agent:
    """A running agent, as the code that opened it sees it.

    `finished` is set once it fetches no more and has saved everything. Its `feed` can still be read
    after that, until the block of `open_agent` is left.
    """

    def __init__(self, parts: Wiring, launch: Launch, world: World) -> None:
        self.name = parts.shared.me
        self.address = parts.router.bus.address
        self.folder = launch.folder
        self.feed = parts.feed
        self.finished = parts.lifecycle.finished
        self._parts = parts
        self._lifecycle = parts.lifecycle
        self._launch = launch
        self._steady_clock = SteadyClock(world.clock)
        orders = Orders(parts.shared, self._steady_clock.time, self._add_chunk)
        hosts = HostView(lambda: parts.crawldb.hosts, world.clock)
        self._commands = Commands(
            parts.store, parts.shared, self.statistics, self._running, parts.crawldb, orders, hosts
        )
        self._server = CommandServer(
            self._commands, parts.shared, parts.seed_set, parts.commits, parts.router
        )
        parts.router.on(Command, self._server.answer)
        self._has_wound_down = False

    @property
    def settings(self) -> Settings:
        return self._parts.shared.settings

    @property
    def has_left(self) -> bool:
        return self.name in self._parts.shared.view.left

    def statistics(self) -> Statistics:
        parts = self._parts
        reports = {name: report for name, (_, report) in parts.gossiper.known.items()}
        reports[self.name] = parts.reporter.current()
        ended = parts.termination.ended
        if ended is None and (self._has_wound_down or self.finished.is_set()):
            ended = "stopped"
        timers = dict(parts.timers.seconds)
        # What a peer said in an earlier run still gives its totals, but no longer its rates.
        unheard = [name for name, report in parts.gossiper.reports().items() if not report.status]
        return gather(parts.shared, reports, parts.gossiper.absent, ended, timers, unheard)

    def stop(self) -> None:
        """Saves within a few seconds, uploads, and finishes. To its peers it is then absent."""
        self._lifecycle.advance(Trigger.STOP)

    def hurry(self) -> None:
        """Stops, and leaves to a resume whatever takes more than a few seconds to upload."""
        self._parts.uploads.hurry()
        self.stop()

    async def finish(self) -> None:
        """Stops, and returns once the agent has finished."""
        self.stop()
        await self.finished.wait()

    async def add(self, seeds: Iterable[Seed]) -> int:
        """Adds seeds to the crawl. Returns how many were new, once they are on disk."""
        added = 0
        for chunk in chunks_of(seeds):
            added += self._add_chunk(chunk)
            await self._parts.commits.pace()
        await self._parts.commits.flush()
        return added

    def new_among(self, seeds: Sequence[Seed]) -> list[Seed]:
        return self._parts.seed_set.new_among(seeds)

    def acknowledge(self, items: list[Item], followed: Iterable[Followed] = ()) -> None:
        """Takes items off the feed and queues what was followed from them, in one commit."""
        for item, url, requests in followed:
            if not self._parts.render_policy.can_render():
                requests = [each.without_route() for each in requests]
            self._parts.discovery.add_followed(requests, url, item.depth, item.scope_extension)
        self.feed.done(items)
        if not self.feed.held:
            self._parts.wake_tick.set()

    def perform(self, action: str, arguments: Mapping[str, Any]) -> Any:
        """Carries out one of the `Commands`."""
        return self._commands.perform(action, arguments)

    async def run(
        self, seeds: SeedLoader, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Runs until it is cancelled: commits go on after the crawl, for the feed's consumer."""
        commits = self._parts.commits
        consistent = True
        try:
            seeds.begin(self._parts.seed_set, bool(self._parts.termination.recorded_end))
            if self._parts.renders.can_catch_up():
                self._parts.termination.reopen()
            await commits.commit()  # Our name and incarnation are saved before any peer hears them.
            async with trio.open_nursery() as nursery:
                nursery.start_soon(commits.run)
                task_status.started()
                await self._crawl(seeds)
        except BaseException as error:
            # Anything but a cancellation may have struck halfway through a change to the state.
            _, other_errors = BaseExceptionGroup("", [error]).split(trio.Cancelled)
            consistent = other_errors is None
            raise
        finally:
            seeds.close()
            with trio.CancelScope(shield=True):
                await self._close(consistent)

    async def _crawl(self, seeds: SeedLoader) -> None:
        parts = self._parts
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._load, seeds)
            nursery.start_soon(self._steady_clock.run)
            for task in parts.tasks():
                nursery.start_soon(task)
            await self._lifecycle.wait_until_stopped()
            await self._wind_down()
            self._has_wound_down = True
            await self._server.see_off_watchers()
            nursery.cancel_scope.cancel()
        await parts.uploads.finish()  # The last requests may have filled another file meanwhile.
        parts.reporter.save(trio.current_time())
        if not parts.commits.full:
            await parts.commits.flush()
        if seeds.is_midway:
            log.warning("The seeds are not all read. Give them again when you resume.")
        if seeds.error:
            raise seeds.error
        self._lifecycle.advance(Trigger.SAVED)
        self.feed.committed(ended=True)

    async def _load(self, seeds: SeedLoader) -> None:
        """Begins the crawl after the first seeds, and reads the rest while it runs."""
        parts = self._parts
        await seeds.load_head(parts.seed_set, parts.commits, parts.replication)
        if not seeds.error:
            await self._await_company()
            parts.ownership.begin()
            parts.wake_tick.set()
        has_made_way = False
        while not (seeds.is_done or seeds.error):
            if not (has_made_way or parts.termination.recorded_end):
                await self._make_way_for_start()
                has_made_way = True
            await seeds.load(parts.seed_set, parts.commits, parts.replication)
        if seeds.error:
            self.stop()
        else:
            self._lifecycle.advance(Trigger.SEEDS_READ)
        parts.wake_tick.set()

    async def _await_company(self) -> None:
        parts, launch = self._parts, self._launch
        await parts.wake_tick.until(lambda: len(parts.shared.view.members) >= launch.company)
        if launch.returning:  # The crawl must not end before their program has had their pages.
            with trio.move_on_after(launch.join_seconds):
                await parts.ticked.until(
                    lambda: parts.shared.view.left.isdisjoint(launch.returning)
                )

    async def _make_way_for_start(self) -> None:
        """Waits for the first hand-over and the first tokens, which more seeds would hold up."""
        parts = self._parts
        allotment = parts.shared.roster.version(ALLOTMENTS, "")

        def has_started() -> bool:
            is_allotted = parts.shared.roster.version(ALLOTMENTS, "") != allotment
            has_tokens = is_allotted or not parts.budget.balances
            is_handed_over = parts.ownership.settled and not parts.delivery.owed
            return is_handed_over and has_tokens and not parts.reconciler.busy

        with trio.move_on_after(MAX_START_SECONDS):
            await parts.ticked.until(has_started)

    async def _wind_down(self) -> None:
        """Lets the work under way end, for a bounded time, while our peers can still hear us."""
        parts, shared = self._parts, self._parts.shared
        parts.workload.update_dispatcher()
        if not parts.termination.recorded_end:
            with trio.move_on_after(FINISH_SECONDS):
                await parts.ticked.until(lambda: not parts.frontier.leases)
            with trio.move_on_after(REPLICATE_SECONDS):
                replicated = trio.Event()
                parts.replication.after(replicated.set)
                await replicated.wait()
            if self.feed.backlog is not None and parts.gossiper.present:
                with trio.move_on_after(REPLICATE_SECONDS):
                    await parts.commits.flush()
                    await parts.ticked.until(
                        lambda: parts.gossiper.mine.last_backlog == self.feed.backlog
                    )
        if self.settings.upload:
            await parts.uploads.finish()
            with trio.move_on_after(REPLICATE_SECONDS):  # Gossip tells our peers of the uploads.
                await parts.ticked.until(lambda: shared.saved and not shared.news)

    async def _close(self, consistent: bool) -> None:
        """Seals the archive. What is uncommitted is saved only if the state is `consistent`."""
        parts = self._parts
        self.stop()
        try:
            if consistent:
                parts.reporter.save(trio.current_time())
                await parts.commits.commit(patient=False)
        finally:
            await parts.fetcher.aclose()
            await parts.commits.seal_all()
            await parts.uploads.close()
            self._lifecycle.advance(Trigger.SAVED)

    def _add_chunk(self, seeds: Sequence[Seed]) -> int:
        # Peers that have heard of the end may be gone, unless they were told to stay.
        ended = self._parts.termination.ended and not self.settings.stay
        if ended or self._lifecycle.is_stopped:
            raise SwarmError("the crawl has ended: with --stay it takes seeds at any time")
        if self.has_left:
            raise SwarmError(f"agent {self.name} has left the swarm: give the seeds to another")
        return self._parts.seed_set.add(seeds)

    def _running(self) -> list[str]:
        """The peers that we know to be alive."""
        gossiper = self._parts.gossiper
        return [name for name in gossiper.present if name not in gossiper.detector.suspected]
