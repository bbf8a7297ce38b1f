"""Builds an agent's parts and connects them. It decides nothing."""

from collections.abc import Callable

import trio

from swarm.agent.allowances import Allowances
from swarm.agent.calendar import Calendar
from swarm.agent.charter import Charter
from swarm.agent.commits import Commits, committed_position
from swarm.agent.contacts import Contacts
from swarm.agent.crossing import Crossing
from swarm.agent.delivery import Delivery
from swarm.agent.discovery import Discovery
from swarm.agent.dispatcher import Dispatcher
from swarm.agent.ending import Ending
from swarm.agent.feed import Feed
from swarm.agent.frontier import Frontier, Host
from swarm.agent.gauges import Gauges
from swarm.agent.gossip import Gossiper
from swarm.agent.ledger import Ledger
from swarm.agent.lending import Lending
from swarm.agent.limits import Limits
from swarm.agent.mirrors import Mirrors
from swarm.agent.outage import Outage
from swarm.agent.outcomes import Outcomes
from swarm.agent.permits import Permits
from swarm.agent.pinning import Pinning
from swarm.agent.placement import Placement
from swarm.agent.politeness import Politeness
from swarm.agent.post import Post
from swarm.agent.reading import Reader
from swarm.agent.recorder import Recorder
from swarm.agent.replication import Replication
from swarm.agent.requests import Requests, open_fetcher
from swarm.agent.screening import Screening
from swarm.agent.seeding import Seeding
from swarm.agent.settings import VERSION, Settings
from swarm.agent.stages import Stages
from swarm.agent.store import Store
from swarm.agent.sweeps import Sweeps
from swarm.agent.tenure import Tenure
from swarm.agent.uploads import Uploads
from swarm.agent.visits import Visits
from swarm.agent.weighing import Weighing
from swarm.agent.world import Launch, World
from swarm.archive.writer import Archive
from swarm.exchange.link import Link
from swarm.ring.presence import Presence


class Parts:
    """`first`: the crawl begins with this run."""

    def __init__(
        self, launch: Launch, world: World, store: Store, charter: Charter, link: Link, first: bool
    ) -> None:
        me, folder, now = charter.me, launch.folder, trio.current_time()
        self.store, self.charter = store, charter
        self.incarnation = store.local.load(b"incarnation", int, 0) + 1
        store.local.save(b"incarnation", self.incarnation)
        web = world.web(charter.settings)
        self.fetcher = open_fetcher(charter, web, folder, world.clock)

        # What is on disk.
        self.stages = stages = Stages()
        self.archive = Archive(
            *(folder, me, _warcinfo(charter.settings), world.disk, committed_position(store)),
            *(world.clock, world.random, world.rotate_bytes),
        )
        self.commits = commits = Commits(store, self.archive, world.disk, folder, stages)
        self.placement = placement = Placement(me, charter.settings.key)
        self.ledger = ledger = Ledger(store, charter, placement, world.clock)
        self.feed = Feed(store, folder, launch.feed)
        self.uploads = Uploads(folder, world, charter, commits, self.feed, ledger.work)
        self.committed_activity = 0

        # The swarm.
        self.post = post = Post(link, charter, ledger.work)
        self.lending = Lending(folder, me, world.disk, commits, post)
        presence = Presence(me, self.incarnation, now)
        self.contacts = Contacts(launch.join, world.expand)
        self.gossiper = gossiper = Gossiper(
            store, charter, post, presence, world.random, self.contacts
        )
        self.seeding = seeding = Seeding(me, store, commits, ledger, placement, post)
        peers = (world, store, commits, charter, post, gossiper)
        self.replication = Replication(*peers)
        self.mirrors = Mirrors(*peers, ledger, seeding, self.replication)
        self.delivery = Delivery(*peers, placement, ledger, seeding, self.replication)
        self.crossing = Crossing(world, charter, post, gossiper, self.delivery)
        self.limits = Limits(store, charter, presence, now)
        self.ending = Ending(charter, post, gossiper, ledger, seeding, self.limits)

        # The web.
        self.frontier = frontier = Frontier(
            store,
            lambda key, rank: self.politeness.may_fetch(key, rank),
            self._admit,
            lambda: charter.settings.connections,
        )
        self.tenure = Tenure(charter, commits, placement, self.delivery, seeding, frontier.turns)
        self.politeness: Politeness = Politeness(
            world, charter, gossiper, placement, ledger, self.tenure, self.crossing, first
        )
        self.requests = requests = Requests(
            *(charter, web, self.fetcher, frontier, self.politeness),
            *(self.crossing.retrieval, stages, Outage(web, store.local)),
        )
        recorder = Recorder(me, world, self.archive, self.feed, stages)
        permits = Permits(world.clock, store, charter, ledger, requests, recorder)
        self.discovery = discovery = Discovery(
            store, charter, placement, ledger, seeding, launch, world
        )
        self.allowances = allowances = Allowances(charter, ledger)
        pinning = Pinning(placement, ledger, requests)
        reader = Reader(charter, commits, discovery, allowances, recorder)
        outcomes = Outcomes(world.clock, placement, ledger, discovery, self.fetcher)
        screening = Screening(
            charter, discovery, allowances, self.politeness, requests, permits, pinning, outcomes
        )
        visits = Visits(
            ledger, screening, allowances, requests, permits, reader, recorder, outcomes, self.feed
        )
        self.dispatcher = Dispatcher(
            charter, commits, frontier, self.limits, self.feed, visits, self.fetcher.max_connections
        )
        self.weighing = Weighing(store, charter, ledger, self.tenure, frontier, self.dispatcher)
        self.gauges = Gauges(store, charter, ledger, frontier, self.crossing)
        self.calendar = Calendar(world.clock, store, commits, charter, ledger)
        self.sweeps = Sweeps(
            *(folder, world.disk, store, commits, charter, placement),
            *(ledger, frontier, seeding, discovery, reader),
        )

    def connect(self, nudge: Callable[[], None]) -> None:
        """`nudge` is called on any news for the pulse."""
        self._nudge = nudge
        self.commits.on_cut = self._cut
        self.charter.on_change += [nudge, self.commits.hurry]
        self.gossiper.on_news = self.ending.on_poll = self.crossing.on_lease = nudge
        self.delivery.on_change = self.replication.on_change = self.sweeps.on_change = nudge
        self.dispatcher.on_lull = nudge
        self.requests.on_result = self.gauges.requested
        self.dispatcher.on_capture = self.gauges.captured
        self.tenure.on_ring, self.tenure.on_hold = self.sweeps.look, self.sweeps.rescan
        self.requests.on_start = self.feed.on_room = self.dispatcher.wake

    def _admit(self, host: Host, key: bytes) -> None:
        self.politeness.admit(host, key)
        host.handicap = self.allowances.handicap(key)

    def _cut(self) -> Callable[[], None]:
        """Completes the commit that is being cut. Gives what is to follow it."""
        activity, (touched, outgoing) = self.ledger.activity, self.ledger.cut()
        publish = self.charter.cut()
        self.replication.log()

        def committed() -> None:
            self.committed_activity = activity
            publish()
            self.frontier.committed(touched)
            self.delivery.note(outgoing)
            self.replication.committed()
            self.feed.committed()
            self.dispatcher.wake()
            self._nudge()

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
