"""Writes the report that gossip spreads of this agent, and saves it for when the agent is stopped.

A report has two halves. Peers act on the first, such as whom we owe records and whether we have
ended, so it is renewed on every tick. The second is the `StatusReport`, which only a status reads.
"""

from swarm.agent.admin.metrics import Metrics
from swarm.agent.admin.report import StatusReport
from swarm.agent.admin.stopped import LastRun
from swarm.agent.cluster.crawl_budget import CrawlBudget
from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.cluster.idle import Snapshot, waiting_for
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.cluster.termination import Termination
from swarm.agent.output.uploads import Uploads
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.codec import pack
from swarm.exchange.messages import Report

STATUS_SECONDS = 1.0
# Every agent hears every status report, so past this many peers each is renewed less often.
STATUS_PEERS = 16


class Reporter:
    """The only writer of this agent's own gossip `Report`."""

    def __init__(
        self,
        *,
        store: Store,
        shared: SharedState,
        commits: GroupCommit,
        crawldb: CrawlDb,
        gossiper: Gossiper,
        seed_set: SeedSet,
        ownership: Ownership,
        delivery: Delivery,
        budget: CrawlBudget,
        termination: Termination,
        uploads: Uploads,
        metrics: Metrics,
    ) -> None:
        self._store = store
        self._shared = shared
        self._commits = commits
        self._crawldb = crawldb
        self._gossiper = gossiper
        self._seed_set = seed_set
        self._ownership = ownership
        self._delivery = delivery
        self._budget = budget
        self._termination = termination
        self._uploads = uploads
        self._metrics = metrics
        self._waiting_for = ""
        self._renew_at = 0.0

    def current(self) -> Report:
        """Our last report, with a status report that is up to date."""
        return self._gossiper.mine._replace(status=self._status_report())

    def step(
        self, snapshot: Snapshot, obstacle: str | None, load: float | None, now: float
    ) -> None:
        """`obstacle` is the limit that holds back our work, and `load` is for rebalancing."""
        self._waiting_for = waiting_for(snapshot)
        old = self._gossiper.mine
        done = bool(self._termination.ended) and not snapshot.fetching
        # Our peers stay until we report the end, and so they hear that our last files are uploaded.
        uploaded = self._uploads.conclude(done)
        # We report the end only once a crash could not make us forget it.
        durable = old.ended or self._shared.saved
        report = Report(
            ring=self._ownership.drained_under,
            owes=self._delivery.owed,
            seeds=self._seed_set.have,
            accounts=self._budget.accounts(obstacle),
            ended=done and durable and uploaded,
            orders=self._shared.orders,
            load=load,
            status=old.status,
        )
        if report != old or now >= self._renew_at:
            slowdown = max(1.0, len(self._gossiper.present) / STATUS_PEERS)
            self._renew_at = now + STATUS_SECONDS * slowdown
            self._commits.check_room()
            self._gossiper.say(report._replace(status=self._status_report()))

    def save(self, now: float) -> None:
        """Writes what `swarm status` and a resume need to know of a run that is over."""
        self._metrics.measure(now)
        self._gossiper.say(self.current())
        self._gossiper.save()
        self._budget.save()
        self._metrics.save()
        ended = self._termination.recorded_end or "stopped"
        LastRun(ended, tuple(sorted(self._gossiper.absent))).save(self._store)

    def _status_report(self) -> bytes:
        report = StatusReport(
            tally=self._crawldb.tally.to_names(),
            work=self._crawldb.work.to_report(),
            seconds=self._budget.seconds,
            waiting=self._waiting_for,
            activity=self._metrics.activity,
        )
        return pack(report)
