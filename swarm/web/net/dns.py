"""Looks names up without blocking the loop, and remembers the answers for a while."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import trio

from swarm.lru import LruCache
from swarm.web.http.failures import dns_fault
from swarm.web.http.response import Failure

# The system's resolver does not tell an answer's TTL. Five minutes is a common one.
ANSWER_SECONDS = 300
NO_SUCH_NAME_SECONDS = 60
# About 15 MB when full.
MAX_NAMES = 2**15
MAX_ADDRESSES_PER_NAME = 16
# Each holds a thread and a socket. At 50 ms each, that is over a thousand names a second.
MAX_LOOKUPS = 64
# The system gives up well before this, which leaves time to wait for a thread.
LOOKUP_SECONDS = 60
HOSTS_FILE = Path("/etc/hosts")

Resolution = tuple[str, ...] | Failure

_threads = trio.lowlevel.RunVar[trio.CapacityLimiter]("resolver threads")


class Resolver(Protocol):
    """A function that looks a name up: `system_resolver`, or a stand-in for it."""

    async def __call__(self, host: str) -> Sequence[str]:
        """The addresses of `host`, best first. Raises OSError, as `getaddrinfo` does."""


async def system_resolver(host: str) -> list[str]:
    try:
        limiter = _threads.get()
    except LookupError:
        _threads.set(limiter := trio.CapacityLimiter(MAX_LOOKUPS))
    return await trio.to_thread.run_sync(_look_up, host, abandon_on_cancel=True, limiter=limiter)


def _look_up(host: str) -> list[str]:
    # A final dot keeps a dead name from being tried under the resolver's search domains. A name of
    # one label needs those, and the hosts file is not matched with the dot.
    is_plain = "." in host and not host.endswith(".") and not fixed_addresses(host)
    if is_plain and host not in _listed_names():
        host += "."
    # As bytes, or Python would put the name through an outdated IDNA codec.
    found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


def _listed_names() -> frozenset[str]:
    try:
        return _names_in(HOSTS_FILE, HOSTS_FILE.stat().st_mtime_ns)
    except OSError:
        return frozenset()


@lru_cache(maxsize=1)
def _names_in(hosts_file: Path, modified: int) -> frozenset[str]:
    lines = hosts_file.read_text("latin-1").lower().splitlines()
    return frozenset(name for line in lines for name in line.partition("#")[0].split()[1:])


def fixed_addresses(host: str) -> tuple[str, ...] | None:
    """The addresses of a normalised host that needs no look-up: an IP literal, or localhost."""
    if host.startswith("["):
        return (host[1:-1],)
    last = host.removesuffix(".").rpartition(".")[2]
    if last == "localhost":
        return ("127.0.0.1", "::1")
    # The URL standard lets only an IPv4 address end in a number.
    return (host,) if last.isdigit() else None


@dataclass(slots=True)
class _Lookup:
    """A look-up under way, which other tasks that want the same name wait for."""

    ended: trio.Event = field(default_factory=trio.Event)
    answer: Resolution | None = None


class DnsCache:
    """A resolver's answers, kept for a while, including the answer "no such name".

    Only one look-up runs for a name at a time. A `Failure` from here has the host as its `url`.
    """

    def __init__(self, resolver: Resolver = system_resolver) -> None:
        self._resolver = resolver
        # Each host's answer, after the time at which it expires.
        self._answers: LruCache[str, tuple[float, Resolution]] = LruCache(MAX_NAMES)
        self._lookups: dict[str, _Lookup] = {}

    def cached(self, host: str) -> tuple[str, ...] | None:
        """The addresses, if they are known without a look-up."""
        answer = self._known(host)
        return answer if isinstance(answer, tuple) else None

    async def resolve(self, host: str) -> Resolution:
        await trio.lowlevel.checkpoint()
        if answer := self._known(host):
            return answer
        while lookup := self._lookups.get(host):
            await lookup.ended.wait()
            if lookup.answer:  # There is none if the task that asked was cancelled.
                return lookup.answer
        lookup = self._lookups[host] = _Lookup()
        try:
            lookup.answer = answer = await self._ask(host)
        finally:
            del self._lookups[host]
            lookup.ended.set()
        if isinstance(answer, tuple):
            self._remember(host, answer, ANSWER_SECONDS)
        elif not answer.transient:
            self._remember(host, answer, NO_SUCH_NAME_SECONDS)
        return answer

    def forget(self, host: str) -> None:
        self._answers.pop(host)

    def _known(self, host: str) -> Resolution | None:
        if entry := self._answers.peek(host):
            expires, answer = entry
            if expires > trio.current_time():
                return answer
        return fixed_addresses(host)

    def _remember(self, host: str, answer: Resolution, seconds: float) -> None:
        self._answers[host] = (trio.current_time() + seconds, answer)

    async def _ask(self, host: str) -> Resolution:
        with trio.move_on_after(LOOKUP_SECONDS):
            try:
                addresses = tuple(dict.fromkeys(await self._resolver(host)))
            except OSError as error:
                return dns_fault(error).failure(host)
            return addresses[:MAX_ADDRESSES_PER_NAME] or Failure(host, "dns", "no address")
        return Failure(host, "dns", f"no answer in {LOOKUP_SECONDS} s", transient=True, local=True)
