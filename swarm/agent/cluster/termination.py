"""The rule that ends a crawl, with no coordinator: two-wave termination detection.

Of the agents that are present, the one with the lowest name polls the others in waves. An agent
answers only while it is idle (see `idle`). When two waves in a row get the same answers, the swarm
is quiescent (see `ring.waves`), and the poller does one of three things: it allots more tokens of
the crawl budget, opens the next depth, or writes the end of the crawl into the shared state.

No end is written while a program holds a page, since it may follow a link from it. The poller then
tells every agent, so that a program which waits for a full batch is given a short one.

The end names the job that it ends: the options, seeds, blocks and round. If the user changes any of
them, the end is void and the crawl goes on. A resume is enough to void an `incomplete` end.

An agent that is resumed and meets none of its peers can decide nothing for the swarm. It ends its
own run as `incomplete`, and writes no end.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from swarm.agent.cluster.crawl_budget import BYTES, DEPTH, LEVEL, PAGES, CrawlBudget
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model.reasons import DOMAIN_LIMITS
from swarm.agent.model.unfinished import Cause, add_up, of_agents
from swarm.agent.phase import Lifecycle
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import (
    BLOCKED,
    FINAL_TALLY,
    NAMED,
    OPTIONS,
    RECRAWL,
    TERMINATION,
    UNFINISHED,
    CrawlEnd,
    FinalTally,
    SharedState,
)
from swarm.exchange.messages import Idle, Poll, ProgramsAwaited
from swarm.ring.roster import digest_of
from swarm.ring.waves import IdleState, NextStep, Unfinished, Waves, conclude
from swarm.signals import Event, Signal

# A resumed agent waits this long for any of its peers to be started too.
ALONE_SECONDS = 30.0


class Termination:
    """One agent's part in the waves, both as the poller and as one that is polled."""

    def __init__(
        self,
        *,
        lifecycle: Lifecycle,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        crawldb: CrawlDb,
        seed_set: SeedSet,
        budget: CrawlBudget,
        incarnation: int,
        wake_tick: Signal,
    ) -> None:
        self.programs_awaited = Event[()]()
        self._lifecycle = lifecycle
        self._shared = shared
        self._router = router
        self._gossiper = gossiper
        self._crawldb = crawldb
        self._seed_set = seed_set
        self._budget = budget
        self._incarnation = incarnation
        self._wake_tick = wake_tick
        self._waves = Waves(incarnation)
        self._polls: dict[str, int] = {}  # By poller, the wave that we answer once we are idle.
        self._alone_since = math.inf
        self._has_given_up = False
        self._pages_held = 0
        self._digested_knowledge: object = None
        self._cached_job_digest = 0
        router.on(Poll, self._receive_poll)
        router.on(ProgramsAwaited, lambda sender, message: self.programs_awaited.emit())
        router.on(Idle, self._receive_answer)

    @property
    def recorded_end(self) -> str | None:
        """How the shared state says that the job ended, or None if the job has changed since."""
        end = self._shared.roster[TERMINATION].get("")
        return end.ended if end and end.stamp == self._job_digest() else None

    @property
    def ended(self) -> str | None:
        """How the crawl ended. It is None while we read seeds, since a new one voids the end."""
        return None if self._lifecycle.is_loading else self.end_of_run

    @property
    def end_of_run(self) -> str | None:
        """The recorded end, or `incomplete` if we have given up waiting for our peers."""
        is_alone = self._has_given_up and self._gossiper.unmet
        return self.recorded_end or (NextStep.INCOMPLETE.value if is_alone else None)

    def reopen(self) -> None:
        """Voids a recorded end, because this run can do work that the last could not."""
        end = self._shared.roster[TERMINATION].get("")
        if end and end.stamp:
            self._shared.set(TERMINATION, "", end._replace(stamp=0))

    def step_alone(self, busy: bool, now: float) -> None:
        """Gives up on peers that we have not met, once we have done what is surely our own."""
        settings = self._shared.settings
        if not self._gossiper.unmet or settings.stay or settings.continuous:
            self._alone_since = math.inf
            self._has_given_up = False
            return
        self._alone_since = min(self._alone_since, now)
        if not busy and now >= self._alone_since + ALONE_SECONDS:
            self._has_given_up = True

    def step(
        self,
        idle: bool,
        obstacle: str | None,
        unsure: bool,
        now: float,
        unfinished: tuple[Unfinished, ...] = (),
        pages_held: int = 0,
    ) -> None:
        """`obstacle` is the limit that holds back our queued URLs. See `Snapshot` for the rest."""
        if self.recorded_end:
            return
        if self._lifecycle.is_loading:
            unsure = True
        elif self._budget.out_of_time:
            self._end(NextStep.LIMIT, {})
        if not idle:
            return
        if pages_held < self._pages_held:
            self._waves.hurry()
        self._pages_held = pages_held
        stamp = self._knowledge_digest()
        if all(self._shared.me < peer for peer in self._gossiper.present):
            self._poll(stamp, now)
        polls, self._polls = self._polls, {}
        for poller, wave in polls.items():
            state = self._idle_state(stamp, obstacle, unsure)._replace(unfinished=unfinished)
            self._router.send(poller, Idle(wave, state))

    def _poll(self, stamp: int, now: float) -> None:
        # An absent agent is polled too until it is taken over, so the crawl cannot end without it.
        members = {self._shared.me, *self._gossiper.present, *self._shared.view.accountable}
        for name in self._waves.ask(tuple(sorted(members)), stamp, now):
            self._router.send(name, Poll(self._waves.number))

    def _idle_state(self, stamp: int, obstacle: str | None, unsure: bool) -> IdleState:
        tally, balances = self._crawldb.tally, self._budget.balances
        spent = {PAGES: tally.pages, BYTES: tally.bytes}
        transfers = sum(balance.traded for balance in balances.values())
        held_back = obstacle == DEPTH or any(tally.skipped[limit] for limit in DOMAIN_LIMITS)
        return IdleState(
            stamp=stamp,
            incarnation=self._incarnation,
            activity=self._crawldb.activity + transfers,
            spent={unit: spent[unit] for unit in balances},
            tokens={unit: balance.tokens for unit, balance in balances.items()},
            wants=(obstacle,) if obstacle in balances else (),
            deeper=obstacle == LEVEL,
            held_back=held_back and not self._shared.settings.continuous,
            unsure=unsure,
            pages_held=self._pages_held,
            tally=tally.to_names(),
        )

    def _receive_poll(self, sender: str, poll: Poll) -> None:
        self._polls[sender] = max(poll.wave, self._polls.get(sender, 0))
        self._wake_tick.set()

    def _receive_answer(self, sender: str, answer: Idle) -> None:
        self._wake_tick.set()
        states = self._waves.answer(sender, answer.wave, answer.state)
        # If we have learnt something since the wave began, its answers are out of date.
        if states is not None and answer.state.stamp == self._knowledge_digest():
            self._act_on_quiescence(states)

    def _act_on_quiescence(self, states: Mapping[str, IdleState]) -> None:
        spent: Counter[str] = Counter()
        for state in states.values():
            spent.update(state.spent)
        room = self._budget.room(spent, all_present=not self._gossiper.absent)
        answers = [self._within_budget(state, spent) for state in states.values()]
        if not room and conclude(answers, self._budget.room(spent, True)) is NextStep.ALLOT:
            # The limit is not reached: the rest of it may be with the agents that are absent.
            held = of_agents(Cause.BUDGET_AWAY, self._gossiper.absent)
            answers[0] = answers[0]._replace(unfinished=(*answers[0].unfinished, held))
        answers[0] = answers[0]._replace(unfinished=(*answers[0].unfinished, *self._undelivered()))
        match conclude(answers, room):
            case NextStep.ALLOT:
                self._budget.allot(room, sorted(name for name in states if states[name].wants))
            case NextStep.DEEPEN:
                self._shared.open_next_level()
            case NextStep.WAIT:
                pass
            case step if self._awaits_programs(step, answers):
                for name in states:
                    self._router.send(name, ProgramsAwaited())
            case NextStep.LIMIT:
                self._end(NextStep.LIMIT, states)
            case NextStep.INCOMPLETE if not self._shared.settings.continuous:
                left = add_up(work for state in answers for work in state.unfinished)
                self._shared.set(UNFINISHED, "", left)
                self._end(NextStep.INCOMPLETE, states)
            case NextStep.COMPLETE if not self._shared.settings.continuous:
                self._end(NextStep.COMPLETE, states)

    def _within_budget(self, state: IdleState, spent: Mapping[str, int]) -> IdleState:
        """Unfinished work for which the budget has no room is held back by that limit instead."""
        room = self._budget.room(spent, all_present=True)
        used_up = {unit for unit, left in room.items() if left <= 0}
        possible = tuple(work for work in state.unfinished if used_up.isdisjoint(work.units))
        if possible == state.unfinished:
            return state
        return state._replace(unfinished=possible, held_back=True)

    def _awaits_programs(self, step: NextStep, answers: list[IdleState]) -> bool:
        would_end = step is NextStep.LIMIT or not self._shared.settings.continuous
        return would_end and any(state.pages_held for state in answers)

    def _undelivered(self) -> Iterator[Unfinished]:
        """The pages that absent agents hold for their programs, which no replica can deliver."""
        for name in self._shared.view.expected:
            if name not in self._gossiper.absent or name not in self._gossiper.known:
                continue
            _, report = self._gossiper.known[name]
            if report.backlog is None or report.last_backlog == 0:
                continue
            # One that was killed may have made captures since its last report.
            if not report.ended:
                yield Unfinished(Cause.UNDELIVERED, max(report.backlog, 1), (name,))

    def _end(self, ending: NextStep, states: Mapping[str, IdleState]) -> None:
        """Writes the end. `states` are the answers to the last wave, if it ends at quiescence."""
        end = CrawlEnd(self._job_digest(), ending.value, self._shared.counter(RECRAWL))
        counts: Counter[str] = Counter()
        for name in sorted(states.keys() & self._shared.view.accountable.keys()):
            counts.update(states[name].tally)
        self._shared.set(FINAL_TALLY, "", FinalTally(end.stamp if states else 0, dict(counts)))
        self._shared.set(TERMINATION, "", end)

    def _knowledge_digest(self) -> int:
        """Agents answer the same question only if they have the same shared state and seeds."""
        return digest_of([self._shared.roster.digest, self._seed_set.have])

    def _job_digest(self) -> int:
        """A digest of all that the user can change to give an ended crawl more to do.

        Each tick asks for it several times, so it is kept until the roster or the seeds change.
        """
        knowledge = self._shared.roster.digest, *self._seed_set.have.items()
        if knowledge != self._digested_knowledge:
            self._digested_knowledge = knowledge
            self._cached_job_digest = self._digest_job()
        return self._cached_job_digest

    def _digest_job(self) -> int:
        shared, roster = self._shared, self._shared.roster
        return digest_of(
            [
                sorted(roster[OPTIONS].items()),
                self._seed_set.have,
                [shared.round, shared.counter(RECRAWL)],
                shared.losses,
                sorted(roster[BLOCKED].items()),
                sorted(roster[NAMED]),
                *shared.view.rollbacks.items(),
            ]
        )
