"""Decides which addresses may be dialled, so that no link leads a crawl into a private network."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import trio

from swarm.errors import UsageError
from swarm.lru import LruCache
from swarm.web.net.dns import ANSWER_SECONDS, MAX_NAMES, DnsCache

# IANA's special-purpose registries. `is_global` differs between Python releases.
_NOT_PUBLIC = [
    ip_network(block)
    for block in """0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
    192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24
    203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20
    168.63.129.16/32""".split()  # noqa: SIM905 The last is a cloud's own service address.
]
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")

_CACHED_ADDRESSES = 2**15

# Reserved for private use, or listed in RFC 6762 as commonly used so.
_PRIVATE_SUFFIXES = tuple(
    ".local .internal .home.arpa .localdomain .intranet .private .corp .home .lan".split()  # noqa: SIM905
)
# Behind a proxy there may be no resolver at all, so a look-up here gets only this long.
PROXIED_LOOKUP_SECONDS = 5.0

# The guard of the crawl that this task fetches for. `swarm.web.transport.Transport` obeys it,
# however the caller has wrapped that.
GUARD_IN_FORCE: "ContextVar[Guard | None]" = ContextVar("guard", default=None)


class Guard:
    """The address guard, our defence against server-side request forgery (SSRF).

    It permits public addresses, those in `allowed_networks`, and loopback for `loopback_origins`.
    A proxy may be asked for the `typed_origins` whatever their names.
    """

    def __init__(
        self,
        allowed_networks: Iterable[str],
        loopback_origins: Iterable[str],
        typed_origins: Iterable[str] = (),
    ) -> None:
        self._typed_origins = frozenset(typed_origins)
        self._unresolved_until = LruCache[str, float](MAX_NAMES)
        self._allowed = [parse_network(text) for text in allowed_networks]
        self._loopback_origins = frozenset(loopback_origins)
        self._cached_is_permitted = lru_cache(_CACHED_ADDRESSES)(self._is_permitted)

    def permitted(self, origin: str, addresses: Sequence[str]) -> tuple[str, ...]:
        """Those of `addresses` that may be dialled for `origin`, in order."""
        if origin in self._loopback_origins:
            return tuple(
                address
                for address in addresses
                if is_loopback(address) or self._cached_is_permitted(address)
            )
        return tuple(filter(self._cached_is_permitted, addresses))

    async def refusal_by_proxy(self, origin: str, host: str, dns: DnsCache) -> str:
        """Why a proxy may not be asked for this name: its address here, or the name. Else "".

        The proxy chooses the address, so one private address among several is enough.
        """
        if origin in self._typed_origins:
            return ""
        name = host.removesuffix(".")
        is_private = "." not in name or name.endswith(_PRIVATE_SUFFIXES)
        if is_private and not self._allowed:
            return name
        addresses = dns.cached(host) or await self._try_look_up(host, dns)
        if is_private and not addresses:
            return name
        return next((each for each in addresses if not self._cached_is_permitted(each)), "")

    async def _try_look_up(self, host: str, dns: DnsCache) -> tuple[str, ...]:
        if (self._unresolved_until.peek(host) or 0) <= trio.current_time():
            with trio.move_on_after(PROXIED_LOOKUP_SECONDS):
                if isinstance(found := await dns.resolve(host), tuple):
                    return found
            self._unresolved_until[host] = trio.current_time() + ANSWER_SECONDS
        return ()

    def _is_permitted(self, address: str) -> bool:
        ip = _parse(address)
        if ip is None:
            return False
        # NAT64 and 6to4 addresses lead to the IPv4 address that they embed, so that is judged.
        embedded = ip
        if isinstance(ip, IPv6Address):
            embedded = IPv4Address(ip.packed[12:]) if ip in _NAT64 else ip.sixtofour or ip
        if any(ip in network or embedded in network for network in self._allowed):
            return True
        if embedded.version == 6 and embedded not in _GLOBAL_UNICAST:
            return False
        return not any(embedded in network for network in _NOT_PUBLIC)


def parse_network(text: str) -> IPv4Network | IPv6Network:
    """A CIDR block, or one address."""
    try:
        return ip_network(text.strip().replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        raise UsageError(f"{text!r} is not a network: write one like 10.0.0.0/8") from None


@lru_cache(1024)
def is_loopback(address: str) -> bool:
    ip = _parse(address)
    return ip is not None and ip.is_loopback


def _parse(address: str) -> IPv4Address | IPv6Address | None:
    try:
        ip = ip_address(address)
    except ValueError:
        return None
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip
