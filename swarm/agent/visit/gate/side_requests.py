"""Side requests: what a host's URLs need from another host, such as a robots.txt that has moved.

A lease is good for one host only. So the URL goes to the agent that owns its host, which puts it at
the head of that host's queue, and the request then keeps that host's delay like any other. The
answer is kept for a while, so a file that many sites lead to is fetched once.

A side request is not stored, and is no URL of the crawl. The host that needs it keeps its own URL
queued and asks again until there is an answer, so nothing is lost with a message or an agent.
"""

import math
from typing import NamedTuple

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.frontier.host import Host
from swarm.agent.frontier.queue import MAX_HOSTS, Frontier
from swarm.agent.model.keys import domain_id_in, partition_in
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import Reason
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.codec import ProtocolError
from swarm.exchange.messages import SideAnswer, SideRequest
from swarm.lru import LruCache
from swarm.signals import Signal
from swarm.web.http.request import Request
from swarm.web.urls import normalise

# Long enough for the sites of one seed list to share a file, and short beside robots.txt's day.
ANSWER_SECONDS = 3600
MAX_ANSWER_BYTES = 16 * 2**20
# A host asks again after a quarter of the time that it has waited, within these bounds.
MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 10.0
# A message is repeated no sooner than this, however many hosts wait for its answer.
RESEND_SECONDS = 2.0
# With no answer for this long, the other host counts as away, so that the crawl can end.
MAX_WAIT_SECONDS = 600

# It is the best rank, and takes nothing from the crawl budget.
_FIRST = 1
_OVERHEAD_BYTES = 500


class _Kept(NamedTuple):
    """An answer, with when it came."""

    answer: SideAnswer
    at: float
    recrawl: int


class SideRequests:
    """The side requests that this agent waits for or has been asked to make, and their answers."""

    def __init__(
        self,
        *,
        shared: SharedState,
        placement: Placement,
        crawldb: CrawlDb,
        frontier: Frontier,
        router: Router,
        gossiper: Gossiper,
        wake_dispatcher: Signal,
    ) -> None:
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._frontier = frontier
        self._router = router
        self._gossiper = gossiper
        self._wake_dispatcher = wake_dispatcher
        self._answers = LruCache[str, _Kept](max_weight=MAX_ANSWER_BYTES, weigh=_size)
        self._asked_at = LruCache[tuple[bytes, str], float](MAX_HOSTS)  # By host id and URL.
        self._sent_at = LruCache[str, float](MAX_HOSTS)
        self._waiting_peers = LruCache[str, tuple[str, ...]](MAX_HOSTS)
        router.on(SideRequest, self._on_request)
        router.on(SideAnswer, self._on_answer)

    def poll(self, host: Host, url: str) -> SideAnswer | None:
        """The answer for `url`. If there is none yet, asks for it and makes `host` wait a while."""
        now = trio.current_time()
        asked_at = self._asked_at.pop((host.host_id, url))
        # A failure answers only those who were waiting for it. The next to ask gets a new try.
        if answer := self.known(url, failed_since=math.inf if asked_at is None else asked_at):
            return answer
        waited = 0.0 if asked_at is None else now - asked_at
        if waited > MAX_WAIT_SECONDS or not self._ask(url):
            return away(url)
        self._asked_at[host.host_id, url] = now - waited
        host.wait_until(now + min(max(waited / 4, MIN_POLL_SECONDS), MAX_POLL_SECONDS))
        return None

    def known(self, url: str, failed_since: float = math.inf) -> SideAnswer | None:
        """A recent answer. It is a failure only if that came at `failed_since` or later."""
        kept = self._answers.get(url)
        if kept is None or kept.recrawl != self._crawldb.recrawl:
            return None
        oldest = failed_since if kept.answer.reason else trio.current_time() - ANSWER_SECONDS
        return kept.answer if kept.at >= oldest else None

    def settle(self, answer: SideAnswer) -> None:
        """Keeps an answer, and passes it to the peers that have asked for it."""
        self._answers[answer.url] = _Kept(answer, trio.current_time(), self._crawldb.recrawl)
        self._sent_at.pop(answer.url)
        for peer in self._waiting_peers.pop(answer.url) or ():
            self._router.send(peer, answer)

    def queue_here(self, url: str, rank: int = _FIRST) -> None:
        """Has the frontier give one lease on the URL's host, with `url` as its `side_url`."""
        self._frontier.add_side_entry(self._key(url), rank, url)
        self._wake_dispatcher.set()

    def _ask(self, url: str) -> bool:
        """Queues the request at its host's owner. False if that agent is absent."""
        ring = self._placement.ring
        if not ring.agents:
            return False
        partition = partition_in(self._key(url))
        owner = ring.owners[partition]
        now = trio.current_time()
        if owner == self._shared.me:
            self.queue_here(url)
        elif owner in self._gossiper.absent:
            return False
        elif (sent_at := self._sent_at.peek(url)) is None or sent_at + RESEND_SECONDS <= now:
            self._sent_at[url] = now
            self._router.send(owner, SideRequest(url, partition))
        return True

    def _on_request(self, sender: str, request: SideRequest) -> None:
        url = request.url
        if normalise(url) != url:
            raise ProtocolError("an invalid URL")
        if answer := self.known(url):
            self._router.send(sender, answer)
            return
        if self._placement.by == "ip" and request.partition in self._placement.owned:
            # After a restart we may not know that we are its home, and would ask its lobby back.
            key = self._key(url)
            if request.partition != partition_in(self._placement.lobby(key, url)):
                self._placement.learn_pin(domain_id_in(key), request.partition)
        peers = self._waiting_peers.peek(url) or ()
        self._waiting_peers[url] = peers if sender in peers else (*peers, sender)
        self._ask(url)  # Under `--key ip`, only we may know where its domain is pinned.

    def _on_answer(self, sender: str, answer: SideAnswer) -> None:
        if answer.target and normalise(answer.target) != answer.target:
            raise ProtocolError("an invalid URL")
        if answer.url in self._sent_at:
            self.settle(answer)

    def _key(self, url: str) -> bytes:
        """A key in the URL's host that no record has."""
        return self._crawldb.home(self._placement.key(url, Request(url, method="(side)").packed()))


def away(url: str) -> SideAnswer:
    """The answer when the URL's host, or the agent that owns it, cannot be asked for now."""
    return SideAnswer(url, reason=Reason.CONNECT, detail=f"{url} is out of reach", is_away=True)


def _size(kept: _Kept) -> int:
    answer = kept.answer
    return _OVERHEAD_BYTES + len(answer.url) + len(answer.target) + len(answer.body)
