"""Opens each archived page in the browser, and gathers what it asks for in vain.

    result = trio.run(check, archive, find_browser())

A page is opened as the crawl renders it: until it has settled, and scrolled to its end. What it
would load only after a click is not seen.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urldefrag

import trio

from swarm.archive.catalog import CaptureListing
from swarm.archive.collection import Collection
from swarm.archive.replay.lookup import Answer, Cause, Lookup
from swarm.archive.warc.record import DOM_URI
from swarm.archive.warc.surt import surt
from swarm.browser.browser import Browser, open_browser
from swarm.browser.page_load import RenderFailure
from swarm.browser.requests import PageRequest, Resource

# A page spends most of its time settling, so this many keep a core busy.
PAGES_AT_ONCE = 4
# Later gaps are counted and not listed. This many take some 30 MB.
MAX_LISTED_GAPS = 100_000

_SHOWN_BODY_BYTES = 200
_HTML_TYPES = ("text/html", "application/xhtml+xml")


class Gap(NamedTuple):
    """A request that the archive does not answer with just what it asks for."""

    url: str
    method: str
    body: str  # The start of a POST's, which tells it from others to the same URL.
    kind: str  # Such as "script", "image" or "xhr"; "navigation" for a page that moves on.
    cause: Cause
    status: int | None  # The site's answer, if the archive has one.


class CheckedPage(NamedTuple):
    """One page after its replay. `failure` says why the browser could not finish it."""

    url: str
    timestamp: str
    gaps: list[Gap]
    failure: RenderFailure | None

    @property
    def is_whole(self) -> bool:
        return not self.failure and not any(gap.cause.is_missing for gap in self.gaps)


@dataclass
class ReplayResult:
    """The totals of a check, and in `listed` its pages that have a gap or did not open."""

    pages: int = 0
    whole_pages: int = 0
    unopened_pages: int = 0
    gaps: Counter[Cause] = field(default_factory=Counter)  # Once for each page that has them.
    listed: list[CheckedPage] = field(default_factory=list)
    unlisted_pages: int = 0
    faults: int = 0  # Damage in the files, behind which there may be more pages.
    # What is really missing has room of its own, so that a 404 on every page cannot crowd it out.
    _listed_gaps: Counter[bool] = field(default_factory=Counter)

    @property
    def clean(self) -> bool:
        return self.whole_pages == self.pages and not self.faults

    def add(self, page: CheckedPage) -> None:
        self.pages += 1
        if page.is_whole:
            self.whole_pages += 1
        if page.failure:
            self.unopened_pages += 1
        self.gaps.update(gap.cause for gap in page.gaps)
        if not page.gaps and not page.failure:
            return
        if self._listed_gaps[page.is_whole] < MAX_LISTED_GAPS:
            self._listed_gaps[page.is_whole] += len(page.gaps) or 1
            self.listed.append(page)
        else:
            self.unlisted_pages += 1


async def check(
    archive: Collection,
    program: Path,
    sandbox: bool = True,
    on_progress: Callable[[ReplayResult], object] = lambda result: None,
) -> ReplayResult:
    """Checks the selected pages: by default, the latest version of each. All else serves them."""
    result = ReplayResult()
    lookup = Lookup(archive)
    pages = _pages(archive)

    async def work(browser: Browser) -> None:
        for url, capture in pages:
            page = await _open(browser, lookup, url, capture)
            if page.failure is RenderFailure.BROWSER_EXITED:  # Another page may have done that.
                page = await _open(browser, lookup, url, capture)
            if page.failure is not RenderFailure.NOT_A_PAGE:  # It is a download.
                result.add(page)
                on_progress(result)

    async with open_browser(program, sandbox) as browser, trio.open_nursery() as nursery:
        for _ in range(PAGES_AT_ONCE):
            nursery.start_soon(work, browser)
    result.listed.sort(key=lambda page: (page.is_whole, page.url, page.timestamp))
    return result


def _pages(archive: Collection) -> Iterator[tuple[str, CaptureListing]]:
    """Each address to open, with the capture of its HTML. A `#/` route shares that with others."""
    pattern, route = urldefrag(archive.selection.url or "*")
    selected = archive.unselected().select(pattern, archive.as_of or "now")
    for capture, original in selected.chosen():
        if not original or original.media_type not in _HTML_TYPES or capture.method != "GET":
            continue
        if capture.url.startswith(DOM_URI) or not archive.read(capture).is_visited_page:
            continue
        if route:
            yield f"{capture.url}#{route}", capture
            continue
        yield capture.url, capture
        renderings = archive.catalog().keyed(surt(f"{DOM_URI}{capture.url}#"))
        routes = (each.url.removeprefix(DOM_URI) for _, each in renderings)
        for url in dict.fromkeys(routes):
            if urldefrag(url).url == capture.url:
                yield url, capture


async def _open(browser: Browser, lookup: Lookup, url: str, page: CaptureListing) -> CheckedPage:
    gaps: dict[Gap, None] = {}

    def look_up(request: PageRequest) -> Answer:
        answer = lookup.answer(request, page)
        if answer.cause and not request.is_browsers_own:
            status = answer.document.status if answer.document else None
            body = request.body[:_SHOWN_BODY_BYTES].decode(errors="replace")
            gap = Gap(request.url, request.method, body, request.kind.lower(), answer.cause, status)
            gaps[gap] = None
        return answer

    async def load(request: PageRequest) -> Resource | None:
        resource = look_up(request).resource()
        return resource and _readable_by(request.headers.get("origin"), resource)

    outcome = await browser.render(url, load)
    if isinstance(outcome, RenderFailure):
        return CheckedPage(url, page.timestamp, sorted(gaps, key=str), outcome)
    for target in outcome.navigations:
        look_up(PageRequest(urldefrag(target).url, "GET", b"", {}, "Navigation"))
    return CheckedPage(url, page.timestamp, sorted(gaps, key=str), None)


def _readable_by(origin: str | None, resource: Resource) -> Resource:
    """A player serves all from one origin, so a capture needs no CORS headers to be read."""
    if origin is None:
        return resource
    allowed = {"access-control-allow-origin": origin, "access-control-allow-credentials": "true"}
    headers = [each for each in resource.headers if each[0].lower() not in allowed]
    return resource._replace(headers=[*headers, *allowed.items()])
