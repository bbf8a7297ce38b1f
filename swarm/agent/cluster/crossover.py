"""The adaptive mode: weighs each peer, asks the dear ones for leases, and grants our own."""

import logging
import math
from collections.abc import Callable

import trio

from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.model.records import URL_KEY
from swarm.agent.state.shared import SharedState
from swarm.agent.world import Crossed, World
from swarm.codec import ProtocolError
from swarm.exchange.leases import RENEW_SECONDS, Grants, Leases
from swarm.exchange.messages import Lease, LeaseWanted
from swarm.exchange.modes import Mode, RetrievalCost, Switch

log = logging.getLogger(__name__)

# An owner that lives from hand to mouth, with no work at some moment this lately, is still starved.
STARVED_SECONDS = 1.0
# An owner may have no work because it has done it all, with links from its other peers. So a guest
# shows it some of the links that it holds, and gets a lease only if this share of them is news.
SAMPLED_LINKS = 8
NEWS_SHARE = 0.5


class CrossOver:
    def __init__(
        self,
        world: World,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        delivery: Delivery,
    ) -> None:
        self.retrieval = RetrievalCost()
        self.grants, self.leases = Grants(), Leases()
        self.costs: dict[str, Crossed] = {}  # By peer, as last weighed.
        self.on_lease: Callable[[], None] = lambda: None
        self._world, self._shared, self._router = world, shared, router
        self._gossiper, self._delivery = gossiper, delivery
        self._switches: dict[str, Switch] = {}
        self._weigh_at = 0.0
        self._starved_at = -math.inf
        router.on(LeaseWanted, self._grant)
        router.on(Lease, self._take)

    def step(self, starved: bool, now: float) -> None:
        """`starved`: we could fetch, and have nothing of our own to fetch."""
        if starved:
            self._starved_at = now
        if now < self._weigh_at:
            return
        self._weigh_at = now + RENEW_SECONDS
        retrieval = self.retrieval.seconds()
        outboxes, suspected = self._delivery.outboxes, self._gossiper.detector.suspected
        for peer in dict.fromkeys([*self._switches, *outboxes]):
            if peer not in self._shared.view.expected:
                self._switches.pop(peer, None)
                self.costs.pop(peer, None)
                self.leases.give_up(peer)
                continue
            if peer in suspected:
                continue  # Silence is no measure of a link.
            switch = self._switches.setdefault(peer, Switch())
            outbox = outboxes.get(peer)
            cost = outbox.cost(now) if outbox else 0.0
            switched = switch.weigh(cost if self._adaptive else 0.0, retrieval, now)
            mode = Mode.CROSSOVER if switch.crossing else Mode.EXCHANGE
            self.costs[peer] = Crossed(peer, mode.value, cost, retrieval)
            if switched:
                log.info(
                    "Switched to %s for agent %s: a link takes %.2f s, a fetch %.3f s.",
                    *(mode, peer, cost, retrieval),
                )
                self._world.on_switch(self.costs[peer])
            if switch.crossing:
                self._router.send(
                    peer, LeaseWanted(now, outbox.sample(SAMPLED_LINKS) if outbox else ())
                )
            else:
                self.leases.give_up(peer)

    @property
    def _adaptive(self) -> bool:
        settings = self._shared.settings
        # Only a domain's owner knows how much of its limit is used.
        limited = (settings.max_pages_per_domain, settings.max_bytes_per_domain) != (None, None)
        return settings.mode == Mode.ADAPTIVE and not limited

    def _grant(self, sender: str, wanted: LeaseWanted) -> None:
        now, sample = trio.current_time(), wanted.sample
        if len(sample) > SAMPLED_LINKS or any(len(key) != URL_KEY for key in sample):
            raise ProtocolError("an invalid sample of links")
        if self._delivery.news_in(sample) < max(1, NEWS_SHARE * len(sample)):
            return
        if guests := self.grants.answer(sender, now - self._starved_at < STARVED_SECONDS, now):
            self._router.send(sender, Lease(wanted.asked_at, guests))

    def _take(self, sender: str, lease: Lease) -> None:
        now = trio.current_time()
        if lease.guests < 1 or not lease.asked_at <= now:
            raise ProtocolError("an invalid lease")
        if (switch := self._switches.get(sender)) and switch.crossing:
            lapsed = not self.leases.share(sender, now)
            self.leases.take(sender, lease.asked_at, lease.guests, now)
            if lapsed:
                self.on_lease()
