"""Which partitions this agent may fetch in, as the ring changes.

We stop fetching a partition the moment that it is not ours. We *hold* a new one only when every
peer that is present has the same ring, has let its requests there end, and has nothing left to hand
us. So between agents that hear each other, no URL is fetched twice and no host has two clients.
What an absent agent may have yet to hand us waits for its return, or for its takeover.
"""

from collections.abc import Callable, Collection, Mapping

from swarm.agent.cluster.delivery import Delivery
from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.model.placement import Placement
from swarm.agent.model.records import partition_in
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.shared import SharedState
from swarm.exchange.messages import Report
from swarm.exchange.modes import Mode
from swarm.ring.membership import COUNTED, REPLICAS, SETTLED, STARTED, TAKEN_OVER
from swarm.ring.partitions import Ring


class Ownership:
    def __init__(
        self,
        shared: SharedState,
        commits: GroupCommit,
        placement: Placement,
        delivery: Delivery,
        seed_set: SeedSet,
        leases: Collection[bytes],
    ) -> None:
        self.held: dict[int, float] = {}  # Since when.
        self.first_held_at: float | None = None
        self.handing = 0  # The ring under which all that we hold for peers is on its way to them.
        self.on_ring: Callable[[], None] = lambda: None
        self.on_hold: Callable[[], None] = lambda: None
        self._shared, self._commits, self._placement = shared, commits, placement
        self._delivery, self._seed_set, self._leases = delivery, seed_set, leases
        self._installed: tuple[int, bool] | None = None
        self._adoptions = 0
        self._settled = False
        self._missing: frozenset[str] | None = None  # When we last took up partitions.
        self._draining: list[bytes] | None = None
        self._follow_shared_state()
        shared.on_change.append(self._follow_shared_state)

    @property
    def settled(self) -> bool:
        """Whether we hold all that we own, under a ring that our peers have too."""
        return self._settled

    def step(self, reports: Mapping[str, Report], loading: bool, now: float) -> None:
        shared, view = self._shared, self._shared.view
        if not view.started and len(shared.roster[REPLICAS]) >= shared.settings.expect:
            shared.set(STARTED, "", True)
            return
        if self._draining is not None and not loading:
            self._draining = [key for key in self._draining if key in self._leases]
            if not self._draining:
                self._draining, installed = None, self._installed
                self._commits.after(lambda: self._hand_over(installed))
                self._commits.hurry()
        if self.handing != view.version or any(r.ring != view.version for r in reports.values()):
            return
        if shared.me in view.accountable and len(reports) + 1 == len(view.expected):
            shared.set(COUNTED, shared.me, True)
        missing = frozenset(view.accountable.keys() - reports.keys() - {shared.me})
        if not (self._settled or missing == self._missing) and all(
            shared.me not in report.owes and self._seed_set.covers(report.seeds)
            for report in reports.values()
        ):
            self._hold(missing, now)
        owing = self._delivery.owed or any(report.owes for report in reports.values())
        if (
            view.started
            and shared.me == min(view.accountable, default="")
            and not (missing or owing)
        ):
            shared.set(SETTLED, "", view.weights)

    def _hold(self, missing: frozenset[str], now: float) -> None:
        owned = self._placement.owned
        free = owned - self._shared.view.held_by(missing) if missing else owned
        self.held = dict.fromkeys(free, now) | self.held
        if self.first_held_at is None and self.held:
            self.first_held_at = now
        self._missing, self._settled = missing, len(self.held) == len(owned)
        self.on_hold()

    def _follow_shared_state(self) -> None:
        shared, view = self._shared, self._shared.view
        sends = Mode(shared.settings.mode).sends
        if (view.version, sends) == self._installed:
            return
        self._installed = view.version, sends
        self._placement.install(Ring(view.weights if view.started else {}), shares_pins=sends)
        owned = self._placement.owned
        adoptions = sum(name.startswith(shared.me) for name in shared.roster[TAKEN_OVER])
        # If we were taken over, others have fetched in our partitions, though we never saw them go.
        kept = self.held if adoptions == self._adoptions else {}
        self.held = {partition: since for partition, since in kept.items() if partition in owned}
        self._adoptions, self.handing, self._settled, self._missing = adoptions, 0, False, None
        self._draining = [key for key in self._leases if partition_in(key) not in self.held]
        self._delivery.reset()
        self.on_ring()

    def _hand_over(self, installed: tuple[int, bool] | None) -> None:
        if installed is not None and installed == self._installed:
            self._delivery.owe()
            self.handing = installed[0]
