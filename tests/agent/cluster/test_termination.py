"""The rule that ends a crawl, on one agent's real state. The test plays its peers."""

from collections import deque
from types import SimpleNamespace

import pytest

from swarm.agent.cluster.crawl_budget import DEPTH, LEVEL, PAGES, CrawlBudget
from swarm.agent.cluster.termination import Termination
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import DOMAIN_LIMITS
from swarm.agent.phase import Lifecycle, Trigger
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import BLOCKED, OPTIONS, PAUSED, RETRY, UNFINISHED, SharedState
from swarm.agent.state.store import Store
from swarm.exchange.messages import Idle, Poll
from swarm.ring.failure_detector import FailureDetector
from swarm.ring.membership import MEMBERS, REPLICAS, Member, Replicas
from swarm.ring.waves import IdleState, Unfinished
from swarm.signals import Signal

EARLIER, ME, PEER = "0000000a", "0000000b", "0000000c"


class Rig:
    """One `Termination`. It is also its router, which keeps what is sent until `step` ends."""

    def __init__(self, store):
        self.handlers, self.in_flight, self.sent_to_peers = {}, deque(), []
        self.now, self.our_state, self.peers_wave = 0.0, None, None
        self.peer_state = None  # Makes `PEER`'s answer from ours. While None, it does not answer.
        self.shared = SharedState(store, ME, {})
        self.crawldb = CrawlDb(store, self.shared, Placement(ME, "domain"), lambda: 0.0)
        self.budget = CrawlBudget(store, self.shared, FailureDetector(ME, 1, 0.0), 0.0)
        self.gossiper = SimpleNamespace(present=(), absent=frozenset(), unmet=())
        self.seed_set = SimpleNamespace(have={})
        self.lifecycle = Lifecycle()
        self.termination = Termination(
            lifecycle=self.lifecycle,
            shared=self.shared,
            router=self,
            gossiper=self.gossiper,
            crawldb=self.crawldb,
            seed_set=self.seed_set,
            budget=self.budget,
            incarnation=1,
            wake_tick=Signal(),
        )

    def on(self, kind, handler):
        self.handlers[kind] = handler

    def send(self, name, message):
        self.in_flight.append((name, message))

    def step(self, times=1, idle=True, obstacle=None, unsure=False, unfinished=()):
        """Returns how the crawl has ended. A wave takes two steps: one polls, and one answers."""
        for _ in range(times):
            self.now += 0.25
            self.termination.step(idle, obstacle, unsure, self.now, unfinished)
            while self.in_flight:
                self.deliver(*self.in_flight.popleft())
            if self.peer_state and self.peers_wave:
                wave, self.peers_wave = self.peers_wave, None
                self.handlers[Idle](PEER, Idle(wave, self.peer_state(self.our_state)))
        return self.termination.ended

    def deliver(self, name, message):
        if name != ME:
            self.sent_to_peers.append((name, message))
            self.peers_wave = message.wave
            return
        self.handlers[type(message)](ME, message)
        if isinstance(message, Idle):
            self.our_state = message.state


@pytest.fixture
def loading(tmp_path):
    with Store(tmp_path, durable=False) as store:
        yield Rig(store)


@pytest.fixture
def rig(loading):
    loading.lifecycle.advance(Trigger.SEEDS_READ)
    return loading


def test_it_takes_two_equal_waves_to_end(rig):
    assert [rig.step(2), rig.step(2)] == [None, "complete"]


def test_a_busy_agent_does_not_end(rig):
    assert rig.step(20, idle=False) is None


def test_an_agent_that_is_reading_seeds_does_not_end(loading):
    assert loading.step(20) is None
    assert loading.termination.recorded_end is None


def test_work_between_two_waves_calls_for_a_third(rig):
    rig.step(2)
    rig.crawldb.activity += 1
    assert [rig.step(2), rig.step(2)] == [None, "complete"]


def test_an_unsure_agent_keeps_the_crawl_open(rig):
    assert rig.step(20, unsure=True) is None
    assert rig.step(20) == "complete"


def test_the_end_waits_for_a_peer_to_answer_and_to_keep_still(rig):
    rig.gossiper.present = (PEER,)
    assert rig.step(20) is None
    rig.peer_state = lambda ours: ours._replace(activity=int(4 * rig.now))
    assert rig.step(20) is None
    rig.peer_state = lambda ours: ours._replace(stamp=ours.stamp + 1)
    assert rig.step(20) is None
    rig.peer_state = lambda ours: ours
    assert rig.step(20) == "complete"


def test_the_end_waits_for_an_absent_agent_that_holds_state(rig):
    rig.shared.set(MEMBERS, PEER, Member("peer.test:1", "machine"))
    rig.shared.set(REPLICAS, PEER, Replicas({}, 0))
    rig.gossiper.absent = frozenset([PEER])
    assert rig.step(20) is None
    assert {name for name, _ in rig.sent_to_peers} == {PEER}


def test_an_agent_with_a_later_name_only_answers_and_only_when_idle(rig):
    rig.gossiper.present = (EARLIER,)
    rig.handlers[Poll](EARLIER, Poll(7))
    rig.step(5, idle=False)
    assert rig.sent_to_peers == []
    rig.step(5)
    [(name, answer)] = rig.sent_to_peers
    assert (name, answer.wave, type(answer.state)) == (EARLIER, 7, IdleState)


def test_work_at_the_next_depth_opens_it(rig):
    assert rig.step(4, obstacle=LEVEL) is None
    assert rig.shared.level == 1


def test_work_past_the_depth_limit_ends_the_crawl_at_a_limit(rig):
    assert rig.step(4, obstacle=DEPTH) == "limit"


@pytest.mark.parametrize("reason", DOMAIN_LIMITS)
def test_so_does_work_past_a_domains_limit(rig, reason):
    rig.crawldb.tally.skipped[reason] = 1
    assert rig.step(4) == "limit"


@pytest.mark.parametrize(("pages", "tokens", "ended"), [(7, 3, None), (10, 0, "limit")])
def test_what_is_left_of_the_page_limit_is_allotted(rig, pages, tokens, ended):
    rig.shared.set(OPTIONS, "max_pages", 10)
    rig.crawldb.tally.pages = pages
    assert rig.step(4, obstacle=PAGES) == ended
    assert rig.budget.balances[PAGES].tokens == tokens


@pytest.mark.parametrize("obstacle", [None, DEPTH])
def test_unfinished_work_is_added_up_and_ends_the_crawl_incomplete(rig, obstacle):
    rig.gossiper.present = (PEER,)
    ours = (Unfinished("hosts away", 1, ("b.test",)),)
    theirs = (Unfinished("hosts away", 2, ("a.test", "c.test")),)
    assert rig.step(4, obstacle=obstacle, unfinished=ours) is None
    rig.peer_state = lambda ours: ours._replace(unfinished=theirs)
    assert rig.step(20, obstacle=obstacle, unfinished=ours) == "incomplete"
    both = Unfinished("hosts away", 3, ("a.test", "b.test", "c.test"))
    assert rig.shared.roster[UNFINISHED][""] == (both,)


def test_the_time_limit_ends_even_a_busy_crawl(rig):
    rig.shared.set(OPTIONS, "max_time", 5.0)
    rig.budget.seconds = 5.0
    assert rig.step(idle=False) == "limit"


@pytest.mark.parametrize("obstacle", [None, DEPTH])
def test_a_continuous_crawl_does_not_end_for_want_of_work(rig, obstacle):
    rig.shared.set(OPTIONS, "continuous", True)
    assert rig.step(20, obstacle=obstacle) is None


@pytest.mark.parametrize(
    ("change", "ended"),
    [
        (lambda rig: rig.shared.set(OPTIONS, "max_depth", 3), None),
        (lambda rig: rig.shared.set(BLOCKED, "a.test", False), None),
        (lambda rig: rig.shared.raise_counter(RETRY), None),
        (lambda rig: rig.seed_set.have.update({ME: 1}), None),
        (lambda rig: rig.shared.set(PAUSED, "", True), "complete"),
    ],
)
def test_only_a_change_to_the_job_voids_the_end(rig, change, ended):
    assert rig.step(4) == "complete"
    change(rig)
    assert rig.termination.ended == ended
