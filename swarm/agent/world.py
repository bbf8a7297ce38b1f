"""An agent's seams to the outside: the network, the browser, the disk, the clock and chance.

The simulator runs the real agent by giving it another `World`. So an agent must reach none of these
things in any other way.
"""

import shutil
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from swarm.agent.settings import Settings
from swarm.archive.storage.disk import Disk
from swarm.archive.storage.uploading import Storage
from swarm.browser.browser import Browser, open_browser
from swarm.browser.process import find_browser
from swarm.errors import UsageError
from swarm.exchange.bus import Bus
from swarm.exchange.modes import SwitchRule, should_cross
from swarm.signals import Event
from swarm.web.net.dns import Resolver

if TYPE_CHECKING:
    import httpx

# The size of one generation of the seen cache. Two take about 20 MB, and hold the links in the
# menus of all the hosts that are being crawled.
RECENT_LINKS = 100_000


class Web(NamedTuple):
    """The way to the web. None stands for Swarm's own HTTP client, or its own resolver.

    A transport that is given with no resolver looks names up for itself.
    """

    transport: "httpx.AsyncBaseTransport | None" = None
    resolver: Resolver | None = None


class Crossed(NamedTuple):
    """The adaptive mode's choice for one peer, with the two times that it was based on."""

    peer: str
    mode: str
    exchange_seconds: float  # How long a link takes to reach the peer.
    retrieval_seconds: float  # How long a fetch takes.


BrowserOpener = AbstractAsyncContextManager[Browser]


def users_browser(settings: Settings) -> BrowserOpener | None:
    """What opens the browser that `--browser` names, or this machine's. None if it has none."""
    program = find_browser()
    if settings.browser:
        found = shutil.which(Path(settings.browser).expanduser())
        if found is None:
            raise UsageError(f"--browser {settings.browser} is not a program that can be run")
        program = Path(found)
    if program is None and settings.render == "always":
        raise UsageError("--render always needs Chromium or Chrome: install one, or give --browser")
    return open_browser(program, settings.browser_sandbox) if program else None


async def _only_itself(address: str) -> list[str]:
    return [address]


@dataclass(frozen=True, kw_only=True)
class World:
    """All that the lab replaces to run an agent. Monotonic time is trio's clock, and not here."""

    open_bus: Callable[[], AbstractAsyncContextManager[Bus]]  # Opens the message bus to our peers.
    # This is a function because an agent that joins or resumes learns its settings late.
    web: Callable[[Settings], Web] = lambda settings: Web()
    browser: Callable[[Settings], BrowserOpener | None] = lambda settings: None
    # Resolves the address of a seed node to all the addresses that it stands for.
    expand: Callable[[str], Awaitable[Sequence[str]]] = _only_itself
    disk: Disk = field(default_factory=Disk)
    storage: Storage = field(default_factory=Storage)  # Object storage, for `--upload`.
    clock: Callable[[], float] = time.time
    random: Random = field(default_factory=Random)
    machine: str = field(default_factory=socket.gethostname)
    rotate_bytes: int | None = None  # It overrides `--warc-size`, so that the lab seals often.
    checkpoint_bytes: int | None = None  # The lab sets it low, so that a small state has runs.
    recent_links: int = RECENT_LINKS
    max_feed_lag: int | None = None  # It overrides `feed.MAX_LAG`, which no small web reaches.
    # The adaptive mode has switched for a peer. The lab listens to this.
    switched: Event[Crossed] = field(default_factory=Event)

    # The policies that a researcher may replace.
    partition: Callable[[str], object] | None = None  # What is hashed in place of a URL's `--key`.
    switch_rule: SwitchRule = should_cross
    batch_seconds: float | None = None  # How long links gather between batches to one peer.
    popular_urls: frozenset[str] = frozenset()  # Seeds that no agent need tell their owner of.
