"""Spreads the roster, and each agent's beat and report.

Twice a second an agent swaps news with one peer, in turn, and with every peer that it suspects.
What others are waiting for, it also tells them all at once.
"""

import logging
from collections.abc import Callable, Sequence
from random import Random

from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seed_nodes import SeedNodes
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.codec import unpack
from swarm.exchange.messages import Gossip, Hello, Refusal, Report, Revision
from swarm.ring.failure_detector import BEAT_SECONDS, FailureDetector
from swarm.ring.membership import REPLICAS
from swarm.ring.roster import Entry

log = logging.getLogger(__name__)

OPENING, ANSWER, NOTICE = range(3)
# How often an address to join that is no member's is tried, while no member is missed.
STRANGER_BEATS = 10


def saved_reports(store: Store) -> dict[str, tuple[Revision, Report]]:
    rows = store.reports.scan()
    return {name.decode(): unpack(tuple[Revision, Report], value) for name, value in rows}


class Gossiper:
    def __init__(
        self,
        store: Store,
        shared: SharedState,
        router: Router,
        detector: FailureDetector,
        random: Random,
        seed_nodes: SeedNodes,
    ) -> None:
        self.known = saved_reports(store)  # The latest of each agent, from earlier runs too.
        self.on_news: Callable[[], None] = lambda: None
        self.absent: frozenset[str] = frozenset()
        self.present: tuple[str, ...] = ()  # Our peers: expected, and not absent.
        self.detector = detector
        self._me = shared.me
        self._store, self._shared, self._router = store, shared, router
        self._random, self._seed_nodes = random, seed_nodes
        self._round: list[str] = []
        self._beat_at: float | None = None
        self._urgent = False
        self._refusals: set[str] = set()
        self.known[self._me] = Revision(detector.beats[self._me].incarnation, 0), Report()
        router.on(Gossip, self._receive)
        router.on(Hello, lambda sender, hello: self._answer(sender, hello.address, 0, {}))
        router.on(Refusal, self._refused)

    @property
    def mine(self) -> Report:
        return self.known[self._me][1]

    def reports(self) -> dict[str, Report]:
        """Of each present peer. One that has not spoken in its present run has a blank one."""
        beats, blank = self.detector.beats, Report()
        return {
            name: known[1]
            if (known := self.known.get(name))
            and name in beats
            and known[0].incarnation == beats[name].incarnation
            else blank
            for name in self.present
        }

    def say(self, report: Report) -> None:
        (incarnation, number), old = self.known[self._me]
        if report != old:
            self.known[self._me] = Revision(incarnation, number + 1), report
            self._urgent |= report.is_news(old)

    def judge(self, now: float) -> None:
        expected = self._shared.view.expected
        self.detector.judge(expected, now)
        absent = self.detector.absent
        for name in sorted(absent ^ self.absent):
            if name in expected:
                log.info("Agent %s is %s.", name, "absent" if name in absent else "back")
        self.absent = absent
        self.present = tuple(name for name in expected if name not in absent and name != self._me)

    def spread(self, now: float) -> None:
        shared, router = self._shared, self._router
        if self._beat_at is None or now >= self._beat_at:
            self.detector.beat()
            targets = self._targets() if self._beat_at is not None else self.present
            self._beat_at = now + BEAT_SECONDS
            opening = self._message(OPENING, (), [self._me])
            for name in targets:
                router.send(name, opening)
            if seed_nodes := self._seed_nodes_due():
                router.send_at(self._random.choice(seed_nodes), opening)
        if self._urgent or shared.news:
            # Whatever we decide rests on our own state, so it travels with where that is kept.
            replicas = [e for e in shared.published if e[:2] == (REPLICAS.title, self._me)]
            news = (*replicas, *shared.news) if shared.news else ()
            shared.news, self._urgent = [], False
            notice = self._message(NOTICE, news, [self._me])
            for name in self.present:
                router.send(name, notice)

    def save(self) -> None:
        for name, known in self.known.items():
            self._store.reports.save(name.encode(), known)

    def _seed_nodes_due(self) -> list[str]:
        unheard = any(name not in self.detector.beats for name in self.present)
        if unheard or self.detector.suspected or not self.present:
            # Those that we miss may have come back at addresses that we do not know.
            return self._seed_nodes.addresses
        if self.detector.beats[self._me].number % STRANGER_BEATS:
            return []
        # Agents that began the same crawl out of our hearing are one swarm with us once we meet.
        known = {member.address for member in self._shared.view.members.values()}
        return [address for address in self._seed_nodes.addresses if address not in known]

    def _targets(self) -> Sequence[str]:
        if not self._round:
            self._round = self._random.sample(self.present, len(self.present))
        suspected = self.detector.suspected
        targets = [name for name in self.present if name in suspected]
        if self._round:
            targets.append(self._round.pop())
        if self.absent:
            targets.append(self._random.choice(sorted(self.absent)))
        return list(dict.fromkeys(targets))

    def _message(self, leg: int, roster: tuple[Entry, ...], reports: Sequence[str]) -> Gossip:
        beats = self.detector.beats
        return Gossip(
            self._router.link.address,
            leg,
            self._shared.published_digest,
            roster,
            {self._me: beats[self._me]} if leg == NOTICE else beats,
            {name: self.known[name][0] for name in (self.known if leg == OPENING else reports)},
            {name: self.known[name][1] for name in reports},
        )

    def _receive(self, sender: str, gossip: Gossip) -> None:
        shared = self._shared
        if sender == self._me:
            return
        if gossip.roster and gossip.digest != shared.roster.digest:
            shared.merge(gossip.roster)
        self.detector.hear(gossip.beats)
        for name, report in gossip.reports.items():
            revision, old = gossip.revisions.get(name), self.known.get(name)
            member = name != self._me and name in shared.view.members
            if member and revision and (old is None or revision > old[0]):
                self.known[name] = revision, report
                if old is None or report.is_news(old[1]):
                    self.on_news()
        if gossip.leg == OPENING:
            self._answer(sender, gossip.address, gossip.digest, gossip.revisions)
        elif gossip.leg == ANSWER and gossip.digest != shared.roster.digest:
            self._router.send_at(
                gossip.address, self._message(NOTICE, shared.published, []), sender
            )

    def _answer(self, name: str, address: str, digest: int, theirs: dict[str, Revision]) -> None:
        roster = self._shared.published if digest != self._shared.published_digest else ()
        newer = [each for each, known in self.known.items() if known[0] > theirs.get(each, (0, 0))]
        self._router.send_at(address, self._message(ANSWER, roster, newer), name)

    def _refused(self, sender: str, refusal: Refusal) -> None:
        if not self._refusals:
            log.warning("An agent that we were told to join refuses us: %r.", refusal.reason[:200])
        self._refusals.add(sender)
