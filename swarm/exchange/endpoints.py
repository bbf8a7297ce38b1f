"""Reads `HOST:PORT` addresses, looks them up, and finds the one that peers should dial."""

import re
import socket
from ipaddress import ip_address

import trio

from swarm.errors import UsageError

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+(?:%[\w.-]+)?)\]|([\w.-]*|\*)):([0-9]{1,5})")
_WILDCARDS = ("0.0.0.0", "::")
# Reserved for documentation, so only the default route leads there.
_ELSEWHERE = {socket.AF_INET: "203.0.113.1", socket.AF_INET6: "2001:db8::1"}


def split_address(address: str) -> tuple[str, int]:
    """The host, without brackets, and the port. `*` or no host at all is the IPv4 wildcard."""
    match = _ADDRESS.fullmatch(address.strip())
    if match is None or int(match[3]) > 65535:
        raise UsageError(
            f"{address!r} is not an address: write HOST:PORT, as in 10.0.0.5:7400 or [::1]:7400"
        )
    host = match[1] or match[2]
    return "0.0.0.0" if host in ("", "*") else host, int(match[3])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_wildcard(host: str) -> bool:
    return host in _WILDCARDS


async def look_up(host: str) -> list[str]:
    """The host's IP addresses, or none. ZeroMQ's own look-up would stall every connection."""
    try:
        answers = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(answer[4][0]) for answer in answers))


async def expand(address: str) -> list[str]:
    """The address with each of its name's IP addresses in turn."""
    host, port = split_address(address)
    return [join_address(ip, port) for ip in await look_up(host)]


async def outbound_host(wildcard: str, toward: str | None) -> str:
    """Our address on the route to `toward`, else on the default route, else loopback."""
    targets = await look_up(split_address(toward)[0]) if toward else []
    targets += _ELSEWHERE.values()
    for target in targets:
        # An IPv6 wildcard takes both families, an IPv4 one only its own.
        if ":" in wildcard or ":" not in target:
            source = _source_for(target)
            # A member on this machine says nothing of how the others reach us.
            if source and not ip_address(source).is_loopback:
                return source
    return "127.0.0.1"


def _source_for(target: str) -> str | None:
    """Asks the routing table: connecting a datagram socket sends nothing."""
    family = socket.AF_INET6 if ":" in target else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((target, 9))
            return str(probe.getsockname()[0])
    except OSError:
        return None
