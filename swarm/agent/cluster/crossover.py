"""Cross-over in the adaptive mode: fetching a peer's URLs here while it is slow to send them there.

Twice a second we compare the time that a URL takes to reach each peer with the time of a fetch. We
ask a slow peer for a lease, and under it fetch its URLs as a *guest*. An owner grants a lease only
while it is *starved*, with no work of its own, so cross-over adds work only where there was none.
"""

import logging
import math

import trio

from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.router import Router
from swarm.agent.model import keys
from swarm.agent.state.shared import SharedState
from swarm.agent.world import Crossed, World
from swarm.codec import ProtocolError
from swarm.exchange.leases import RENEW_SECONDS, Grants, Leases
from swarm.exchange.messages import Lease, LeaseWanted
from swarm.exchange.modes import Mode, RetrievalCost, Switch
from swarm.signals import Signal

log = logging.getLogger(__name__)

# An owner still counts as starved if it had no work at some moment this recently.
STARVED_SECONDS = 1.0
# An owner may have no work because it has done it all, with links from its other peers. So a guest
# shows it some of the links that it holds, and gets a lease only if this share of them is news.
SAMPLED_LINKS = 8
NEWS_SHARE = 0.5


class CrossOver:
    """Both sides of cross-over: the leases that we ask for, and those that we grant."""

    def __init__(
        self,
        world: World,
        shared: SharedState,
        router: Router,
        gossiper: Gossiper,
        delivery: Delivery,
        wake_tick: Signal,
    ) -> None:
        self.retrieval = RetrievalCost()
        self.grants = Grants()
        self.leases = Leases()
        self.costs: dict[str, Crossed] = {}  # By peer, as last compared.
        self._wake_tick = wake_tick
        self._world = world
        self._shared = shared
        self._router = router
        self._gossiper = gossiper
        self._delivery = delivery
        self._switches: dict[str, Switch] = {}
        self._compare_at = 0.0
        self._starved_at = -math.inf
        router.on(LeaseWanted, self._grant)
        router.on(Lease, self._take)

    def step(self, starved: bool, now: float) -> None:
        """Compares each peer's cost, when that is due. `starved` says that we lack work."""
        if starved:
            self._starved_at = now
        if now < self._compare_at:
            return
        self._compare_at = now + RENEW_SECONDS
        retrieval = self.retrieval.seconds()
        outboxes = self._delivery.outboxes
        suspected = self._gossiper.detector.suspected
        for peer in dict.fromkeys([*self._switches, *outboxes]):
            if peer not in self._shared.view.expected:
                self._switches.pop(peer, None)
                self.costs.pop(peer, None)
                self.leases.give_up(peer)
                continue
            if peer in suspected:
                continue  # Silence may be a crash, and says nothing of the network's speed.
            switch = self._switches.setdefault(peer, Switch())
            outbox = outboxes.get(peer)
            cost = outbox.cost(now) if outbox else 0.0
            rule = self._world.switch_rule if self._adaptive else _never_cross
            switched = switch.weigh(cost, retrieval, now, rule)
            mode = Mode.CROSSOVER if switch.crossing else Mode.EXCHANGE
            self.costs[peer] = Crossed(peer, mode.value, cost, retrieval)
            if switched:
                log.info(
                    "Switched to %s for agent %s: a link takes %.2f s, a fetch %.3f s.",
                    mode,
                    peer,
                    cost,
                    retrieval,
                )
                self._world.switched.emit(self.costs[peer])
            if switch.crossing:
                sample = outbox.sample(SAMPLED_LINKS) if outbox else ()
                self._router.send(peer, LeaseWanted(now, sample))
            else:
                self.leases.give_up(peer)

    @property
    def _adaptive(self) -> bool:
        settings = self._shared.settings
        # Only a domain's owner knows how much of its limit is used.
        limited = (settings.max_pages_per_domain, settings.max_bytes_per_domain) != (None, None)
        return settings.mode == Mode.ADAPTIVE and not limited

    def _grant(self, sender: str, wanted: LeaseWanted) -> None:
        now = trio.current_time()
        sample = wanted.sample
        if len(sample) > SAMPLED_LINKS or not all(map(keys.is_url_key, sample)):
            raise ProtocolError("an invalid sample of links")
        if self._delivery.count_unknown(sample) < max(1, NEWS_SHARE * len(sample)):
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
                self._wake_tick.set()


def _never_cross(crossing: bool, exchange_seconds: float, retrieval_seconds: float) -> bool:
    return False
