"""Where a URL belongs: its key in the crawl database, which starts with its partition.

`--key` says what is hashed to choose the partition: the domain, the host, the whole URL, or the
domain's IP address. An address needs a DNS look-up, and DNS answers differ by time and place. So
under `--key ip` a domain's URLs first go to its *lobby*, the partition of its name. The lobby's
owner resolves the name once and *pins* the domain to the partition of that address.
"""

from collections.abc import Callable
from functools import lru_cache

from swarm.agent.model import keys
from swarm.lru import LruCache
from swarm.ring.partitions import Ring, partition_of
from swarm.web.domains import domain_of
from swarm.web.http.request import Request
from swarm.web.urls import duplicate_key, split

# Forgetting a pin only sends a domain's next links through its lobby again.
MAX_KNOWN_PINS = 100_000


class Placement:
    """This agent's view of the ring: which partition each URL is in, and which ones it owns."""

    def __init__(self, me: str, key: str, partition: Callable[[str], object] | None = None) -> None:
        """`partition` gives, for a URL, what to hash in place of its host or the whole URL."""
        self._partition = partition
        self.by = key  # The value of `--key`.
        self._me = me
        self._pins: LruCache[bytes, bytes] = LruCache(MAX_KNOWN_PINS)  # Prefixes by domain id.
        self.install(Ring({}), shares_pins=True)

    def install(self, ring: Ring, shares_pins: bool) -> None:
        """In a mode that sends no links, agents share no pins, and each is its own lobby."""
        self.ring = ring
        self.owned = ring.owned_by(self._me)
        # Our place among the ring's agents, in order of name.
        self.number = len([name for name in ring.agents if name < self._me])
        self._own_lobby = None
        if self.owned and not shares_pins:
            self._own_lobby = keys.partition_prefix(min(self.owned))

    def key(self, url: str, request: bytes = b"") -> bytes:
        """`request` is a record's. Every request for one URL is in that URL's partition."""
        host = split(url)[1]
        prefix, host_id = _locate(host)
        name = duplicate_key(url)
        if self.by == "ip":
            prefix = self._pins.get(keys.domain_id_of_host(host_id)) or self._own_lobby or prefix
        elif self._partition:
            prefix = keys.partition_prefix(partition_of(str(self._partition(url))))
        elif self.by != "domain":
            prefix = keys.partition_prefix(partition_of(host if self.by == "host" else name))
        if request:
            name = Request.unpacked(url, request).fingerprint
        return keys.url_key(prefix, host_id, name)

    def lobby(self, key: bytes, url: str) -> bytes:
        """The prefix of the partition whose owner pins this URL's domain."""
        if self._own_lobby:
            return keys.partition_prefix(keys.partition_in(key))
        prefix, _ = _locate(split(url)[1])
        return prefix

    def learn_pin(self, domain: bytes, partition: int) -> None:
        """From now on, the URLs of the domain with this id get keys in this partition."""
        self._pins[domain] = keys.partition_prefix(partition)


@lru_cache(maxsize=2**15)
def _locate(host: str) -> tuple[bytes, bytes]:
    """The prefix of the partition of the host's domain, and the host's id."""
    domain = domain_of(host)
    return keys.partition_prefix(partition_of(domain)), keys.host_id_of(domain, host)
