"""Works off the pages whose records say that they are owed a rendering.

A visit that archives such a page marks its record, and keeps the page from the feed. The crawl
database lists those records on disk, at whichever agent owns them. So a kill or a hand-over repeats
only the rendering, and an agent that has one to do is not idle.

A page that needs a URL which is held up is *put off*: it stays owed, and is rendered again once
that URL can be had. It is no work meanwhile, so the crawl can end, though not as complete.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import trio

from swarm.agent.model import keys
from swarm.agent.model.unfinished import Cause
from swarm.agent.rendering.renderer import Renderer
from swarm.agent.rendering.resources import Progress, Resources
from swarm.agent.state.commit import GroupCommit
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.visit.dispatcher import Dispatcher
from swarm.ring.waves import Unfinished
from swarm.signals import Signal
from swarm.web.http.request import Request

# Pages under way. Most are waiting for their requisites, and take no tab until they have those.
MAX_PAGES_AT_ONCE = 64
MAX_PAGES_A_HOST = 4
# Past this many pages that are put off, no other is begun.
MAX_PUT_OFF = 1000
# While the crawl is paused or behind, this is how often we look whether it has gone on.
POLL_SECONDS = 0.5


class RenderBacklog:
    """The task that gives the renderer its pages, a few from each host."""

    def __init__(
        self,
        *,
        commits: GroupCommit,
        crawldb: CrawlDb,
        dispatcher: Dispatcher,
        resources: Resources,
        renderer: Renderer,
        wake_tick: Signal,
    ) -> None:
        self._commits = commits
        self._crawldb = crawldb
        self._dispatcher = dispatcher
        self._resources = resources
        self._renderer = renderer
        self._wake_tick = wake_tick
        self._under_way: set[bytes] = set()
        self._at_host: Counter[bytes] = Counter()
        self._put_off: dict[bytes, Request] = {}  # By the page's key, what it waits for.
        self._pass_wanted = True  # An earlier run may have left some listed.
        self._in_pass = False
        self._wake = Signal()
        crawldb.renders_listed.subscribe(lambda: commits.after(self._want_pass))

    def step(self) -> None:
        """Asks after what the pages that are put off need, and takes up those that can go on."""
        waiting = {each for each in set(self._put_off.values()) if self._is_held_up(each)}
        for key, request in list(self._put_off.items()):
            if request not in waiting or not self._crawldb.due_for_rendering(key):
                del self._put_off[key]
                self._want_pass()

    @property
    def busy(self) -> bool:
        return self._pass_wanted or self._in_pass or bool(self._under_way)

    def can_catch_up(self) -> bool:
        """Whether we have a browser for pages that an earlier run had to leave as they were."""
        listed = chain.from_iterable(self._crawldb.render_keys(with_unrendered=True))
        return self._renderer.can_render and any(map(self._crawldb.due_for_rendering, listed))

    def unfinished(self) -> Iterator[Unfinished]:
        """The pages that are put off, unless a limit of the crawl is the cause."""
        progress = map(self._resources.poll, set(self._put_off.values()))
        if any(each is not Progress.AT_LIMIT for each in progress):
            yield Unfinished(str(Cause.UNRENDERED), len(self._put_off))

    async def run(self) -> None:
        async with self._renderer.running(), trio.open_nursery() as nursery:
            while True:
                if self._pass_wanted:
                    self._pass_wanted = False
                    self._in_pass = True
                    if not await self._make_pass(nursery):
                        self._pass_wanted = True
                    self._in_pass = False
                    self._wake_tick.set()
                seconds = POLL_SECONDS if self._pass_wanted else math.inf
                await self._wake.wait(trio.current_time() + seconds)

    def _is_held_up(self, request: Request) -> bool:
        return self._resources.poll(request) not in (Progress.COMING, Progress.SETTLED)

    async def _make_pass(self, nursery: trio.Nursery) -> bool:
        """Starts as many pages as there is room for. False if one waits for the crawl to go on."""
        for of_host in self._crawldb.render_keys(with_unrendered=self._renderer.can_render):
            for key in of_host:
                if len(self._under_way) >= MAX_PAGES_AT_ONCE or len(self._put_off) >= MAX_PUT_OFF:
                    return True
                if self._at_host[keys.host_id_in(key)] >= MAX_PAGES_A_HOST:
                    break
                if key in self._under_way or key in self._put_off:
                    continue
                if not self._crawldb.due_for_rendering(key):
                    self._crawldb.unlist_render(key)
                elif not self._dispatcher.may_start:
                    return False
                else:
                    self._under_way.add(key)
                    self._at_host[keys.host_id_in(key)] += 1
                    nursery.start_soon(self._render, key)
                await self._commits.pace()
        return True

    async def _render(self, key: bytes) -> None:
        if needed := await self._renderer.render(key):
            self._put_off[key] = needed
        self._under_way.remove(key)
        self._at_host -= Counter([keys.host_id_in(key)])
        self._want_pass()

    def _want_pass(self) -> None:
        self._pass_wanted = True
        self._wake.set()
