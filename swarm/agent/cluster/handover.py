"""Hand-over: which partitions this agent may fetch in while the ring changes.

The ring says which partitions we *own*. We fetch only in those that we also *hold*. We stop holding
a partition the moment that it is not ours. We hold a new one only when every peer that is present
has the same ring, has let its requests there end, and has nothing left to hand us. So among agents
that hear each other, no URL is fetched twice and no host has two clients.

A partition whose records an absent agent may still have waits for its return, or for its takeover.
"""

from collections.abc import Collection, Mapping

from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model.keys import partition_in
from swarm.agent.model.placement import Placement
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.membership import COUNTED, REPLICAS, SETTLED, STARTED, TAKEN_OVER
from swarm.ring.partitions import Ring
from swarm.signals import Event


class Ownership:
    """The partitions that this agent holds, and its steps through each hand-over.

    When the ring changes it drops the partitions that it has lost, waits for its requests in them
    to end (*draining*), sends their records to the new owners, and holds its new partitions once
    its peers have done the same. `fetching` is a live view of the keys of the URLs being fetched.
    """

    def __init__(
        self,
        shared: SharedState,
        commits: GroupCommit,
        placement: Placement,
        delivery: Delivery,
        seed_set: SeedSet,
        fetching: Collection[bytes],
    ) -> None:
        self.held: dict[int, float] = {}  # For each partition, since when we have held it.
        self.first_held_at: float | None = None
        # The version of the ring under which we have drained and begun to send, or 0 until then.
        self.drained_under = 0
        self.ring_changed = Event[()]()
        self.partitions_held = Event[()]()
        self._shared = shared
        self._commits = commits
        self._placement = placement
        self._delivery = delivery
        self._seed_set = seed_set
        self._fetching = fetching
        # The version of the ring in use, and whether the mode sends records to their owners.
        self._installed: tuple[int, bool] | None = None
        self._takeovers = 0  # How often peers have taken over from us.
        self._has_begun = False
        self._settled = False
        # Who was absent when we last took up partitions.
        self._missing: frozenset[str] | None = None
        # Requests in lost partitions. None once they have ended.
        self._draining: list[bytes] | None = None
        self._follow_shared_state()
        shared.changed.subscribe(self._follow_shared_state)

    @property
    def settled(self) -> bool:
        """Whether we hold all that we own, under a ring that our peers have too."""
        return self._settled

    def begin(self) -> None:
        """Call this once the run's first seeds are on disk. Until then no hand-over starts."""
        self._has_begun = True

    def step(self, reports: Mapping[str, Report], now: float) -> None:
        """Moves the hand-over on."""
        shared = self._shared
        view = self._shared.view
        if not view.started and len(shared.roster[REPLICAS]) >= shared.settings.expect:
            shared.set(STARTED, "", True)
            return
        if self._has_begun:
            self._drain()
        if self.drained_under != view.version or any(
            r.ring != view.version for r in reports.values()
        ):
            return

        # From here on, every present agent has drained under the same ring.
        if shared.me in view.accountable and len(reports) + 1 == len(view.expected):
            shared.set(COUNTED, shared.me, True)
        missing = frozenset(view.accountable.keys() - reports.keys() - {shared.me})
        if not self._settled and missing != self._missing and self._has_received_all(reports):
            self._hold(missing, now)
        owing = self._delivery.owed or any(report.owes for report in reports.values())
        first_by_name = shared.me == min(view.accountable, default="")
        if view.started and first_by_name and not (missing or owing):
            shared.set(SETTLED, "", view.weights)

    def let_go(self) -> None:
        """Stops holding our partitions, which a peer may have taken over. `step` regains them."""
        if self.held:
            self.held = {}
            self._installed = None
            self._follow_shared_state()

    def _drain(self) -> None:
        """Starts the hand-over once our requests in lost partitions have ended and are on disk."""
        if self._draining is None:
            return
        self._draining = [key for key in self._draining if key in self._fetching]
        if not self._draining:
            self._draining = None
            installed = self._installed
            self._commits.after(lambda: self._hand_over(installed))
            self._commits.hurry()

    def _has_received_all(self, reports: Mapping[str, Report]) -> bool:
        """Whether no present peer has records or seeds that it has yet to give us."""
        return all(
            self._shared.me not in report.owes and self._seed_set.covers(report.seeds)
            for report in reports.values()
        )

    def _hold(self, missing: frozenset[str], now: float) -> None:
        """Holds what we own, except what the `missing` agents may have records of."""
        owned = self._placement.owned
        uncontested = owned - self._shared.view.held_by(missing) if missing else owned
        self.held = dict.fromkeys(uncontested, now) | self.held
        assert self.held.keys() <= owned, "a partition is dropped as soon as it is lost"
        if self.first_held_at is None and self.held:
            self.first_held_at = now
        self._missing = missing
        self._settled = len(self.held) == len(owned)
        self.partitions_held.emit()

    def _follow_shared_state(self) -> None:
        shared = self._shared
        view = self._shared.view
        sends = Mode(shared.settings.mode).sends
        if (view.version, sends) == self._installed:
            return
        self._installed = view.version, sends
        self._placement.install(Ring(view.weights if view.started else {}), shares_pins=sends)
        owned = self._placement.owned
        takeovers = sum(name.startswith(shared.me) for name in shared.roster[TAKEN_OVER])
        # If we were taken over, others have fetched in our partitions, though we never saw them go.
        kept = self.held if takeovers == self._takeovers else {}
        self.held = {partition: since for partition, since in kept.items() if partition in owned}
        self._takeovers = takeovers
        self.drained_under = 0
        self._settled = False
        self._missing = None
        self._draining = [key for key in self._fetching if partition_in(key) not in self.held]
        self._delivery.reset()
        self.ring_changed.emit()

    def _hand_over(self, installed: tuple[int, bool] | None) -> None:
        """Sends our peers their records, unless the ring has changed again meanwhile."""
        if installed is not None and installed == self._installed:
            self._delivery.owe()
            self.drained_under = installed[0]
