"""Permission to fetch in another agent's partitions, and the share of each host's rate.

While any lease may be running, the owner uses half of each host's rate, and the shares of the
guests add up to the other half at most. A guest times its lease from when it asked, and the owner
from when it granted, so the owner's always ends later.
"""

LEASE_SECONDS = 3.0
RENEW_SECONDS = 0.5


class Grants:
    """The owner's side."""

    def __init__(self) -> None:
        self._asked: dict[str, float] = {}
        self._running: list[tuple[float, str, int]] = []  # Until when, to whom, among how many.

    def any_running(self, now: float) -> bool:
        return bool(self._running) and self._running[-1][0] > now

    def grant(self, guest: str, now: float) -> int | None:
        """Among how many the guest shares, or None until its share is free."""
        self._asked[guest] = now
        self._asked = {name: at for name, at in self._asked.items() if now - at < LEASE_SECONDS}
        self._running = [lease for lease in self._running if lease[0] > now]
        guests = len(self._asked)
        shares: dict[str, float] = {}
        for _, name, among in self._running:
            shares[name] = max(shares.get(name, 0.0), 1 / among)
        shares[guest] = max(shares.get(guest, 0.0), 1 / guests)
        if sum(shares.values()) > 1 + 1e-9:
            return None
        self._running.append((now + LEASE_SECONDS, guest, guests))
        return guests


class Leases:
    """The guest's side."""

    def __init__(self) -> None:
        self._leases: dict[str, tuple[float, int]] = {}

    def take(self, owner: str, asked_at: float, guests: int) -> None:
        self._leases[owner] = max(self._leases.get(owner, (0.0, 0)), (asked_at, guests))

    def give_up(self, owner: str) -> None:
        self._leases.pop(owner, None)

    def share(self, owner: str, now: float) -> float:
        """Our part of the rate of that owner's hosts: 0 without a lease."""
        lease = self._leases.get(owner)
        return 0.5 / lease[1] if lease and now < lease[0] + LEASE_SECONDS else 0.0

    def owners(self, now: float) -> frozenset[str]:
        return frozenset(owner for owner in self._leases if self.share(owner, now))
