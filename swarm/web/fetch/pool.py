"""Keeps idle connections for the next request to the same origin.

Connections in use come first: idle ones get only the descriptors that those leave over.
"""

import resource
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import trio

from swarm.web.fetch.streams import Stream

# For LMDB, WARC files, peers, name look-ups and the caller's own.
RESERVED_DESCRIPTORS = 200
# A fetch holds a socket, and a file once its body is large.
DESCRIPTORS_PER_FETCH = 2
# Enough to keep a core busy at half a second a fetch.
MAX_CONNECTIONS = 1024
# Most servers hang up sooner, and some routers forget a connection without a word.
MAX_IDLE_SECONDS = 60
# Idle plain connections. One with TLS holds some 60 KB of our memory, and counts as several.
MAX_IDLE = 8192
TLS_WEIGHT = 8


@dataclass(slots=True, eq=False)
class Connection:
    """An open connection, which carries requests for one origin."""

    origin: str
    address: str | None  # None through a proxy.
    stream: Stream
    weight: int  # The memory that it holds, where a plain connection is 1.
    idle_since: float = 0.0


def spare_descriptors() -> int:
    """How many file descriptors this process can spend on fetching."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return MAX_IDLE + DESCRIPTORS_PER_FETCH * MAX_CONNECTIONS
    return max(limit - RESERVED_DESCRIPTORS, limit // 8, DESCRIPTORS_PER_FETCH)


class Pool:
    """The idle keep-alive connections, and a count of the requests under way.

    Each request calls `begin`, perhaps `take`, and always `end`. The connections that have been
    idle longest are closed first.
    """

    def __init__(self, descriptors: int) -> None:
        self._descriptors = descriptors
        self._active = 0
        self._weight = 0
        self._by_age: OrderedDict[Connection, None] = OrderedDict()
        self._by_origin: dict[str, list[Connection]] = {}

    def begin(self) -> None:
        """Makes room for a request. `end` must follow."""
        self._active += 1
        room = self._descriptors - DESCRIPTORS_PER_FETCH * self._active
        stale = trio.current_time() - MAX_IDLE_SECONDS
        while self._by_age:
            oldest = next(iter(self._by_age))
            if len(self._by_age) <= room and self._weight <= MAX_IDLE and oldest.idle_since > stale:
                break
            self._remove(oldest).stream.close()

    def take(self, origin: str, addresses: Sequence[str]) -> Connection | None:
        """A live idle connection to `origin`, made to one of `addresses` or through a proxy."""
        while idle := self._by_origin.get(origin):
            connection = self._remove(idle[-1])
            current = connection.address is None or connection.address in addresses
            if current and connection.stream.is_quiet():
                return connection
            connection.stream.close()
        return None

    def end(self, reusable: Connection | None) -> None:
        """Ends a request, and keeps its connection if that is `reusable`."""
        self._active -= 1
        if reusable is None:
            return
        reusable.idle_since = trio.current_time()
        self._by_age[reusable] = None
        self._by_origin.setdefault(reusable.origin, []).append(reusable)
        self._weight += reusable.weight

    def clear(self) -> None:
        for connection in list(self._by_age):
            self._remove(connection).stream.close()

    def _remove(self, connection: Connection) -> Connection:
        del self._by_age[connection]
        self._weight -= connection.weight
        idle = self._by_origin[connection.origin]
        idle.remove(connection)
        if not idle:
            del self._by_origin[connection.origin]
        return connection
