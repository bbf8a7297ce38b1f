"""Writes the report that gossip spreads of this agent, and saves it for when the agent is stopped.

A report has two halves. Peers act on the first, such as whom we owe records and whether we have
ended, so it is renewed on every tick. The second is the `StatusReport`, which only a status reads.
"""

import math
from dataclasses import replace

import trio

from swarm.agent.admin.metrics import Metrics
from swarm.agent.admin.report import StatusReport
from swarm.agent.admin.stopped import LastRun
from swarm.agent.admin.totals import measure_correction, status_reports
from swarm.agent.cluster.crawl_budget import CrawlBudget
from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.handover import Ownership
from swarm.agent.cluster.idle import Snapshot, waiting_for
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.cluster.termination import Termination
from swarm.agent.output.uploads import Uploads
from swarm.agent.phase import FINISH_SECONDS
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.codec import pack
from swarm.exchange.messages import Report

STATUS_SECONDS = 1.0
# Every agent hears every status report, so past this many peers each is renewed less often.
STATUS_PEERS = 16
# An agent is at rest once no visited record has come or gone for this long. By then, the report of
# the agent at the other end has usually spread.
REST_SECONDS = 3.0
# After the end, a hand-over keeps us this long at most. A resume finishes a longer one.
LAST_HAND_OVER_SECONDS = 10.0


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
        self._ended_at = math.inf
        self._taking_over = False
        self._moved = crawldb.moved.to_names()
        self._moved_at = -math.inf
        saved = store.local.load(b"correction", tuple[dict[str, int], ...], ())
        self._correction = saved[0] if saved else None

    def current(self) -> Report:
        """Our last report, with a status report that is up to date."""
        ours = self._status_report()
        known = {name: report for name, (_, report) in self._gossiper.known.items()}
        reports = status_reports(self._shared, known) | {self._shared.me: ours}
        if (correction := measure_correction(self._shared, reports)) is not None:
            self._correction = correction
        return self._gossiper.mine._replace(status=pack(replace(ours, correction=self._correction)))

    def step(
        self, snapshot: Snapshot, obstacle: str | None, load: float | None, now: float
    ) -> None:
        """`obstacle` is the limit that holds back our work, and `load` is for rebalancing."""
        self._waiting_for = waiting_for(snapshot)
        self._taking_over = snapshot.taking_over
        old = self._gossiper.mine
        ended = bool(self._termination.ended)
        self._ended_at = min(self._ended_at, now) if ended else math.inf
        done = ended and (not snapshot.fetching or now >= self._ended_at + FINISH_SECONDS)
        # Our peers stay until we report the end, and so they hear that our last files are uploaded.
        uploaded = self._uploads.conclude(done)
        # We report the end only once a crash could not make us forget it.
        durable = old.ended or self._shared.saved
        # A stranger may void the end, and our peers must be there to hear of that.
        may_go = not (snapshot.meeting_stranger or self._awaits_rest(now))
        report = Report(
            ring=self._ownership.drained_under,
            owes=self._delivery.owed,
            seeds=self._seed_set.have,
            accounts=self._budget.accounts(obstacle),
            ended=done and durable and uploaded and may_go,
            orders=self._shared.orders,
            load=load,
            status=old.status,
            backlog=snapshot.backlog,
            stopped=snapshot.stopped,
            full=self._commits.full,
        )
        if report != old or now >= self._renew_at:
            slowdown = max(1.0, len(self._gossiper.present) / STATUS_PEERS)
            self._renew_at = now + STATUS_SECONDS * slowdown
            self._commits.check_room()
            self._gossiper.say(report._replace(status=pack(self._status_report())))

    def save(self, now: float) -> None:
        """Writes what `swarm status` and a resume need to know of a run that is over."""
        self._metrics.measure(now)
        self._gossiper.say(self.current())
        self._gossiper.save()
        if self._correction is not None:
            self._store.local.save(b"correction", [self._correction])
        self._budget.save()
        self._metrics.save()
        ended = self._termination.end_of_run or "stopped"
        LastRun(ended, tuple(sorted(self._gossiper.absent))).save(self._store)

    def _status_report(self) -> StatusReport:
        moved = self._crawldb.moved.to_names()
        if moved != self._moved:
            self._moved = moved
            self._moved_at = trio.current_time()
        return StatusReport(
            tally=self._crawldb.tally.to_names(),
            work=self._crawldb.work.to_report(),
            seconds=self._budget.seconds,
            reading_seconds=self._budget.reading_seconds,
            waiting=self._waiting_for,
            activity=self._metrics.activity,
            moved=moved,
            at_rest_under=self._shared.view.version if self._is_at_rest() else 0,
            correction=self._correction,
        )

    def _is_at_rest(self) -> bool:
        if self._taking_over or self._delivery.owed or not self._ownership.settled:
            return False
        # What an agent that returns after the end may hand us is no news.
        has_ended = bool(self._termination.recorded_end)
        return has_ended or trio.current_time() >= self._moved_at + REST_SECONDS

    def _awaits_rest(self, now: float) -> bool:
        """Whether a hand-over that began after the end must finish, for the totals to be exact."""
        if not self._termination.recorded_end or self._budget.out_of_time:
            return False
        return not self._is_at_rest() and now < self._ended_at + LAST_HAND_OVER_SECONDS
