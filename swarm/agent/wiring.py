"""Builds an agent's parts, and hands each the others that it needs. It decides nothing.

This is the composition root: the one place that knows every part. No part is given the `Wiring`.
"""

from collections.abc import Awaitable, Callable, Iterator

import trio

from swarm.agent.admin.metrics import Metrics
from swarm.agent.admin.reporter import Reporter
from swarm.agent.cluster.crawl_budget import CrawlBudget
from swarm.agent.cluster.crossover import CrossOver
from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.cluster.joining.lineage import Lineage
from swarm.agent.cluster.joining.seed_nodes import SeedNodes
from swarm.agent.cluster.replica import ReplicaStore
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.cluster.termination import Termination
from swarm.agent.departure import Departure
from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.host import Host
from swarm.agent.frontier.patience import Patience
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.queue import Frontier
from swarm.agent.frontier.traps import TrapDefence
from swarm.agent.launch import Launch
from swarm.agent.model.placement import Placement
from swarm.agent.observer import Observer
from swarm.agent.output.feed import Feed
from swarm.agent.output.file_server import FileServer
from swarm.agent.output.notes import ArchiveNotes
from swarm.agent.output.provenance import file_plan
from swarm.agent.output.uploads import Uploads
from swarm.agent.phase import Lifecycle
from swarm.agent.rendering.backlog import RenderBacklog
from swarm.agent.rendering.captures import Captures
from swarm.agent.rendering.findings import Findings
from swarm.agent.rendering.outcome import RenderOutcomes
from swarm.agent.rendering.policy import RenderPolicy
from swarm.agent.rendering.renderer import Renderer
from swarm.agent.rendering.resources import Resources
from swarm.agent.rendering.sampler import Sampler
from swarm.agent.state.commit import GroupCommit, committed_position
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.tick import Tick
from swarm.agent.timers import Timers
from swarm.agent.upkeep.discard import Discarder
from swarm.agent.upkeep.file_audit import FileAudit
from swarm.agent.upkeep.rebalance import Rebalancer
from swarm.agent.upkeep.reconcile import Reconciler
from swarm.agent.upkeep.reread import Rereader
from swarm.agent.upkeep.revisit_queue import RevisitQueue
from swarm.agent.visit.canary import Canary
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.chain import VisitChain
from swarm.agent.visit.changes import Gists
from swarm.agent.visit.dispatcher import Dispatcher
from swarm.agent.visit.extract import Reader
from swarm.agent.visit.gate import Gate, open_fetcher
from swarm.agent.visit.gate.acceptance import Acceptance
from swarm.agent.visit.gate.login import Login
from swarm.agent.visit.gate.side_fetcher import SideFetcher
from swarm.agent.visit.gate.side_requests import SideRequests
from swarm.agent.visit.outcome import Outcomes
from swarm.agent.visit.pinning import Pinning
from swarm.agent.visit.preconditions import Preconditions
from swarm.agent.visit.robots_cache import RobotsCache
from swarm.agent.visit.silence import Silence
from swarm.agent.workload import Workload
from swarm.agent.world import Web, World
from swarm.archive.warc.writer import WarcWriter
from swarm.exchange.bus import Bus
from swarm.ring.failure_detector import FailureDetector
from swarm.signals import Signal
from swarm.web.net.dns import system_resolver


class Wiring:
    """All the parts of one agent, connected. `first` says that the crawl begins with this run."""

    def __init__(
        self,
        launch: Launch,
        world: World,
        store: Store,
        shared: SharedState,
        bus: Bus,
        first: bool,
    ) -> None:
        self.store = store
        self.shared = shared
        self.lifecycle = Lifecycle()
        self.wake_tick = Signal()
        self.wake_dispatcher = Signal()
        self.ticked = Signal()
        web = world.web(shared.settings)
        self.fetcher = open_fetcher(shared, web, launch.folder, world.clock, self._stalled_seconds)

        self._browser = world.browser(shared.settings)

        self._build_state(launch, world)
        self._build_cluster(launch, world, bus)
        self._build_frontier(launch, world, first)
        self._build_visits(launch, world, web)
        self._build_rendering(launch, world)
        self._build_upkeep(launch, world)
        self._build_tick(launch)
        self._subscribe()

    def tasks(self) -> list[Callable[[], Awaitable[None]]]:
        """The loops that run for as long as the agent crawls. Commits outlast them."""
        return [
            self.router.run,
            self.delivery.run,
            self.replicas.run,
            self.reconciler.run,
            self.rereader.run,
            self.renders.run,
            self.dispatcher.run,
            self.revisit_queue.run,
            self.seed_nodes.run,
            self.file_server.run,
            self.uploads.run,
            self.file_upkeep.run,
            self.tick.run,
        ]

    def _build_state(self, launch: Launch, world: World) -> None:
        store, shared, me, folder = self.store, self.shared, self.shared.me, launch.folder
        self.timers = timers = Timers()
        self.archive = WarcWriter(
            folder,
            agent=me,
            plan=lambda: file_plan(shared.settings, self._seed_urls(), world.rotate_bytes),
            disk=world.disk,
            committed=committed_position(store),
            clock=world.clock,
            random=world.random,
        )
        self.commits = commits = GroupCommit(
            store, self.archive, world.disk, folder, timers, self._cut
        )
        self.placement = Placement(me, shared.settings.key, world.partition)
        self.crawldb = crawldb = CrawlDb(store, shared, self.placement, world.clock)
        self.feed = Feed(store, folder, launch.feed, self.wake_dispatcher, world.max_feed_lag)
        self.uploads = Uploads(folder, world, shared, commits, self.feed, crawldb.work)

    def _seed_urls(self) -> Iterator[str]:
        return (seed.url for chunk in self.seed_set.chunks() for seed in chunk)

    def _build_cluster(self, launch: Launch, world: World, bus: Bus) -> None:
        store, shared, me, folder = self.store, self.shared, self.shared.me, launch.folder
        commits, placement, crawldb = self.commits, self.placement, self.crawldb
        now = trio.current_time()
        self.router = router = Router(bus, shared, crawldb.work)
        self.file_server = FileServer(folder, me, world.disk, commits, router)
        self.lineage = lineage = Lineage(folder, world, store, shared, router)
        detector = FailureDetector(me, lineage.incarnation, now)
        self.seed_nodes = SeedNodes(launch.join, world.expand)
        self.gossiper = gossiper = Gossiper(
            store, shared, router, detector, lineage, world.random, self.seed_nodes, self.wake_tick
        )
        self.seed_set = seed_set = SeedSet(shared, store, commits, crawldb, placement, router)
        self.replication = Replication(
            world, store, commits, shared, router, gossiper, self.wake_tick
        )
        self.replicas = ReplicaStore(
            world, store, commits, shared, router, gossiper, crawldb, seed_set, self.replication
        )
        self.delivery = Delivery(
            world,
            commits,
            shared,
            router,
            gossiper,
            placement,
            crawldb,
            seed_set,
            self.replication,
            self.wake_tick,
            lambda: self.termination.recorded_end == "complete",
        )
        self.crossover = CrossOver(world, shared, router, gossiper, self.delivery, self.wake_tick)
        self.budget = CrawlBudget(store, shared, detector, now)
        self.termination = Termination(
            lifecycle=self.lifecycle,
            shared=self.shared,
            router=self.router,
            gossiper=self.gossiper,
            crawldb=self.crawldb,
            seed_set=self.seed_set,
            budget=self.budget,
            incarnation=lineage.incarnation,
            wake_tick=self.wake_tick,
        )
        self.termination.programs_awaited.subscribe(self.feed.note_awaited)

    def _build_frontier(self, launch: Launch, world: World, first: bool) -> None:
        store, shared, seed_set = self.store, self.shared, self.seed_set
        commits, placement, crawldb = self.commits, self.placement, self.crawldb
        self.frontier = frontier = Frontier(
            store,
            lambda key, rank: self.politeness.may_fetch(key, rank),
            self._admit,
            lambda: shared.settings.connections,
        )
        self.ownership = Ownership(
            shared, commits, placement, self.delivery, seed_set, frontier.leases
        )
        self.politeness: Politeness = Politeness(
            world, shared, self.gossiper, placement, crawldb, self.ownership, self.crossover, first
        )
        self.discovery = Discovery(store, shared, placement, crawldb, seed_set, launch, world)
        self.domain_budget = DomainBudget(shared, crawldb)

    def _build_visits(self, launch: Launch, world: World, web: Web) -> None:
        side_requests = SideRequests(
            shared=self.shared,
            placement=self.placement,
            crawldb=self.crawldb,
            frontier=self.frontier,
            router=self.router,
            gossiper=self.gossiper,
            wake_dispatcher=self.wake_dispatcher,
        )
        self.gate = Gate(
            scope=lambda: self.discovery.scope,
            side_requests=side_requests,
            shared=self.shared,
            web=web,
            fetcher=self.fetcher,
            frontier=self.frontier,
            politeness=self.politeness,
            retrieval=self.crossover.retrieval,
            timers=self.timers,
            silence=Silence(
                web.resolver or system_resolver, self.shared, self.store.local, world.clock
            ),
            clock=world.clock,
            wake_dispatcher=self.wake_dispatcher,
        )
        recorder = Recorder(
            self.shared, world, self.archive, self.feed, self.timers, self.lineage.stamp
        )
        self.recorder = recorder
        self.sampler = Sampler()
        has_browser = self._browser is not None
        self.render_policy = RenderPolicy(self.shared, self.sampler, recorder, has_browser)
        robots_cache = RobotsCache(
            world.clock, self.shared, self.crawldb, self.gate, side_requests, recorder
        )
        traps = TrapDefence(self.shared, self.domain_budget, self.placement, self.crawldb)
        self.reader = Reader(
            shared=self.shared,
            commits=self.commits,
            discovery=self.discovery,
            traps=traps,
            recorder=recorder,
            timers=self.timers,
            can_render=self.render_policy.can_render,
        )
        preconditions = Preconditions(
            shared=self.shared,
            crawldb=self.crawldb,
            discovery=self.discovery,
            domain_budget=self.domain_budget,
            traps=traps,
            politeness=self.politeness,
            robots_cache=robots_cache,
        )
        outcomes = Outcomes(
            world.clock,
            self.shared,
            self.placement,
            self.crawldb,
            self.discovery,
            self.fetcher,
            recorder,
        )
        self.login = Login(self.shared, self.gate, side_requests, recorder)
        chain = VisitChain(
            crawldb=self.crawldb,
            preconditions=preconditions,
            pinning=Pinning(self.placement, self.crawldb, self.gate),
            domain_budget=self.domain_budget,
            gate=self.gate,
            side_fetcher=SideFetcher(
                self.shared, side_requests, self.gate, self.politeness, recorder
            ),
            login=self.login,
            acceptance=Acceptance(launch.accept, self.shared, self.gate, recorder),
            canary=Canary(self.gate, robots_cache, lambda: self.discovery.scope, world.clock),
            reader=self.reader,
            recorder=recorder,
            gists=Gists(launch.folder, world.disk, recorder),
            outcomes=outcomes,
            keyring=launch.keyring,
            judge_rendering=self.render_policy.judge,
            feed=self.feed,
        )
        self.dispatcher = Dispatcher(
            shared=self.shared,
            commits=self.commits,
            frontier=self.frontier,
            budget=self.budget,
            feed=self.feed,
            chain=chain,
            max_connections=self.fetcher.max_connections,
            wake=self.wake_dispatcher,
            wake_tick=self.wake_tick,
        )

    def _build_rendering(self, launch: Launch, world: World) -> None:
        shared, commits, crawldb = self.shared, self.commits, self.crawldb
        captures = Captures(
            launch.folder,
            world,
            shared,
            commits,
            self.router,
            self.gossiper,
            self.lineage.incarnation,
        )
        resources = Resources(
            shared=shared,
            placement=self.placement,
            crawldb=crawldb,
            discovery=self.discovery,
            frontier=self.frontier,
            budget=self.budget,
            router=self.router,
            gossiper=self.gossiper,
            captures=captures,
        )
        renderer = Renderer(
            browser=self._browser,
            shared=shared,
            crawldb=crawldb,
            fetcher=self.fetcher,
            reader=self.reader,
            recorder=self.recorder,
            policy=self.render_policy,
            sampler=self.sampler,
            resources=resources,
            findings=Findings(
                self.placement,
                crawldb,
                self.discovery,
                self.domain_budget,
                self.reader,
                self.recorder,
            ),
            outcomes=RenderOutcomes(shared.me, world, self.archive, crawldb, self.feed),
        )
        self.renders = RenderBacklog(
            commits=commits,
            crawldb=crawldb,
            dispatcher=self.dispatcher,
            resources=resources,
            renderer=renderer,
            wake_tick=self.wake_tick,
        )

    def _build_upkeep(self, launch: Launch, world: World) -> None:
        self.rebalancer = Rebalancer(
            self.store, self.shared, self.crawldb, self.ownership, self.frontier, self.dispatcher
        )
        self.revisit_queue = RevisitQueue(
            world.clock, self.store, self.commits, self.shared, self.crawldb
        )
        self.rereader = Rereader(
            folder=launch.folder,
            disk=world.disk,
            commits=self.commits,
            shared=self.shared,
            router=self.router,
            gossiper=self.gossiper,
            crawldb=self.crawldb,
            budget=self.budget,
            domain_budget=self.domain_budget,
            reader=self.reader,
            feed=self.feed,
            wake_tick=self.wake_tick,
        )
        self.file_upkeep: Discarder | FileAudit
        if launch.temporary:
            self.file_upkeep = Discarder(
                launch.folder, self.shared.me, world.disk, self.commits, self.feed, self.frontier
            )
        else:
            self.file_upkeep = FileAudit(launch, world.disk, self.shared, self.commits, self.feed)
        self.reconciler = Reconciler(
            store=self.store,
            commits=self.commits,
            shared=self.shared,
            placement=self.placement,
            crawldb=self.crawldb,
            frontier=self.frontier,
            seed_set=self.seed_set,
            discovery=self.discovery,
            rereader=self.rereader,
            wake_tick=self.wake_tick,
        )

    def _build_tick(self, launch: Launch) -> None:
        self.metrics = Metrics(self.store, self.shared, self.crawldb, self.frontier, self.crossover)
        self.workload = Workload(
            login=self.login,
            lifecycle=self.lifecycle,
            shared=self.shared,
            crawldb=self.crawldb,
            budget=self.budget,
            gossiper=self.gossiper,
            crossover=self.crossover,
            termination=self.termination,
            frontier=self.frontier,
            dispatcher=self.dispatcher,
            patience=Patience(self.shared, self.crawldb, self.budget, self.frontier),
            reconciler=self.reconciler,
            rereader=self.rereader,
            renders=self.renders,
        )
        self.observer = Observer(
            lifecycle=self.lifecycle,
            shared=self.shared,
            commits=self.commits,
            placement=self.placement,
            crawldb=self.crawldb,
            gossiper=self.gossiper,
            seed_set=self.seed_set,
            ownership=self.ownership,
            delivery=self.delivery,
            replication=self.replication,
            replicas=self.replicas,
            reconciler=self.reconciler,
            feed=self.feed,
            program_agents=launch.program_agents,
        )
        self.departure = Departure(
            lifecycle=self.lifecycle,
            shared=self.shared,
            gossiper=self.gossiper,
            seed_set=self.seed_set,
            replication=self.replication,
            already_ended=bool(self.termination.recorded_end),
        )
        self.reporter = Reporter(
            store=self.store,
            shared=self.shared,
            commits=self.commits,
            crawldb=self.crawldb,
            gossiper=self.gossiper,
            seed_set=self.seed_set,
            ownership=self.ownership,
            delivery=self.delivery,
            budget=self.budget,
            termination=self.termination,
            uploads=self.uploads,
            metrics=self.metrics,
        )
        self.tick = Tick(
            wake=self.wake_tick,
            stepped=self.ticked,
            notes=ArchiveNotes(
                self.store, self.shared, self.crawldb, self.termination, self.archive
            ),
            lifecycle=self.lifecycle,
            router=self.router,
            gossiper=self.gossiper,
            politeness=self.politeness,
            delivery=self.delivery,
            replication=self.replication,
            replicas=self.replicas,
            seed_set=self.seed_set,
            ownership=self.ownership,
            workload=self.workload,
            rebalancer=self.rebalancer,
            observer=self.observer,
            termination=self.termination,
            departure=self.departure,
            metrics=self.metrics,
            reporter=self.reporter,
        )

    def _subscribe(self) -> None:
        """Adds the listeners that are not handed their event by a constructor."""
        self.shared.changed.subscribe(self.wake_tick.set)
        self.shared.changed.subscribe(self.commits.hurry)
        self.gate.requested.subscribe(self.metrics.requested)
        self.dispatcher.captured.subscribe(self.metrics.captured)
        self.ownership.ring_changed.subscribe(self.reconciler.partitions_changed)
        self.ownership.partitions_held.subscribe(self.reconciler.offer_hosts_again)

    def _admit(self, host: Host, key: bytes) -> None:
        self.politeness.admit(host, key)
        self.domain_budget.update_site_penalty(host, key)

    def _stalled_seconds(self) -> float:
        return self.gossiper.detector.stalled_seconds(trio.current_time())

    def _cut(self) -> Callable[[], None]:
        """Completes the commit that is being cut. Returns what to call once it is on disk."""
        activity = self.crawldb.activity
        changes = self.crawldb.cut()
        publish = self.shared.cut()
        count_commit = self.lineage.cut()
        self.replication.log()

        def committed() -> None:
            self.observer.committed(activity)
            publish()
            count_commit()
            self.frontier.committed(changes.queues)
            self.delivery.note(changes.outgoing)
            self.replication.committed()
            self.feed.committed()
            self.wake_dispatcher.set()
            self.wake_tick.set()

        return committed
