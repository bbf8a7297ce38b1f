"""Takes part in the waves, and acts on a standstill: more tokens, the next level, or the end."""

from collections import Counter

from swarm.agent.cluster.crawl_budget import DEPTH, LEVEL, CrawlBudget
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.frontier.domain_budget import DOMAIN_LIMITS
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import (
    BLOCKED,
    NAMED,
    OPTIONS,
    RECRAWL,
    TERMINATION,
    CrawlEnd,
    SharedState,
)
from swarm.exchange.messages import Idle, Poll
from swarm.ring.roster import digest_of
from swarm.ring.waves import IdleState, Outcome, Waves, conclude
from swarm.signals import Signal


class Termination:
    def __init__(
        self,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        crawldb: CrawlDb,
        seed_set: SeedSet,
        limits: CrawlBudget,
        wake_tick: Signal,
    ) -> None:
        self._wake_tick = wake_tick
        self._shared, self._router, self._gossiper = shared, router, gossiper
        self._crawldb, self._seed_set, self._limits = crawldb, seed_set, limits
        self._incarnation = gossiper.detector.beats[shared.me].incarnation
        self._waves = Waves(self._incarnation)
        self._polls: dict[str, int] = {}  # Answered once we are idle.
        router.on(Poll, self._polled)
        router.on(Idle, self._answered)

    @property
    def ended(self) -> str | None:
        """How the job ended, unless it has changed since."""
        verdict = self._shared.roster[TERMINATION].get("")
        return verdict.ended if verdict and verdict.stamp == self._job() else None

    def step(self, idle: bool, obstacle: str | None, unsure: bool, now: float) -> None:
        shared, present = self._shared, self._gossiper.present
        if self.ended:
            return
        if self._limits.out_of_time:
            self._decide(Outcome.LIMIT)
        if not idle:
            return
        stamp = digest_of([shared.roster.digest, self._seed_set.have])
        if all(shared.me < name for name in present):
            members = tuple(sorted({shared.me, *present, *shared.view.accountable}))
            for name in self._waves.ask(members, stamp, now):
                self._router.send(name, Poll(self._waves.number))
        polls, self._polls = self._polls, {}
        tally, balances = self._crawldb.tally, self._limits.balances
        cut = obstacle == DEPTH or any(tally["skipped:" + limit] for limit in DOMAIN_LIMITS)
        for name, wave in polls.items():
            standing = IdleState(
                stamp,
                self._incarnation,
                self._crawldb.activity + sum(balance.traded for balance in balances.values()),
                {unit: tally[unit] for unit in balances},
                {unit: balance.tokens for unit, balance in balances.items()},
                (obstacle,) if obstacle in balances else (),
                obstacle == LEVEL,
                cut and not shared.settings.continuous,
                unsure,
            )
            self._router.send(name, Idle(wave, standing))

    def _job(self) -> int:
        shared, roster = self._shared, self._shared.roster
        return digest_of(
            [
                sorted(roster[OPTIONS].items()),
                self._seed_set.have,
                [shared.round, shared.counter(RECRAWL)],
                sorted(shared.view.forgotten),
                sorted(roster[BLOCKED].items()),
                sorted(roster[NAMED]),
            ]
        )

    def _polled(self, sender: str, poll: Poll) -> None:
        self._polls[sender] = max(poll.wave, self._polls.get(sender, 0))
        self._wake_tick.set()

    def _answered(self, sender: str, idle: Idle) -> None:
        self._wake_tick.set()
        standings = self._waves.answer(sender, idle.wave, idle.standing)
        stamp = digest_of([self._shared.roster.digest, self._seed_set.have])
        if standings is None or idle.standing.stamp != stamp:
            return
        spent: Counter[str] = Counter()
        for standing in standings.values():
            spent.update(standing.spent)
        room = self._limits.room(spent, all_present=not self._gossiper.absent)
        outcome = conclude(list(standings.values()), room)
        if outcome is Outcome.ALLOT:
            self._limits.allot(room, sorted(name for name in standings if standings[name].wants))
        elif outcome is Outcome.DEEPEN:
            self._shared.deepen()
        elif outcome is Outcome.LIMIT or (
            outcome is Outcome.COMPLETE and not self._shared.settings.continuous
        ):
            self._decide(outcome)

    def _decide(self, outcome: Outcome) -> None:
        verdict = CrawlEnd(self._job(), outcome.value, self._shared.counter(RECRAWL))
        self._shared.set(TERMINATION, "", verdict)
