"""Decides when the swarm is done with this agent: after the crawl's end, a stop or a leave.

In each case the agent stays until its peers know what it knows. If it went sooner, they would count
it as absent and wait for it in vain.
"""

import math
from collections.abc import Mapping

import trio

from swarm.agent.cluster.gossip import Gossiper
from swarm.agent.cluster.idle import Snapshot, why_not_at_rest
from swarm.agent.cluster.replication import Replication
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.phase import Lifecycle, Trigger
from swarm.agent.state.shared import STOPPED, SharedState
from swarm.errors import SwarmError
from swarm.exchange.endpoints import split_address
from swarm.exchange.messages import Report
from swarm.web.net.guard import is_loopback

# A swarm that is started again after its end stays this long, for an agent that missed the end.
LINGER_SECONDS = 1.5
# Once its peers have a stop too, an agent stays this long, for the command to learn who has it.
FAREWELL_SECONDS = 1.0


class Forgotten(SwarmError):
    """The swarm has given this agent up, so it can never take part again."""


class Departure:
    """The part of the tick that takes an agent out of the swarm and stops it."""

    def __init__(
        self,
        *,
        lifecycle: Lifecycle,
        shared: SharedState,
        gossiper: Gossiper,
        seed_set: SeedSet,
        replication: Replication,
        already_ended: bool,
    ) -> None:
        self._lifecycle = lifecycle
        self._shared = shared
        self._gossiper = gossiper
        self._seed_set = seed_set
        self._replication = replication
        self._stop_at = math.inf
        self._linger_until = trio.current_time()
        if already_ended:
            self._linger_until += LINGER_SECONDS

    def raise_if_forgotten(self) -> None:
        me = self._shared.me
        if me in self._shared.view.forgotten:
            raise Forgotten(f"the swarm has forgotten agent {me}: to join again, use a new folder")

    def leave_if_ready(self, snapshot: Snapshot, reports: Mapping[str, Report]) -> None:
        """Completes a `swarm leave`, once we hold nothing that the swarm could need."""
        me, view = self._shared.me, self._shared.view
        if me not in view.leaving or me not in view.accountable or me in view.weights:
            return
        if why_not_at_rest(snapshot) or snapshot.unsure or snapshot.fetching or snapshot.pages_held:
            return
        is_a_replica = any(me in replicas for replicas in view.accountable.values())
        seeds_shared = all(report.seeds == self._seed_set.have for report in reports.values())
        # With no peer present, nobody would learn that we had left, and all would wait for us.
        if reports and seeds_shared and not is_a_replica:
            self._replication.leave()

    def stop_if_done(self, reports: Mapping[str, Report], now: float) -> None:
        shared = self._shared
        if not shared.saved:
            return
        if shared.roster[STOPPED].get(""):
            if all(report.orders == shared.orders for report in reports.values()):
                self._stop_at = min(self._stop_at, now + FAREWELL_SECONDS)
            done = now >= self._stop_at
        else:
            self._stop_at = math.inf
            done = self._peers_know_we_are_done(reports, now)
        if done:
            self._lifecycle.advance(Trigger.STOP)

    def _peers_know_we_are_done(self, reports: Mapping[str, Report], now: float) -> bool:
        shared, view = self._shared, self._shared.view
        if shared.me in view.left:
            return all(report.ring == view.version for report in reports.values())
        if shared.settings.stay or self._gossiper.is_meeting_stranger(now):
            return False
        if now < self._linger_until and self._may_have_peers():
            return False
        return self._gossiper.mine.ended and all(report.ended for report in reports.values())

    def _may_have_peers(self) -> bool:
        """A folder from a backup knows nothing of the agents that have joined it since."""
        members = self._shared.view.members
        host, _ = split_address(members[self._shared.me].address)
        return len(members) > 1 or not is_loopback(host)
