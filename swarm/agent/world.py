"""What an agent is given: its seams to the world, and what this run of it is to do."""

import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from swarm.agent.launch import Hyperlink as Hyperlink
from swarm.agent.launch import Launch as Launch
from swarm.agent.settings import Settings
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.uploading import Storage
from swarm.archive.warc.writer import ROTATE_BYTES
from swarm.exchange.link import Link
from swarm.web.net.dns import Resolver

if TYPE_CHECKING:
    import httpx

# Two generations of this many take about 20 MB, and catch the menus of all the hosts under way.
RECENT_LINKS = 100_000


class Web(NamedTuple):
    """None is our own. A transport with no resolver looks names up for itself."""

    transport: "httpx.AsyncBaseTransport | None" = None
    resolver: Resolver | None = None


class Crossed(NamedTuple):
    """The adaptive mode has switched for one peer."""

    peer: str
    mode: str
    exchange_seconds: float
    retrieval_seconds: float


async def _itself(address: str) -> list[str]:
    return [address]


@dataclass(frozen=True, kw_only=True)
class World:
    """The lab swaps these and nothing else. Monotonic time is trio's clock."""

    open_link: Callable[[], AbstractAsyncContextManager[Link]]
    # A function, since an agent that joins or resumes learns its settings late.
    web: Callable[[Settings], Web] = lambda settings: Web()
    # The addresses that one to join stands for.
    expand: Callable[[str], Awaitable[Sequence[str]]] = _itself
    disk: Disk = field(default_factory=Disk)
    storage: Storage = field(default_factory=Storage)
    clock: Callable[[], float] = time.time
    random: Random = field(default_factory=Random)
    machine: str = field(default_factory=socket.gethostname)
    rotate_bytes: int = ROTATE_BYTES
    recent_links: int = RECENT_LINKS
    on_switch: Callable[[Crossed], None] = lambda crossed: None
