"""Tells a fault of our own network from a fault of the web, so that an outage burns no URLs.

One failure cannot tell them apart: a broken domain and a dead resolver give the same error. So when
a failure looks local, or many hosts fail in a row, we check a *witness*: a host that has answered.
The check is a look-up and a connection, and never a request.
"""

import logging
from collections import deque

import trio

from swarm.agent.world import Web
from swarm.web.dns import fixed_addresses, system_resolver
from swarm.web.proxies import port_of
from swarm.web.response import Failure, Response
from swarm.web.urls import split

log = logging.getLogger(__name__)

# Hosts that fail one after another, with no answer between, before we doubt ourselves.
SUSPICIOUS_HOSTS = 3
# More than one, in case the failing hosts share a server with the last that answered.
WITNESSES = 3
CHECK_SECONDS = 5.0
# How long one check's finding stands.
FRESH_SECONDS = 1.0


class Outage:
    def __init__(self, web: Web) -> None:
        self.down = False
        self._resolver = web.resolver or system_resolver
        self._dials = web.transport is None
        self._resolves = self._dials or web.resolver is not None
        self._witnesses: deque[tuple[str, str | None]] = deque(maxlen=WITNESSES)
        self._failing: set[str] = set()
        self._lock = trio.Lock()
        self._found: dict[bool, tuple[float, bool]] = {}

    def answered(self, response: Response) -> None:
        if self._failing:
            self._failing.clear()
            self._note(False)
        if all(address != response.address for _, address in self._witnesses):
            self._witnesses.append((response.url, response.address))

    async def explains(self, failure: Failure) -> bool:
        """Whether the failure is our own, so that the URL should wait and lose no attempt."""
        if not failure.transient:
            return False
        if len(self._failing) < SUSPICIOUS_HOSTS:
            self._failing.add(split(failure.url)[1] if "/" in failure.url else failure.url)
        many = len(self._failing) >= SUSPICIOUS_HOSTS
        if not self._witnesses:
            ours = failure.local and many
        elif failure.local and failure.reason not in ("dns", "connect"):
            ours = True  # Our proxy, or our disk.
        elif failure.local or (many and failure.reason == "timeout"):
            ours = await self._check(failure.reason == "dns")
        else:
            return False
        self._note(ours)
        return ours

    def _note(self, down: bool) -> None:
        if down != self.down:
            self.down = down
            log.warning("Our network is down. The crawl waits." if down else "Our network is back.")

    async def _check(self, names: bool) -> bool:
        async with self._lock:
            at, down = self._found.get(names, (None, False))
            if at is None or trio.current_time() - at > FRESH_SECONDS:
                down = True
                for url, address in list(self._witnesses):
                    with trio.move_on_after(CHECK_SECONDS):
                        down = down and not await self._reaches(url, address, names)
                self._found[names] = trio.current_time(), down
            return down

    async def _reaches(self, url: str, address: str | None, names: bool) -> bool:
        origin, host, _ = split(url)
        try:
            if names and self._resolves and not fixed_addresses(host):
                await self._resolver(host)
            elif not names and self._dials and address:
                await (await trio.open_tcp_stream(address, port_of(origin))).aclose()
        except OSError as error:
            # A refusal has crossed the network too.
            return isinstance(error.__cause__ or error, ConnectionRefusedError)
        return True
