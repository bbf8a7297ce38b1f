"""Builds an agent's parts and connects them. It decides nothing."""

from collections.abc import Callable

import trio

from swarm.agent.admin.metrics import Metrics
from swarm.agent.cluster.crawl_budget import CrawlBudget
from swarm.agent.cluster.crossover import CrossOver
from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.cluster.replica import ReplicaStore
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seed_nodes import SeedNodes
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.cluster.termination import Termination
from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.queue import Frontier, Host
from swarm.agent.launch import Launch
from swarm.agent.model.placement import Placement
from swarm.agent.output.feed import Feed
from swarm.agent.output.file_server import FileServer
from swarm.agent.output.uploads import Uploads
from swarm.agent.settings import VERSION, Settings
from swarm.agent.state.commit import GroupCommit, committed_position
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.timers import Timers
from swarm.agent.upkeep.rebalance import Rebalancer
from swarm.agent.upkeep.reconcile import Reconciler
from swarm.agent.upkeep.revisit_queue import RevisitQueue
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.connectivity import Outage
from swarm.agent.visit.dispatcher import Dispatcher
from swarm.agent.visit.extract import Reader
from swarm.agent.visit.gate import Requests, open_fetcher
from swarm.agent.visit.outcome import Outcomes
from swarm.agent.visit.pinning import Pinning
from swarm.agent.visit.preconditions import Preconditions
from swarm.agent.visit.robots_cache import RobotsCache
from swarm.agent.visit.visit import Visits
from swarm.agent.world import World
from swarm.archive.warc.writer import Archive
from swarm.exchange.link import Link
from swarm.ring.failure_detector import FailureDetector
from swarm.signals import Signal


class Wiring:
    """`first`: the crawl begins with this run."""

    def __init__(
        self,
        launch: Launch,
        world: World,
        store: Store,
        shared: SharedState,
        link: Link,
        first: bool,
    ) -> None:
        me, folder, now = shared.me, launch.folder, trio.current_time()
        self.store, self.shared = store, shared
        self.wake_tick = Signal()
        self.incarnation = store.local.load(b"incarnation", int, 0) + 1
        store.local.save(b"incarnation", self.incarnation)
        web = world.web(shared.settings)
        self.fetcher = open_fetcher(shared, web, folder, world.clock)

        # What is on disk.
        self.stages = stages = Timers()
        self.archive = Archive(
            *(folder, me, _warcinfo(shared.settings), world.disk, committed_position(store)),
            *(world.clock, world.random, world.rotate_bytes),
        )
        self.commits = commits = GroupCommit(store, self.archive, world.disk, folder, stages)
        self.placement = placement = Placement(me, shared.settings.key)
        self.crawldb = crawldb = CrawlDb(store, shared, placement, world.clock)
        self.feed = Feed(store, folder, launch.feed)
        self.uploads = Uploads(folder, world, shared, commits, self.feed, crawldb.work)
        self.committed_activity = 0

        # The swarm.
        self.router = router = Router(link, shared, crawldb.work)
        self.file_server = FileServer(folder, me, world.disk, commits, router)
        detector = FailureDetector(me, self.incarnation, now)
        self.seed_nodes = SeedNodes(launch.join, world.expand)
        self.gossiper = gossiper = Gossiper(
            store, shared, router, detector, world.random, self.seed_nodes
        )
        self.seed_set = seed_set = SeedSet(me, store, commits, crawldb, placement, router)
        peers = (world, store, commits, shared, router, gossiper)
        self.replication = Replication(*peers)
        self.mirrors = ReplicaStore(*peers, crawldb, seed_set, self.replication)
        self.delivery = Delivery(*peers, placement, crawldb, seed_set, self.replication)
        self.crossing = CrossOver(world, shared, router, gossiper, self.delivery)
        self.limits = CrawlBudget(store, shared, detector, now)
        self.ending = Termination(
            shared, router, gossiper, crawldb, seed_set, self.limits, self.wake_tick
        )

        # The web.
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
            world, shared, gossiper, placement, crawldb, self.ownership, self.crossing, first
        )
        self.requests = requests = Requests(
            *(shared, web, self.fetcher, frontier, self.politeness),
            *(self.crossing.retrieval, stages, Outage(web, store.local)),
        )
        recorder = Recorder(me, world, self.archive, self.feed, stages)
        robots_cache = RobotsCache(world.clock, store, shared, crawldb, requests, recorder)
        self.discovery = discovery = Discovery(
            store, shared, placement, crawldb, seed_set, launch, world
        )
        self.domain_budget = domain_budget = DomainBudget(shared, crawldb)
        pinning = Pinning(placement, crawldb, requests)
        reader = Reader(shared, commits, discovery, domain_budget, recorder)
        outcomes = Outcomes(world.clock, placement, crawldb, discovery, self.fetcher)
        preconditions = Preconditions(
            shared,
            discovery,
            domain_budget,
            self.politeness,
            requests,
            robots_cache,
            pinning,
            outcomes,
        )
        visits = Visits(
            crawldb,
            preconditions,
            domain_budget,
            requests,
            robots_cache,
            reader,
            recorder,
            outcomes,
            self.feed,
        )
        self.dispatcher = Dispatcher(
            shared, commits, frontier, self.limits, self.feed, visits, self.fetcher.max_connections
        )
        self.rebalancer = Rebalancer(
            store, shared, crawldb, self.ownership, frontier, self.dispatcher
        )
        self.metrics = Metrics(store, shared, crawldb, frontier, self.crossing)
        self.calendar = RevisitQueue(world.clock, store, commits, shared, crawldb)
        self.sweeps = Reconciler(
            *(folder, world.disk, store, commits, shared, placement),
            *(crawldb, frontier, seed_set, discovery, reader),
        )

    def connect(self) -> None:
        wake_tick = self.wake_tick.set
        self.commits.on_cut = self._cut
        self.shared.on_change += [wake_tick, self.commits.hurry]
        self.gossiper.on_news = self.crossing.on_lease = wake_tick
        self.delivery.on_change = self.replication.on_change = self.sweeps.on_change = wake_tick
        self.dispatcher.on_lull = wake_tick
        self.requests.on_result = self.metrics.requested
        self.dispatcher.on_capture = self.metrics.captured
        self.ownership.on_ring, self.ownership.on_hold = self.sweeps.look, self.sweeps.rescan
        self.requests.on_start = self.feed.on_room = self.dispatcher.wake

    def _admit(self, host: Host, key: bytes) -> None:
        self.politeness.admit(host, key)
        host.site_penalty = self.domain_budget.site_penalty(key)

    def _cut(self) -> Callable[[], None]:
        """Completes the commit that is being cut. Gives what is to follow it."""
        activity, (touched, outgoing) = self.crawldb.activity, self.crawldb.cut()
        publish = self.shared.cut()
        self.replication.log()

        def committed() -> None:
            self.committed_activity = activity
            publish()
            self.frontier.committed(touched)
            self.delivery.note(outgoing)
            self.replication.committed()
            self.feed.committed()
            self.dispatcher.wake()
            self.wake_tick.set()

        return committed


def _warcinfo(settings: Settings) -> dict[str, str]:
    info = {
        "software": f"Swarm/{VERSION}",
        "robots": settings.robots,
        "http-header-user-agent": settings.full_user_agent,
    }
    if settings.contact:
        info["operator"] = settings.contact
    return info | dict(field.split("=", 1) for field in settings.warcinfo)
