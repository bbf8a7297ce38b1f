"""Permission to fetch in another agent's partitions, and the share of each host's rate.

While any lease may be running, the owner uses half of each host's rate, and the shares of the
guests add up to the other half at most. A guest times its lease from when it asked, and the owner
from when it granted, so the owner's always ends later.

A host's gap may be far longer than a lease. So a guest waits out its gap *before* its first request
too, under an unbroken lease: short leases, passed from guest to guest, then buy nothing.
"""

import math
from typing import NamedTuple

LEASE_SECONDS = 3.0
RENEW_SECONDS = 0.5


class Grants:
    """The owner's side."""

    def __init__(self) -> None:
        self._asked: dict[str, float] = {}
        self._running: list[tuple[float, str, int]] = []  # Until when, to whom, among how many.

    def any_running(self, now: float) -> bool:
        return bool(self._running) and self._running[-1][0] > now

    def answer(self, guest: str, starved: bool, now: float) -> int | None:
        """Among how many the guest shares. None while we have work, or its share is not free."""
        self._asked[guest] = now  # Even if refused, so that the first grant leaves room for all.
        self._asked = {name: at for name, at in self._asked.items() if now - at < LEASE_SECONDS}
        if not starved:
            return None
        self._running = [lease for lease in self._running if lease[0] > now]
        guests = len(self._asked)
        shares: dict[str, float] = {}
        for _, name, among in self._running:
            shares[name] = max(shares.get(name, 0.0), 1 / among)
        shares[guest] = max(shares.get(guest, 0.0), 1 / guests)
        if sum(shares.values()) > 1 + 1e-9:
            # A smaller share is always free to one that holds a lease, or all would wait for all.
            held = [among for _, name, among in self._running if name == guest]
            if not held or min(held) > guests:
                return None
        self._running.append((now + LEASE_SECONDS, guest, guests))
        return guests


class _Held(NamedTuple):
    until: float
    guests: int
    since: float  # With no lapse.


class Leases:
    """The guest's side."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    def take(self, owner: str, asked_at: float, guests: int, now: float) -> None:
        lease = _Held(asked_at + LEASE_SECONDS, guests, now)
        if old := self._running(owner, now):
            lease = max(old, lease)._replace(since=old.since)
        self._held[owner] = lease

    def give_up(self, owner: str) -> None:
        self._held.pop(owner, None)

    def share(self, owner: str, now: float) -> float:
        """Our part of the rate of that owner's hosts: 0 without a lease."""
        lease = self._running(owner, now)
        return 0.5 / lease.guests if lease else 0.0

    def since(self, owner: str, now: float) -> float:
        """When our unbroken lease began: infinity without one."""
        lease = self._running(owner, now)
        return lease.since if lease else math.inf

    def owners(self, now: float) -> frozenset[str]:
        return frozenset(owner for owner in self._held if self._running(owner, now))

    def _running(self, owner: str, now: float) -> _Held | None:
        lease = self._held.get(owner)
        return lease if lease and now < lease.until else None
