"""Tells a fault of our own network from a fault of the web, so that an outage burns no URLs.

One failure cannot tell them apart: a broken domain and a dead resolver give the same error. So when
a failure looks local, or several come in a row, we check *witnesses*: names and addresses that have
answered. The check is a look-up or a connection, and never a request. Two witnesses that are both
gone prove an outage. Less than that leaves a doubt, which holds the crawl only for a while.
"""

import logging
import math
from enum import IntEnum
from socket import AF_INET, AF_INET6
from typing import NamedTuple

import trio

from swarm.agent.state.store import Table
from swarm.agent.world import Web
from swarm.web.domains import domain_of
from swarm.web.fetch.proxies import port_of
from swarm.web.http.failures import connect_fault
from swarm.web.http.response import Failure, Response
from swarm.web.net.dns import fixed_addresses, system_resolver
from swarm.web.urls import split

log = logging.getLogger(__name__)

# Failures in a row, with no answer between, before we doubt ourselves.
SUSPICIOUS_FAILURES = 3
# With no witness, so many domains that all fail in a way that looks local are a doubt, or a proof.
DOUBTFUL_DOMAINS, TELLING_DOMAINS = 3, 20
MAX_DOUBT_SECONDS = 600.0
# Of each kind. More than one, in case the failing hosts share a server with the last that answered.
WITNESSES = 3
CHECK_SECONDS = 5.0
# How long a check by connection stands, since a witness is somebody's server.
FRESH_SECONDS = 1.0
SAVE_SECONDS = 60.0


class _Witnesses(NamedTuple):
    """Kept on disk, for a resume that starts with no network."""

    names: dict[str, str]  # A host for each domain.
    ports: dict[str, int]  # By address.


class _Finding(IntEnum):
    """How many witnesses say that the fault is ours."""

    NONE = 0
    DOUBT = 1
    PROOF = 2


class Outage:
    def __init__(self, web: Web, local: Table) -> None:
        self.down = False
        self._resolver = web.resolver or system_resolver
        self._dials = web.transport is None
        self._resolves = self._dials or web.resolver is not None
        self._local, self._save_at = local, 0.0
        self._witnesses = local.load(b"witnesses", _Witnesses, _Witnesses({}, {}))
        self._proxied = False  # Whether an answer has come through a proxy.
        self._in_a_row = 0
        self._failing: set[str] = set()  # Some of the domains that are held back, or may be.
        self._doubt_ends_at = math.inf
        self._lock = trio.Lock()
        self._checks = 0
        self._by_name = (0, _Finding.NONE)  # With the number of that check.
        self._by_address = (-math.inf, _Finding.NONE)  # With its time.

    def answered(self, response: Response) -> None:
        origin, host, _ = split(response.url)
        domain, (names, ports) = domain_of(host), self._witnesses
        self._in_a_row = 0
        # While only DNS is down, the hosts whose addresses we still know go on answering.
        if self._failing and (domain in self._failing or not self.down):
            self._failing.clear()
            self._doubt_ends_at = math.inf
            self._note(None)
        count = len(names) + len(ports)
        if self._dials and not response.address:
            self._proxied = True
        elif self._resolves and domain not in names and not fixed_addresses(host):
            names[domain] = host
        if self._dials and response.address and response.address not in ports:
            ports[response.address] = port_of(origin)
        for kind in self._witnesses:
            if len(kind) > WITNESSES:
                del kind[next(iter(kind))]
        if len(names) + len(ports) > count or trio.current_time() >= self._save_at:
            self._save_at = trio.current_time() + SAVE_SECONDS
            self._local.save(b"witnesses", self._witnesses)

    async def explains(self, failure: Failure, host: str) -> bool:
        """Whether the failure is our own, so that the URL should wait and lose no attempt."""
        # With no network, some systems say that no name exists.
        if not (failure.transient or failure.reason == "dns"):
            return False
        self._in_a_row += 1
        if not (failure.local or failure.reason == "dns" or self._in_a_row >= SUSPICIOUS_FAILURES):
            return False
        if len(self._failing) < TELLING_DOMAINS:
            self._failing.add(domain_of(host))
        finding, now = await self._judge(failure), trio.current_time()
        if finding is _Finding.DOUBT:
            self._doubt_ends_at = min(self._doubt_ends_at, now + MAX_DOUBT_SECONDS)
        ours = finding is _Finding.PROOF or (
            finding is _Finding.DOUBT and now < self._doubt_ends_at
        )
        self._note(failure if ours else None)
        return ours

    async def _judge(self, failure: Failure) -> _Finding:
        names, ports = self._witnesses
        proxy = failure.reason == "proxy"
        if proxy and self._proxied:
            return _Finding.PROOF if failure.local else _Finding.NONE
        if proxy or not (names or ports):
            count = len(self._failing) if failure.local else 0
            return _Finding((count >= DOUBTFUL_DOMAINS) + (count >= TELLING_DOMAINS))
        asked_at = self._checks
        async with self._lock:
            if failure.reason == "dns" or not ports:
                found = await self._check_names(asked_at)
                if found or failure.transient:  # The witnesses' names may come from a cache.
                    found = _sum(found, await self._check_addresses())
                return found
            found = await self._check_addresses()
            return found and _sum(found, await self._check_names(asked_at))

    async def _check_names(self, asked_at: int) -> _Finding:
        """Only a check that began after the failure counts, but it counts for all that waited."""
        if self._by_name[0] <= asked_at:
            self._checks += 1
            found = _Finding.NONE
            for host in reversed(list(self._witnesses.names.values())):
                if await self._resolves_now(host):
                    found = _Finding.NONE
                    break
                found = _sum(found, _Finding.DOUBT)
            self._by_name = self._checks, found
        return self._by_name[1]

    async def _check_addresses(self) -> _Finding:
        if trio.current_time() - self._by_address[0] > FRESH_SECONDS:
            found = _Finding.NONE
            for address, port in reversed(list(self._witnesses.ports.items())):
                if not (one := await _dial(address, port)):
                    found = one
                    break
                found = _sum(found, one)
            self._by_address = trio.current_time(), found
        return self._by_address[1]

    async def _resolves_now(self, host: str) -> bool:
        with trio.move_on_after(CHECK_SECONDS):
            try:
                return bool(await self._resolver(host))
            except OSError:
                pass
        return False

    def _note(self, ours: Failure | None) -> None:
        if ours and not self.down:
            log.warning("Our network is down (%s: %s). The crawl waits.", ours.reason, ours.detail)
        elif self.down and not ours:
            log.warning("The crawl waits for our network no longer.")
        self.down = ours is not None


async def _dial(address: str, port: int) -> _Finding:
    with trio.move_on_after(CHECK_SECONDS):
        try:
            with trio.socket.socket(AF_INET6 if ":" in address else AF_INET) as sock:
                await sock.connect((address, port))
        except ConnectionRefusedError:
            pass  # A refusal has crossed the network too.
        except OSError as error:
            return _Finding.PROOF if connect_fault(error, address).local else _Finding.DOUBT
        return _Finding.NONE
    return _Finding.DOUBT


def _sum(one: _Finding, other: _Finding) -> _Finding:
    return _Finding(min(one + other, _Finding.PROOF))
