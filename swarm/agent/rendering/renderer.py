"""Takes one page through the browser, from reading its capture to writing the outcome.

Whatever the page does, it keeps its plain capture. If the browser fails it, the page is settled and
delivered as it was fetched.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import trio

from swarm.agent.model.history import Place
from swarm.agent.model.records import AWAITS_RENDERING, Record, RenderState
from swarm.agent.rendering.findings import Findings
from swarm.agent.rendering.loader import PageLoader
from swarm.agent.rendering.outcome import RenderOutcomes
from swarm.agent.rendering.policy import RenderPolicy
from swarm.agent.rendering.resources import HELD_UP, Progress, Resources
from swarm.agent.rendering.sampler import Sampler
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.capture import Recorder
from swarm.agent.visit.extract import Reader
from swarm.browser.browser import Browser, BrowserUnavailable, NoSandbox
from swarm.browser.page_load import RenderFailure, Rendering
from swarm.browser.requests import MAX_RESOURCE_BYTES
from swarm.lru import LruCache
from swarm.signals import Signal
from swarm.web.domains import domain_of
from swarm.web.extract.links import Kind, Links
from swarm.web.extract.scripted import Outline
from swarm.web.extract.text import is_html
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.http.request import Request
from swarm.web.http.response import Response
from swarm.web.urls import split

log = logging.getLogger(__name__)

# Pages in the browser at once. Each spends half of its time waiting to be seen to have settled.
MAX_TABS = 4
# A page that has waited this long for its requests gives its tab up, and is loaded again.
MAX_WAIT_SECONDS = 600
# A page is put off, or loses its browser, this often at most. It is then taken as it comes.
MAX_PASSES = 5
# The browser is closed after this long with no page, which gives its memory back.
IDLE_SECONDS = 60
POLL_SECONDS = 0.1
_REMEMBERED_PAGES = 10_000

_STATES = {
    RenderFailure.NOT_A_PAGE: RenderState.NOT_A_PAGE,
    RenderFailure.TOO_SLOW: RenderState.TOO_SLOW,
    RenderFailure.TOO_LARGE: RenderState.TOO_LARGE,
    RenderFailure.CRASHED: RenderState.CRASHED,
    RenderFailure.BROWSER_EXITED: RenderState.CRASHED,
}


class _Job:
    """One try at one page."""

    def __init__(self, key: bytes, page: Record, capture: Record, response: Response) -> None:
        self.key = key
        self.page = page
        self.capture = capture  # The page's own record or, for a route, that of its URL.
        self.response = response
        self.body = Place(capture.agent, capture.serial, capture.offset)
        self.route = Request.unpacked(page.url, page.request).route
        self.host = split(page.url)[1]
        self.outline: Outline | None = None
        self.has_paid: bool | None = None  # None until it has been through the browser.
        self.needed: Request | None = None  # What it has been put off for.


class Renderer:
    """The owner of the agent's browser, which `browser` opens. Call `render` within `running`."""

    def __init__(
        self,
        *,
        browser: AbstractAsyncContextManager[Browser] | None,
        shared: SharedState,
        crawldb: CrawlDb,
        fetcher: Fetcher,
        reader: Reader,
        recorder: Recorder,
        policy: RenderPolicy,
        sampler: Sampler,
        resources: Resources,
        findings: Findings,
        outcomes: RenderOutcomes,
    ) -> None:
        self._opener = browser
        self._shared = shared
        self._crawldb = crawldb
        self._fetcher = fetcher
        self._reader = reader
        self._recorder = recorder
        self._policy = policy
        self._sampler = sampler
        self._resources = resources
        self._findings = findings
        self._outcomes = outcomes
        self._tabs = trio.CapacityLimiter(MAX_TABS)
        self._tab_freed = Signal()
        self._passes = LruCache[bytes, int](_REMEMBERED_PAGES)

    @property
    def can_render(self) -> bool:
        return self._policy.can_render()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self._opener is None:
            yield
            return
        async with self._opener as self._browser, trio.open_nursery() as nursery:
            nursery.start_soon(self._close_when_idle)
            yield

    async def render(self, key: bytes) -> Request | None:
        """Has one try at a page. Returns what the page needs, if it has to be put off for that."""
        page = self._crawldb.due_for_rendering(key)
        if page is None:
            return None
        if Request.unpacked(page.url, page.request).route:
            job = await self._job_for_route(key, page)
            if not isinstance(job, _Job):
                return job
        elif response := await self._resources.read(page):
            job = _Job(key, page, page, response)
        else:
            if self._is_due(key, page):
                self._resources.fetch_again(page)
            return None
        await self._judge(job)
        return job.needed

    async def _job_for_route(self, key: bytes, page: Record) -> _Job | Request | None:
        """A route has no capture of its own, and is shown by that of its URL."""
        request = Request(page.url)
        found: Response | Progress = Progress.SETTLED
        if self._resources.add(page, request, "Document"):
            found = await self._resources.get(request)
        if found in HELD_UP:
            return request
        if isinstance(found, Response) and (capture := self._resources.done_record(request)):
            if 300 <= found.status < 400:
                await self._reader.read(page, found)  # The route follows its URL's redirect.
            elif await self._policy.outline(found):
                return _Job(key, page, capture, found)
        if self._is_due(key, page):
            self._outcomes.keep_plain(key, page, None, RenderState.NOT_A_PAGE)
        return None

    async def _judge(self, job: _Job) -> None:
        """Renders the page if it is still worth that, and otherwise settles it."""
        mode = self._shared.settings.render_mode
        job.outline = outline = await self._policy.outline(job.response)
        is_on_trial = mode == "auto" and job.page.rendering == RenderState.ON_TRIAL
        if mode == "never" or not is_html(job.response):
            self._settle_plain(job, RenderState.PASSED_OVER)
        elif not self._policy.has_browser:
            self._settle_without_browser(job)
        elif not is_on_trial:
            await self._render(job)
        elif outline and await self._sampler.begin(job.host, outline):
            await self._render(job)
            self._sampler.end(job.host, outline, job.has_paid)
        else:
            self._settle_plain(job, RenderState.PASSED_OVER)

    async def _render(self, job: _Job) -> None:
        links = await self._reader.extract(job.page, job.response)
        await self._wait_for_requisites(links)
        try:
            outcome, loader = await self._load(job)
        except BrowserUnavailable as error:
            self._give_up_browser(error)
            self._settle_without_browser(job)
            return
        passes = (self._passes.pop(job.key) or 0) + 1
        has_passes_left = passes < MAX_PASSES
        if isinstance(outcome, RenderFailure):
            if outcome is RenderFailure.BROWSER_EXITED and has_passes_left:
                self._passes[job.key] = passes
            else:
                job.has_paid = False
                self._settle_plain(job, _STATES[outcome])
            return
        found = await self._findings.add(
            job.key, job.page, job.response, links, outcome, loader.requisites
        )
        needed = _needed_by(job, loader, found.has_text)
        if needed and has_passes_left:
            self._passes[job.key] = passes
            job.needed = needed
            return
        job.has_paid = found.has_paid
        if job.page.rendering == RenderState.AGAIN:
            self._settle_plain(job, RenderState.PAID)
            return
        records = await self._outcomes.prepare(job.page, job.page.url + job.route, outcome)
        if self._may_settle(job):
            self._outcomes.keep(job.key, job.page, job.body, records, found)
        else:
            for each in records:
                each.close()

    async def _wait_for_requisites(self, links: Links) -> None:
        """Tabs are costly, so a page takes none while what its source embeds is in our queue."""
        with trio.move_on_after(MAX_WAIT_SECONDS):
            for url, kind in links.items():
                while kind is Kind.REQUISITE and self._resources.is_coming_here(url):
                    await trio.sleep(POLL_SECONDS)

    async def _load(self, job: _Job) -> tuple[Rendering | RenderFailure, PageLoader]:
        async with self._tabs:
            if not self._policy.has_browser:
                raise BrowserUnavailable("it has failed another page")
            deadline = trio.current_time() + MAX_WAIT_SECONDS
            loader = PageLoader(
                job.page, job.response, self._resources, self._fetcher, self._decode, deadline
            )
            url = job.page.url + job.route
            outcome = await self._browser.render(
                url, loader.load, self._shared.settings.screenshots
            )
        self._tab_freed.set()
        return outcome, loader

    async def _decode(self, response: Response) -> bytes:
        return await self._recorder.parse(
            response, lambda: response.content(MAX_RESOURCE_BYTES + 1)
        )

    def _give_up_browser(self, error: BrowserUnavailable) -> None:
        if self._policy.has_browser:
            self._policy.has_browser = False
            remedy = "Name another with --browser."
            if isinstance(error, NoSandbox):
                remedy = "For sites that you trust, --no-browser-sandbox runs it without one."
            log.warning("No page is rendered: %s. %s", error, remedy)

    def _settle_without_browser(self, job: _Job) -> None:
        is_shell = job.outline is not None and job.outline.is_shell
        is_sample = self._shared.settings.render_mode == "auto" and not is_shell
        is_sample &= job.page.rendering == RenderState.ON_TRIAL
        self._settle_plain(job, RenderState.PASSED_OVER if is_sample else RenderState.NO_BROWSER)

    def _settle_plain(self, job: _Job, state: RenderState) -> None:
        if job.page.rendering == RenderState.AGAIN:
            state = RenderState.PAID  # It keeps the rendering that it has.
        # Only a page that has been held back is delivered now. A route has nothing to deliver.
        if job.route or job.page.rendering not in AWAITS_RENDERING:
            if self._is_due(job.key, job.page):
                self._outcomes.keep_plain(job.key, job.page, None, state)
        elif self._may_settle(job):
            self._outcomes.keep_plain(job.key, job.page, job.body, state)

    def _may_settle(self, job: _Job) -> bool:
        """If the program could not read the page's capture, this has it fetched again."""
        if not self._is_due(job.key, job.page):
            return False
        if self._outcomes.can_deliver(job.body):
            return True
        self._resources.fetch_again(job.capture)
        return False

    def _is_due(self, key: bytes, page: Record) -> bool:
        """Whether the visit is still owed. Its partition may have moved, or a recrawl begun."""
        now = self._crawldb.due_for_rendering(key)
        return now is not None and now.round == page.round

    async def _close_when_idle(self) -> None:
        while True:
            await self._tab_freed.wait()
            with trio.move_on_after(IDLE_SECONDS) as idle:
                while True:
                    await self._tab_freed.wait()
                    idle.relative_deadline = IDLE_SECONDS
            if not self._tabs.borrowed_tokens:
                self._browser.stop()


def _needed_by(job: _Job, loader: PageLoader, has_text: bool) -> Request | None:
    """A request that was held up, and that the page is no good without.

    A page waits for another site that is away, often an advertiser, only if it stays blank.
    """
    is_blank = job.outline is not None and job.outline.is_shell and not has_text
    domain = domain_of(job.host)
    for request, cause in loader.held_up.items():
        is_own = domain_of(split(request.url)[1]) == domain
        if is_own or is_blank or cause is not Progress.HOST_AWAY:
            return request
    return None
