"""Where a URL belongs: its key, its partition, and that partition's owner."""

from functools import lru_cache

from xxhash import xxh3_64_digest, xxh3_128_digest

from swarm.agent.model.records import DOMAIN_KEY, prefix_of
from swarm.ring.partitions import Ring, partition_of
from swarm.web.domains import domain_of
from swarm.web.urls import duplicate_key, split

# Forgetting a pin only sends a domain's next links the long way round.
MAX_KNOWN_PINS = 100_000


@lru_cache(maxsize=2**15)
def _hashes(host: str) -> tuple[bytes, bytes]:
    """The prefix of the domain's partition, and the host's slot."""
    domain = domain_of(host)
    host_id = xxh3_64_digest(domain.encode())[2:] + xxh3_64_digest(host.rstrip(".").encode())[:4]
    return prefix_of(partition_of(domain)), host_id


class Placement:
    """Under the `ip` key, a domain whose pin we lack goes to its *lobby*, where it gets one."""

    def __init__(self, me: str, key: str) -> None:
        self.by = key
        self._me = me
        self._pins: dict[bytes, bytes] = {}
        self.install(Ring({}), shares_pins=True)

    def install(self, ring: Ring, shares_pins: bool) -> None:
        self.ring = ring
        self.owned = ring.owned_by(self._me)
        self.number = sum(name < self._me for name in ring.agents)  # Ours, among its agents.
        # In a mode that sends no links, each agent has to be its own lobby.
        self._own_lobby = None if shares_pins or not self.owned else prefix_of(min(self.owned))

    def key(self, url: str) -> bytes:
        host = split(url)[1]
        prefix, host_id = _hashes(host)
        name = duplicate_key(url)
        if self.by == "ip":
            prefix = self._pins.get(host_id[: DOMAIN_KEY - 2]) or self._own_lobby or prefix
        elif self.by != "domain":
            prefix = prefix_of(partition_of(host if self.by == "host" else name))
        return prefix + host_id + xxh3_128_digest(name.encode())[:10]

    def lobby(self, key: bytes, url: str) -> bytes:
        """The prefix of the partition that pins this record's domain."""
        return key[:2] if self._own_lobby else _hashes(split(url)[1])[0]

    def learn_pin(self, domain: bytes, partition: int) -> None:
        if len(self._pins) >= MAX_KNOWN_PINS:
            self._pins.clear()
        self._pins[domain] = prefix_of(partition)
