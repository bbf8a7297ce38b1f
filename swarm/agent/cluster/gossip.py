"""Push-pull gossip, which spreads the roster and each agent's heartbeat and report.

Twice a second an agent swaps news with one peer, taking them in turn, and with every peer that it
suspects. An exchange has up to three legs. The *opening* carries digests and revisions, the
*answer* carries what the opener lacks, and a *notice* carries the opener's roster if the two still
differ. News that peers are waiting for also goes to all of them at once, as a notice.
"""

import logging
import math
from collections.abc import Sequence
from random import Random

import trio

from swarm.agent.cluster.joining.lineage import DOUBT_SECONDS, Lineage
from swarm.agent.cluster.joining.seed_nodes import SeedNodes
from swarm.agent.cluster.router import Router
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import SavedReports
from swarm.exchange.endpoints import split_address
from swarm.exchange.messages import Gossip, Hello, Refusal, Report, Revision
from swarm.ring.failure_detector import (
    ABSENT_SECONDS,
    BEAT_SECONDS,
    SUSPECT_SECONDS,
    Beat,
    FailureDetector,
)
from swarm.ring.membership import REPLICAS
from swarm.ring.roster import Entry
from swarm.signals import Signal
from swarm.web.net.guard import is_loopback

log = logging.getLogger(__name__)

OPENING, ANSWER, NOTICE = range(3)
# While no member is missing, a seed node that is no member is tried once in this many heartbeats.
STRANGER_BEATS = 10
# An agent that has not run for this long was frozen, and may have missed an order or a takeover.
STALL_SECONDS = 1.0
# After a stall this long its peers may have taken it over, as if it had been down.
AWAY_SECONDS = ABSENT_SECONDS - SUSPECT_SECONDS
# After any stall it reads the messages that have piled up for this long, before it fetches again.
LISTEN_SECONDS = 0.25
# A lone agent that others can reach listens this long on a resume. Its folder may be from a backup
# that is older than its peers, who would ask after it with each heartbeat.
RESUME_LISTEN_SECONDS = 3 * BEAT_SECONDS + LISTEN_SECONDS
# A stranger that doubts our folder says so within this time, even if messages are lost.
STRANGER_SECONDS = 3 * DOUBT_SECONDS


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
        lineage: Lineage,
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
        self._strangers: dict[str, float] = {}  # When we first heard from each that was no member.
        # By present peer whose run we have yet to admit, when we learnt of it.
        self._new_runs: dict[str, float] = {}
        # Once a doubted run is admitted, it needs a few exchanges to tell us what it has lost.
        self._doubting_until = -math.inf
        self.lineage = lineage
        self._judged_at = math.inf
        self._listen_until = -math.inf
        host, _ = split_address(router.bus.address)
        if not (lineage.is_first_run or len(shared.view.expected) > 1 or is_loopback(host)):
            self._listen_until = trio.current_time() + RESUME_LISTEN_SECONDS
        # By stranger that knows an earlier run of ours, when it last spoke.
        self._former_peers: dict[str, float] = {}
        self._awaited_beat = 0  # After a stall, the heartbeat of ours that a peer must answer.
        self._was_away = False  # No peer has answered since a stall of `AWAY_SECONDS`.
        # Our last status stands until we have a new one, so that the totals do not dip.
        status = self.known[self._me][1].status if self._me in self.known else b""
        self.known[self._me] = Revision(lineage.incarnation, 0), Report(status=status)
        router.on(Gossip, self._receive)
        router.on(Hello, lambda sender, hello: self._answer(sender, hello.address, 0, {}))
        router.on(Refusal, self._refused)

    @property
    def mine(self) -> Report:
        return self.known[self._me][1]

    @property
    def unmet(self) -> tuple[str, ...]:
        """The peers that may know more of the crawl than we do, while we have met none since our
        restart or a long stall. We cannot tell whether they are down, or have finished without us.
        """
        if not self._was_away and (self.lineage.is_first_run or self.detector.has_met_a_peer):
            return ()
        view = self._shared.view
        our_replicas = view.accountable.get(self._me, {})
        return tuple(
            name
            for name in view.expected
            if name != self._me and (name in view.accountable or name in our_replicas)
        )

    @property
    def may_be_taken_over(self) -> bool:
        """Whether a replica of ours may have taken our partitions over without our knowledge."""
        return any(name in self._shared.view.accountable.get(self._me, {}) for name in self.unmet)

    def is_meeting_stranger(self, now: float) -> bool:
        """Whether an agent of our crawl has lately come, and we do not yet know what it brings.

        It is not in our roster yet, or is a member whose new run may have started from a backup.
        """
        if now < self._doubting_until:
            return True
        if any(now < since + STRANGER_SECONDS for since in self._new_runs.values()):
            return True
        members = self._shared.view.members
        return any(
            name not in members and now < since + STRANGER_SECONDS
            for name, since in self._strangers.items()
        )

    def in_touch_until(self, now: float) -> float:
        """Until when we may act on what we know. It has passed if we must listen first."""
        if now < self._listen_until or (self._awaited_beat and self.present):
            return -math.inf
        # Such a stranger may well own partitions that we take for ours.
        if any(
            name not in self._shared.view.members and now < heard_at + SUSPECT_SECONDS
            for name, heard_at in self._former_peers.items()
        ):
            return -math.inf
        return self._judged_at + STALL_SECONDS

    def reports(self) -> dict[str, Report]:
        """The report of each present peer. It is blank until the peer's present run has spoken."""
        reports = dict.fromkeys(self.present, Report())
        if self.unmet:  # They may be refusing to listen to us.
            return reports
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
        self.lineage.raise_if_refused()
        if now > self._judged_at + STALL_SECONDS:
            self._listen_until = max(self._listen_until, now + LISTEN_SECONDS)
            if self.present and now > self._judged_at + AWAY_SECONDS:
                self._was_away = True
            awaits = self.present or self._was_away
            self._awaited_beat = self.detector.beats[self._me].number + 1 if awaits else 0
            self._beat_at = None
        self._judged_at = now
        expected = self._shared.view.expected
        self.detector.judge(expected, now)
        absent = self.detector.absent
        for name in sorted(absent ^ self.absent):
            if name in expected:
                log.info("Agent %s is %s.", name, "absent" if name in absent else "back")
        self.absent = absent
        self.present = tuple(name for name in expected if name not in absent and name != self._me)
        self._new_runs = {
            name: self._new_runs.get(name, now)
            for name in self.present
            if self.lineage.has_yet_to_admit(name, self.detector.beats.get(name))
        }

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
        self.lineage.save()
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
        """The suspected and the new, the next peer in turn, and an absent one that may be back."""
        if not self._rotation:
            self._rotation = self._random.sample(self.present, len(self.present))
        suspected = self.detector.suspected
        targets = [name for name in self.present if name in suspected or name in self._new_runs]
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
            self.lineage.runs,
        )

    def _receive(self, sender: str, gossip: Gossip) -> None:
        shared = self._shared
        if sender == self._me:
            return
        if sender not in shared.view.members:
            self._strangers.setdefault(sender, trio.current_time())
            ours = gossip.revisions.get(self._me)
            if ours and ours.incarnation != self.lineage.incarnation:
                self._former_peers[sender] = trio.current_time()
        if not self.lineage.admits(sender, gossip, self.detector, trio.current_time()):
            self._doubting_until = trio.current_time() + SUSPECT_SECONDS
            return
        if gossip.roster and gossip.digest != shared.roster.digest:
            shared.merge(gossip.roster)
        if gossip.leg == ANSWER:
            self._note_answer(sender, gossip)
        self.detector.hear(gossip.beats, sender)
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

    def _note_answer(self, sender: str, answer: Gossip) -> None:
        self.detector.time_answer(sender, answer.beats)
        # An answer has all the roster that we lack, so one to a fresh heartbeat ends our listening.
        awaited = Beat(self.lineage.incarnation, self._awaited_beat)
        if self._awaited_beat and answer.beats.get(self._me, (0, 0)) >= awaited:
            self._awaited_beat = 0
            self._was_away = False
            self._wake_tick.set()

    def _answer(self, name: str, address: str, digest: int, theirs: dict[str, Revision]) -> None:
        roster = self._shared.published if digest != self._shared.published_digest else ()
        newer = [each for each, known in self.known.items() if known[0] > theirs.get(each, (0, 0))]
        self._router.send_at(address, self._message(ANSWER, roster, newer), name)

    def _refused(self, sender: str, refusal: Refusal) -> None:
        if not self._warned_of_refusal:
            log.warning("An agent that we were told to join refuses us: %r.", refusal.reason[:200])
            self._warned_of_refusal = True
