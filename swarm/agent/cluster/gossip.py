"""Push-pull gossip, which spreads the roster and each agent's heartbeat and report.

Twice a second an agent swaps news with one peer, taking them in turn, and with every peer that it
suspects. An exchange has up to three legs. The *opening* carries digests and revisions, the
*answer* carries what the opener lacks, and a *notice* carries the opener's roster if the two still
differ. News that peers are waiting for also goes to all of them at once, as a notice.
"""

import logging
from collections.abc import Sequence
from random import Random

from swarm.agent.cluster.router import Router
from swarm.agent.cluster.seed_nodes import SeedNodes
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import SavedReports
from swarm.exchange.messages import Gossip, Hello, Refusal, Report, Revision
from swarm.ring.failure_detector import BEAT_SECONDS, FailureDetector
from swarm.ring.membership import REPLICAS
from swarm.ring.roster import Entry
from swarm.signals import Signal

log = logging.getLogger(__name__)

OPENING, ANSWER, NOTICE = range(3)
# While no member is missing, a seed node that is no member is tried once in this many heartbeats.
STRANGER_BEATS = 10


def saved_reports(store: Store) -> dict[str, tuple[Revision, Report]]:
    """The latest report of each agent that this state has stored."""
    return SavedReports(store, tuple[Revision, Report]).load()


class Gossiper:
    """This agent's end of the gossip, and so its knowledge of who is present and what they say.

    Each tick calls `judge` to update who is present, `say` with our new report, and `spread` to
    send.
    """

    def __init__(
        self,
        store: Store,
        shared: SharedState,
        router: Router,
        detector: FailureDetector,
        random: Random,
        seed_nodes: SeedNodes,
        wake_tick: Signal,
    ) -> None:
        self.known = saved_reports(store)  # The latest of each agent, from earlier runs too.
        self._wake_tick = wake_tick
        self.absent: frozenset[str] = frozenset()
        self.present: tuple[str, ...] = ()  # Our peers: expected, and not absent.
        self.detector = detector
        self._me = shared.me
        self._saved = SavedReports(store, tuple[Revision, Report])
        self._shared = shared
        self._router = router
        self._random = random
        self._seed_nodes = seed_nodes
        self._rotation: list[str] = []  # The peers whose turn is still to come.
        self._beat_at: float | None = None
        self._urgent = False  # Our report has changed in a way that peers are waiting for.
        self._warned_of_refusal = False
        self.known[self._me] = Revision(detector.beats[self._me].incarnation, 0), Report()
        router.on(Gossip, self._receive)
        router.on(Hello, lambda sender, hello: self._answer(sender, hello.address, 0, {}))
        router.on(Refusal, self._refused)

    @property
    def mine(self) -> Report:
        return self.known[self._me][1]

    def reports(self) -> dict[str, Report]:
        """The report of each present peer. It is blank until the peer's present run has spoken."""
        reports = dict.fromkeys(self.present, Report())
        for name in self.present:
            if name in self.known and (beat := self.detector.beats.get(name)):
                revision, report = self.known[name]
                if revision.incarnation == beat.incarnation:
                    reports[name] = report
        return reports

    def say(self, report: Report) -> None:
        """Replaces our own report."""
        (incarnation, number), old = self.known[self._me]
        if report != old:
            self.known[self._me] = Revision(incarnation, number + 1), report
            if report.is_news(old):
                self._urgent = True

    def judge(self, now: float) -> None:
        """Updates `absent` and `present` from the failure detector."""
        expected = self._shared.view.expected
        self.detector.judge(expected, now)
        absent = self.detector.absent
        for name in sorted(absent ^ self.absent):
            if name in expected:
                log.info("Agent %s is %s.", name, "absent" if name in absent else "back")
        self.absent = absent
        self.present = tuple(name for name in expected if name not in absent and name != self._me)

    def spread(self, now: float) -> None:
        """Opens exchanges if a heartbeat is due, and sends urgent news to every peer."""
        shared = self._shared
        router = self._router
        if self._beat_at is None or now >= self._beat_at:
            self.detector.beat()
            targets = self._targets() if self._beat_at is not None else self.present
            self._beat_at = now + BEAT_SECONDS
            opening = self._message(OPENING, (), [self._me])
            for name in targets:
                router.send(name, opening)
            if seed_nodes := self._seed_nodes_to_try():
                router.send_at(self._random.choice(seed_nodes), opening)
        if self._urgent or shared.news:
            # What we decide rests on our own state, so our news also names our replicas.
            replicas = [
                entry
                for entry in shared.published
                if entry.section == REPLICAS.title and entry.name == self._me
            ]
            news = (*replicas, *shared.take_news()) if shared.news else ()
            self._urgent = False
            notice = self._message(NOTICE, news, [self._me])
            for name in self.present:
                router.send(name, notice)

    def save(self) -> None:
        for name, known in self.known.items():
            self._saved.save(name, known)

    def _seed_nodes_to_try(self) -> list[str]:
        unheard = any(name not in self.detector.beats for name in self.present)
        if unheard or self.detector.suspected or not self.present:
            # Those that we miss may have come back at addresses that we do not know.
            return self._seed_nodes.addresses
        if self.detector.beats[self._me].number % STRANGER_BEATS:
            return []
        # Agents that founded the same crawl unknown to us become one swarm with us once we meet.
        known = {member.address for member in self._shared.view.members.values()}
        return [address for address in self._seed_nodes.addresses if address not in known]

    def _targets(self) -> Sequence[str]:
        """The suspected peers, the next peer in turn, and one absent peer in case it is back."""
        if not self._rotation:
            self._rotation = self._random.sample(self.present, len(self.present))
        suspected = self.detector.suspected
        targets = [name for name in self.present if name in suspected]
        if self._rotation:
            targets.append(self._rotation.pop())
        if self.absent:
            targets.append(self._random.choice(sorted(self.absent)))
        return list(dict.fromkeys(targets))

    def _message(self, leg: int, roster: tuple[Entry, ...], reports: Sequence[str]) -> Gossip:
        """A message with these roster entries, and with the reports of the agents named."""
        beats = self.detector.beats
        return Gossip(
            self._router.bus.address,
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
            revision = gossip.revisions.get(name)
            old = self.known.get(name)
            member = name != self._me and name in shared.view.members
            if member and revision and (old is None or revision > old[0]):
                self.known[name] = revision, report
                if old is None or report.is_news(old[1]):
                    self._wake_tick.set()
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
        if not self._warned_of_refusal:
            log.warning("An agent that we were told to join refuses us: %r.", refusal.reason[:200])
            self._warned_of_refusal = True
