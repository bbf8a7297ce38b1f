"""What an agent is given: its seams to the world, and what this run of it is to do."""

import socket
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from swarm.agent.settings import Settings
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.uploading import Storage
from swarm.archive.warc.writer import ROTATE_BYTES
from swarm.exchange.link import Link
from swarm.web.net.dns import Resolver
from swarm.web.seeds.lists import Seed

if TYPE_CHECKING:
    import httpx

# Two generations of this many take about 20 MB, and catch the menus of all the hosts under way.
RECENT_LINKS = 100_000


class Web(NamedTuple):
    """None is our own. A transport with no resolver looks names up for itself."""

    transport: "httpx.AsyncBaseTransport | None" = None
    resolver: Resolver | None = None


class Hyperlink(NamedTuple):
    """A link as the caller sees it."""

    url: str
    source: str
    kind: str  # "page", "requisite", "redirect" or "sitemap".
    depth: int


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


@dataclass(frozen=True, kw_only=True)
class Launch:
    folder: Path  # The agent's own: WARC files, and `state/`.
    name: str = ""  # For a new agent: eight hex digits. Random if empty.
    options: Mapping[str, Any] = field(default_factory=dict)  # As the user gave them.
    defaults: Mapping[str, Any] = field(default_factory=dict)  # For a crawl that starts here.
    named: Sequence[Seed] = ()  # Seeds given as arguments, which the user vouches for.
    listed: Iterable[Seed] = ()  # Read once, off the event loop.
    added: Sequence[Seed] = ()  # Given to this crawl while it was not running.
    may_seed: bool = True  # False: seeds that a used folder lacks are a mistake.
    join: Sequence[str] = ()
    join_seconds: float = 15.0
    company: int = 0  # It starts no work until the swarm has had this many members.
    leave: bool = False  # Hand everything over and go. Otherwise an agent that had left returns.
    revived: bool = False  # Started again after it died, which is no resume and lifts no stop.
    retry_failed: bool = False
    recrawl: bool = False  # Begin a new round, if the last one has ended.
    follow: Callable[[Hyperlink], bool] | None = None
    priority: Callable[[Hyperlink], float] | None = None
    feed: Literal["pages", "all"] | None = None  # What `Agent.feed` is to deliver.
