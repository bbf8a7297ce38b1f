"""Answers the requests of one page in the browser, and keeps that page away from what is not its.

A page's request becomes a plain GET wherever that will do, so that all the pages of a site share
one capture of it. Only if the answer is plainly not what the page wanted is it asked for again,
with the page's own headers.

The crawl sends the user's cookies and logins with every request to their site, and it may be let
through to this machine. So a page of another site may embed such a URL, as it could with no script,
but may not post to it or read it.
"""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

import trio

from swarm.agent.model.records import Record
from swarm.agent.rendering.resources import Progress, Resources
from swarm.agent.visit.gate.options import is_local
from swarm.browser.requests import MAX_RESOURCE_BYTES, PageRequest, Resource
from swarm.web.domains import domain_of
from swarm.web.extract.links import is_playlist
from swarm.web.fetch.fetcher import Fetcher
from swarm.web.http.request import Request
from swarm.web.http.response import Response
from swarm.web.urls import normalise, split

# The answers that a page gets from an address that it polls. One that polls faster than the crawl
# may fetch would never settle, and would fill its host's queue.
MAX_POLLS = 3

# What a page may embed from a site at which the crawl is logged in.
_EMBEDDED_KINDS = ("Image", "Media", "Font", "Stylesheet", "Script", "Document")
# The browser or the crawl sets these, or they differ with each request and mean nothing.
_NOT_THE_PAGES = re.compile(
    r"(?:sec|if|proxy)-.*|accept-(?:encoding|language)|user-agent|referer|cookie|host|range"
    r"|connection|content-length|priority|pragma|cache-control|upgrade-insecure-requests"
    r"|baggage|.*trace.*|.*(?:request|correlation)-id"
)
_KEY_HEADER = re.compile(r"authorization|.*api-?key")
# A server says these to a request that lacks a header.
_INCOMPLETE_REQUEST = (400, 401, 403, 406, 415)


class PageLoader:
    """The `load` function for one rendering of one page, whose own capture is `document`.

    `decode` gives a response's content. After `deadline`, whatever is not at hand is held up.
    """

    def __init__(
        self,
        page: Record,
        document: Response,
        resources: Resources,
        fetcher: Fetcher,
        decode: Callable[[Response], Awaitable[bytes]],
        deadline: float,
    ) -> None:
        self.requisites: dict[str, None] = {}  # The URLs that it loaded and nothing had led to.
        self.held_up: dict[Request, Progress] = {}  # What it went without, and why.
        self._page = page
        self._document = document
        self._resources = resources
        self._fetcher = fetcher
        self._decode = decode
        self._deadline = deadline
        self._polls: Counter[tuple[str, bytes]] = Counter()  # By polled URL and body.

    async def load(self, asked: PageRequest) -> Resource | None:
        url = normalise(asked.url)
        if (
            url is None
            or asked.is_browsers_own
            or "prefetch" in asked.headers.get("sec-purpose", "")
        ):
            return None
        if asked.kind == "Document" and url == self._page.url:
            return await self._resource(self._document, self._fetcher.cookies_for_scripts(url))
        if not self._may_reach(url, asked):
            return None
        if polled := asked.polled_url:
            self._polls[polled, asked.body] += 1
            if self._polls[polled, asked.body] > MAX_POLLS:
                return None
        headers = sorted(each for each in asked.headers.items() if not _is_ours(each[0]))
        own = Request(url, asked.method, asked.body, tuple(headers))
        has_key = any(_KEY_HEADER.fullmatch(name) for name, _ in headers)
        request = own if asked.method != "GET" or has_key else Request(url)
        response = await self._get(request, asked.kind)
        if response and request != own and _wants_headers(asked, url, response):
            response = await self._get(own, asked.kind)
        # The crawl takes a stream's best rendition from its playlist. A player would add others.
        if response is None or is_playlist(response):
            return None
        return await self._resource(response)

    def _may_reach(self, url: str, asked: PageRequest) -> bool:
        origin, host, _ = split(url)
        is_private = self._fetcher.may_have_session(host)
        if not (is_private or is_local(origin)):
            return True
        if is_private and asked.declares_change:
            return False
        # A request with CORS names its frame's origin, and its answer can be read.
        frame = asked.headers.get("origin")
        if frame is None and asked.method == "GET" and asked.kind in _EMBEDDED_KINDS:
            return True
        askers = [self._page.url, normalise(frame) if frame else self._page.url]
        if is_private:
            return all(each and domain_of(split(each)[1]) == domain_of(host) for each in askers)
        return all(each and is_local(split(each)[0]) for each in askers)

    async def _get(self, request: Request, kind: str) -> Response | None:
        resources = self._resources
        is_new = resources.poll(request) is Progress.UNKNOWN
        if not resources.add(self._page, request, kind):
            return None
        found: Response | Progress = Progress.SETTLED
        if kind != "Media":  # It is archived, and the page does not need it to show itself.
            found = Progress.COMING
            with trio.move_on_at(self._deadline):
                found = await resources.get(request)
        if isinstance(found, Progress) and found is not Progress.SETTLED:
            self.held_up[request] = found
        if is_new and (kind == "Media" or (isinstance(found, Response) and found.status < 300)):
            self.requisites[request.url] = None
        return found if isinstance(found, Response) else None

    async def _resource(self, response: Response, cookies: Sequence[str] = ()) -> Resource | None:
        content = await self._decode(response)
        if len(content) > MAX_RESOURCE_BYTES:
            return None
        fields = response.parsed.fields
        headers = [(name, value) for name, values in fields.items() for value in values]
        # The page is to see the cookies that we send now, such as a token that it must echo.
        headers = [each for each in headers if each[0] != "set-cookie"] if cookies else headers
        headers += [("set-cookie", f"{pair}; Path=/") for pair in cookies]
        return Resource(response.status, headers, content)


def _is_ours(header: str) -> bool:
    return bool(_NOT_THE_PAGES.fullmatch(header))


def _wants_headers(asked: PageRequest, url: str, response: Response) -> bool:
    """Whether the answer to a plain GET shows that the page's own headers matter."""
    origin = asked.headers.get("origin")
    if origin and origin != split(url)[0] and not response.header("access-control-allow-origin"):
        return response.status < 400 or response.status in _INCOMPLETE_REQUEST
    if asked.kind not in ("XHR", "Fetch"):
        return False
    wants_json = asked.headers.get("accept", "").startswith("application/json")
    is_page = response.status == 200 and response.media_type == "text/html"
    return response.status in _INCOMPLETE_REQUEST or (wants_json and is_page)
