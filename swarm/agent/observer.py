"""Takes the snapshot of an agent that the idle rule, in `cluster.idle`, is applied to."""

import trio

from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.cluster.idle import Snapshot
from swarm.agent.cluster.replica import ReplicaStore
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model.placement import Placement
from swarm.agent.output.feed import Feed
from swarm.agent.phase import Lifecycle
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import PAUSED, SharedState
from swarm.agent.upkeep.reconcile import Reconciler
from swarm.agent.workload import WorkAtHand


class Observer:
    """A reader of every part that can keep an agent busy or waiting. It changes none of them."""

    def __init__(
        self,
        *,
        lifecycle: Lifecycle,
        shared: SharedState,
        commits: GroupCommit,
        placement: Placement,
        crawldb: CrawlDb,
        gossiper: Gossiper,
        seed_set: SeedSet,
        ownership: Ownership,
        delivery: Delivery,
        replication: Replication,
        replicas: ReplicaStore,
        reconciler: Reconciler,
        feed: Feed,
        program_agents: int,
    ) -> None:
        self._lifecycle = lifecycle
        self._shared = shared
        self._commits = commits
        self._placement = placement
        self._crawldb = crawldb
        self._gossiper = gossiper
        self._seed_set = seed_set
        self._ownership = ownership
        self._delivery = delivery
        self._replication = replication
        self._replicas = replicas
        self._reconciler = reconciler
        self._feed = feed
        self._program_agents = program_agents
        self._committed_activity = 0
        self._settled_at = trio.current_time()  # When we last saw no hand-over under way.

    def committed(self, activity: int) -> None:
        """Notes that the crawl database is on disk as it stood at this count of changes."""
        assert activity >= self._committed_activity, "commits finish in the order they are cut"
        self._committed_activity = activity

    def snapshot(self, work: WorkAtHand, now: float) -> Snapshot:
        shared = self._shared
        view = shared.view
        absent = self._gossiper.absent
        readers = shared.reading
        loading = self._lifecycle.is_loading
        if self._ownership.settled or loading or not view.started:
            self._settled_at = now
        has_budget = shared.settings.max_pages is not None or shared.settings.max_bytes is not None
        records_saved = self._crawldb.activity == self._committed_activity
        backlog = self._feed.backlog
        return Snapshot(
            loading=loading,
            seed_lists_unread=bool(readers),
            ring_empty=not self._placement.ring.agents,
            meeting_stranger=self._gossiper.is_meeting_stranger(now),
            handing_over=not self._ownership.settled,
            uncommitted=not (records_saved and shared.saved and self._seed_set.saved),
            undelivered=not self._delivery.empty,
            taking_over=bool(self._replicas.taking_over),
            reconciling=self._reconciler.busy,
            unsure=(self._reconciler.offering and work.wants_tokens)
            or (has_budget and (loading or bool(readers))),
            fetching=work.fetching,
            has_work=work.available,
            tokens_in_transit=work.tokens_in_transit,
            replicas_behind=not self._replication.caught_up,
            unfinished=work.unfinished,
            started=view.started,
            agents_expected=shared.settings.expect,
            agents_here=len(view.weights),
            has_peers=bool(self._gossiper.present),
            paused=shared.roster[PAUSED].get("", False),
            disk_full=self._commits.full,
            pages_untaken=bool(backlog) and len(view.expected) > self._program_agents,
            pages_held=self._feed.held,
            backlog=backlog,
            stopped=self._lifecycle.is_stopped,
            consumer_behind=self._feed.lagging,
            missing={
                name: view.members[name].address for name in view.accountable if name in absent
            },
            absent_readers=tuple(name for name in readers if name in absent),
            hand_over_seconds=now - self._settled_at,
        )
