"""Cross-over leases: permission for a *guest* to fetch in the partitions of another agent.

The swarm must stay as polite as one client. So while any lease may be running, the owner uses half
of each host's rate, and the shares of the guests add up to the other half at most. A guest times
its lease from when it asked, and the owner from when it granted, so the owner's always ends later.

A host's delay may be far longer than a lease. So a guest waits out that delay *before* its first
request too, under an unbroken lease. Otherwise a run of short leases to different guests would let
each of them make one request at once.
"""

import math
from typing import NamedTuple

LEASE_SECONDS = 3.0
RENEW_SECONDS = 0.5


class _Granted(NamedTuple):
    """A lease as its owner remembers it."""

    until: float
    guest: str
    guests: int  # The guests' half of the rate is shared among this many.


class Grants:
    """The leases that an owner has granted, and the rule for granting another."""

    def __init__(self) -> None:
        self._asked: dict[str, float] = {}  # When each guest last asked.
        self._running: list[_Granted] = []  # Oldest first.

    def any_running(self, now: float) -> bool:
        return bool(self._running) and self._running[-1].until > now

    def answer(self, guest: str, starved: bool, now: float) -> int | None:
        """Grants a lease, and gives the number of guests among which the rate is shared.

        Gives None if we are not `starved` of work, or if the guest's share is not free yet.
        """
        self._asked[guest] = now  # Even if refused, so that the first grant leaves room for all.
        self._asked = {name: at for name, at in self._asked.items() if now - at < LEASE_SECONDS}
        if not starved:
            return None
        self._running = [lease for lease in self._running if lease.until > now]
        guests = len(self._asked)
        shares: dict[str, float] = {}
        for lease in self._running:
            shares[lease.guest] = max(shares.get(lease.guest, 0.0), 1 / lease.guests)
        shares[guest] = max(shares.get(guest, 0.0), 1 / guests)
        if sum(shares.values()) > 1 + 1e-9:
            # A guest that holds a lease may always renew it for a smaller share. Otherwise every
            # guest would wait for the others' leases to end.
            held = [lease.guests for lease in self._running if lease.guest == guest]
            if not held or min(held) > guests:
                return None
        self._running.append(_Granted(now + LEASE_SECONDS, guest, guests))
        return guests


class _Held(NamedTuple):
    """A lease as its guest remembers it."""

    until: float
    guests: int
    since: float  # When the unbroken run of leases began.


class Leases:
    """The leases that a guest holds, by owner."""

    def __init__(self) -> None:
        self._held: dict[str, _Held] = {}

    def take(self, owner: str, asked_at: float, guests: int, now: float) -> None:
        assert guests >= 1, "the caller checks what the owner sent"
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
