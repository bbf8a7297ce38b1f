"""Takes part in the waves, and acts on a standstill: more tokens, the next level, or the end."""

from collections import Counter
from collections.abc import Callable

from swarm.agent.allowances import DOMAIN_LIMITS
from swarm.agent.charter import BLOCKED, NAMED, OPTIONS, RECRAWL, VERDICTS, Charter, Verdict
from swarm.agent.gossip import Gossiper
from swarm.agent.ledger import Ledger
from swarm.agent.limits import DEPTH, LEVEL, Limits
from swarm.agent.post import Post
from swarm.agent.seeding import Seeding
from swarm.exchange.messages import Idle, Poll
from swarm.ring.roster import digest_of
from swarm.ring.waves import Outcome, Standing, Waves, conclude


class Ending:
    def __init__(
        self,
        charter: Charter,
        post: Post,
        gossiper: Gossiper,
        ledger: Ledger,
        seeding: Seeding,
        limits: Limits,
    ) -> None:
        self.on_poll: Callable[[], None] = lambda: None
        self._charter, self._post, self._gossiper = charter, post, gossiper
        self._ledger, self._seeding, self._limits = ledger, seeding, limits
        self._incarnation = gossiper.presence.beats[charter.me].incarnation
        self._waves = Waves(self._incarnation)
        self._polls: dict[str, int] = {}  # Answered once we are idle.
        post.on(Poll, self._polled)
        post.on(Idle, self._answered)

    @property
    def ended(self) -> str | None:
        """How the job ended, unless it has changed since."""
        verdict = self._charter.roster[VERDICTS].get("")
        return verdict.ended if verdict and verdict.stamp == self._job() else None

    def step(self, idle: bool, obstacle: str | None, unsure: bool, now: float) -> None:
        charter, present = self._charter, self._gossiper.present
        if self.ended:
            return
        if self._limits.out_of_time:
            self._decide(Outcome.LIMIT)
        if not idle:
            return
        stamp = digest_of([charter.roster.digest, self._seeding.have])
        if all(charter.me < name for name in present):
            members = tuple(sorted({charter.me, *present, *charter.view.keepers}))
            for name in self._waves.ask(members, stamp, now):
                self._post.send(name, Poll(self._waves.number))
        polls, self._polls = self._polls, {}
        tally, purses = self._ledger.tally, self._limits.purses
        cut = obstacle == DEPTH or any(tally["skipped:" + limit] for limit in DOMAIN_LIMITS)
        for name, wave in polls.items():
            standing = Standing(
                stamp,
                self._incarnation,
                self._ledger.activity + sum(purse.traded for purse in purses.values()),
                {unit: tally[unit] for unit in purses},
                {unit: purse.tokens for unit, purse in purses.items()},
                (obstacle,) if obstacle in purses else (),
                obstacle == LEVEL,
                cut and not charter.settings.continuous,
                unsure,
            )
            self._post.send(name, Idle(wave, standing))

    def _job(self) -> int:
        charter, roster = self._charter, self._charter.roster
        return digest_of(
            [
                sorted(roster[OPTIONS].items()),
                self._seeding.have,
                [charter.round, charter.counter(RECRAWL)],
                sorted(charter.view.forgotten),
                sorted(roster[BLOCKED].items()),
                sorted(roster[NAMED]),
            ]
        )

    def _polled(self, sender: str, poll: Poll) -> None:
        self._polls[sender] = max(poll.wave, self._polls.get(sender, 0))
        self.on_poll()

    def _answered(self, sender: str, idle: Idle) -> None:
        self.on_poll()
        standings = self._waves.answer(sender, idle.wave, idle.standing)
        stamp = digest_of([self._charter.roster.digest, self._seeding.have])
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
            self._charter.deepen()
        elif outcome is Outcome.LIMIT or (
            outcome is Outcome.COMPLETE and not self._charter.settings.continuous
        ):
            self._decide(outcome)

    def _decide(self, outcome: Outcome) -> None:
        verdict = Verdict(self._job(), outcome.value, self._charter.counter(RECRAWL))
        self._charter.set(VERDICTS, "", verdict)
