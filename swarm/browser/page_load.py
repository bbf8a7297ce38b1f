"""One page in the browser, from its first request until it has settled and been read.

A page has *settled* when it has loaded, waits for no request and no short timer, and has left its
DOM alone for a moment. It is then scrolled to the bottom, and settles again after each time there.
"""

from base64 import b64decode
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

import trio

from swarm.browser.devtools import CallFailed, Disconnected, Fields, ReplyTooLong
from swarm.browser.requests import (
    Loader,
    Resource,
    preflight_answer,
    request_in,
)
from swarm.browser.tab import WIDTH, Tab
from swarm.errors import ungroup
from swarm.signals import Signal

# The page's own time. Its clock stands still while it waits for the caller to answer a request.
MAX_PAGE_SECONDS = 30
# With those waits, which for a polite crawl are a second or so for each new URL.
MAX_TOTAL_SECONDS = 900
# Of the page's own time. Scrolling then stops, so that a slow endless page is still read.
MAX_SCROLL_SECONDS = 20
# Later requests fail. A heavy news page makes 400.
MAX_REQUESTS = 1000
# Of the page and its frames together. It is as much HTML as the crawl reads of any page.
MAX_DOM_CHARS = 16 * 2**20
# Screens of an endless page, and the frames of a page, that are read.
MAX_SCROLLS = 40
MAX_FRAMES = 50
# Other addresses that a page may try to go to.
MAX_NAVIGATIONS = 10

MAX_SCREENSHOT_HEIGHT = 10_000

# A page that has done nothing for this long has settled.
_QUIET_SECONDS = 0.25
# So has one that has got nothing for this long, however busy its DOM is or often it is refused.
_RESTLESS_SECONDS = 3.0
_POLL_SECONDS = 0.05

_FORM_SUBMISSIONS = ("formSubmissionGet", "formSubmissionPost")


class Document(NamedTuple):
    """The DOM of a page or a frame, as HTML. Shadow roots are `<template shadowrootmode>`."""

    url: str  # With its fragment, and as the page's scripts have left it.
    html: str


class Rendering(NamedTuple):
    """What a page has become in the browser."""

    page: Document
    frames: tuple[Document, ...]
    navigations: tuple[str, ...]  # Where it tried to go instead. It was not let.
    screenshot: bytes  # A PNG, or empty if none was asked for.


class RenderFailure(StrEnum):
    """Why there is no rendering. Only the last may be the fault of another page."""

    NOT_A_PAGE = "not a page"
    TOO_SLOW = "too slow"
    TOO_LARGE = "DOM too large"
    CRASHED = "page crashed"
    BROWSER_EXITED = "browser exited"


class PageLoad:
    """The loading of one page in a blank tab. Call `render` once."""

    def __init__(self, tab: Tab, load: Loader) -> None:
        self._tab = tab
        self._devtools = tab.devtools
        self._load = load
        self._has_committed = False  # The page itself has arrived, after any redirects.
        self._submitting: set[str] = set()  # The frames whose next navigation is a form's.
        self._navigations: dict[str, None] = {}
        self._seconds = 0.0  # Of the page's own time.
        self._requests = 0
        self._served = 0  # Requests that were given a resource.
        self._unanswered = 0
        self._answered = Signal()
        self._outcome: Rendering | RenderFailure = RenderFailure.TOO_SLOW

    async def render(self, url: str, screenshot: bool) -> Rendering | RenderFailure:
        try:
            with trio.move_on_after(MAX_TOTAL_SECONDS):
                async with trio.open_nursery() as self._nursery:
                    self._nursery.start_soon(self._keep_time)
                    with self._tab.listening(self._handle):
                        self._end(await self._try_rendering(url, screenshot))
        except BaseExceptionGroup as group:
            raise ungroup(group) from None
        return self._outcome

    def _end(self, outcome: Rendering | RenderFailure) -> None:
        if not self._nursery.cancel_scope.cancel_called:
            self._outcome = outcome
            self._nursery.cancel_scope.cancel()

    async def _keep_time(self) -> None:
        """Counts steps and not the clock, so that a stall of our own is not charged to the page."""
        while self._seconds < MAX_PAGE_SECONDS and not self._devtools.is_closed:
            await trio.sleep(_QUIET_SECONDS)
            if not self._unanswered:
                self._seconds += _QUIET_SECONDS
        has_exited = self._devtools.is_closed
        self._end(RenderFailure.BROWSER_EXITED if has_exited else RenderFailure.TOO_SLOW)

    async def _try_rendering(self, url: str, screenshot: bool) -> Rendering | RenderFailure:
        try:
            await self._tab.open()
            navigation = await self._call("Page.navigate", url=url)
            if not self._has_committed and navigation.get("errorText"):
                return RenderFailure.NOT_A_PAGE
            await self._settle()
            await self._scroll()
            return await self._read(screenshot)
        except ReplyTooLong:
            return RenderFailure.TOO_LARGE
        except CallFailed:
            return RenderFailure.CRASHED
        except Disconnected:
            return RenderFailure.BROWSER_EXITED

    def _handle(self, session: str, event: str, fields: Fields) -> None:
        match event:
            case "Fetch.requestPaused" if self._requests >= MAX_REQUESTS:
                self._tab.answer(session, fields, None)
            case "Fetch.requestPaused":
                self._requests += 1
                self._unanswered += 1
                self._nursery.start_soon(self._answer, session, fields)
            case "Page.frameNavigated" if fields["frame"]["id"] == self._tab.main_frame:
                self._has_committed |= fields["frame"]["url"].startswith("http")
            case "Page.frameRequestedNavigation" if fields["reason"] in _FORM_SUBMISSIONS:
                self._submitting.add(fields["frameId"])
            case "Inspector.targetCrashed" if session == self._tab.session:
                self._end(RenderFailure.CRASHED)

    async def _answer(self, session: str, paused: Fields) -> None:
        resource = await self._resource_for(paused)
        self._tab.answer(session, paused, resource)
        if resource:
            self._served += 1
        self._unanswered -= 1
        self._answered.set()

    async def _resource_for(self, paused: Fields) -> Resource | None:
        if preflight := preflight_answer(paused):
            return preflight
        request = request_in(paused)
        if paused["resourceType"] == "Document":
            frame = paused["frameId"]
            if frame in self._submitting:
                self._submitting.remove(frame)
                return None
            if frame == self._tab.main_frame and self._has_committed:
                if request and len(self._navigations) < MAX_NAVIGATIONS:
                    self._navigations[request.url + paused["request"].get("urlFragment", "")] = None
                return None
        return await self._load(request) if request else None

    async def _settle(self) -> None:
        last: tuple[int, object] = (-1, None)
        served = -1
        quiet_at = restless_at = trio.current_time()
        while True:
            had_requests = self._unanswered > 0
            asked_at = trio.current_time()
            await self._answered.until(lambda: not self._unanswered)
            has_waited_long = trio.current_time() > asked_at + _QUIET_SECONDS
            progress = await self._evaluate("__swarm.progress()")
            now = trio.current_time()
            requests = self._requests
            if has_waited_long or self._served != served:
                served = self._served
                restless_at = now + _RESTLESS_SECONDS
            if had_requests or progress is None or (requests, progress) != last:
                quiet_at = now + _QUIET_SECONDS
            if now >= min(quiet_at, restless_at):
                return
            last = (requests, progress)
            await trio.sleep(_POLL_SECONDS)

    async def _scroll(self) -> None:
        """Goes down the page a screen at a time, for as long as the page grows.

        The bound is a distance and not a number of steps, which would depend on how soon requests
        are answered. So the replay of an endless page stops where its crawl did.
        """
        for _ in range(MAX_SCROLLS):
            has_moved = False
            while self._seconds < MAX_SCROLL_SECONDS and await self._scroll_a_screen():
                has_moved = True
            if not has_moved:
                return
            await self._settle()

    async def _scroll_a_screen(self) -> bool:
        return bool(await self._evaluate(f"__swarm.scroll({MAX_SCROLLS})"))

    async def _read(self, screenshot: bool) -> Rendering | RenderFailure:
        documents = await self._documents(self._tab.session)
        for session in list(self._tab.frame_sessions)[:MAX_FRAMES]:
            # A frame from another site may hang or be gone, and the page is good without it.
            with trio.move_on_after(_RESTLESS_SECONDS), suppress(CallFailed):
                documents += await self._documents(session)
            if _size(documents) > MAX_DOM_CHARS:
                break
        if _size(documents) > MAX_DOM_CHARS:
            return RenderFailure.TOO_LARGE
        page, *frames = documents
        picture = await self._screenshot() if screenshot else b""
        return Rendering(page, tuple(frames), tuple(self._navigations), picture)

    async def _documents(self, session: str) -> list[Document]:
        """The session's own document, and then those of the frames in the same process."""
        call = self._devtools.call
        top = (await call(session, "DOM.getDocument", depth=0))["root"]
        documents = [await self._document(session, top)]
        frames = (await call(session, "Page.getFrameTree"))["frameTree"].get("childFrames", [])
        while frames and len(documents) <= MAX_FRAMES and _size(documents) <= MAX_DOM_CHARS:
            frame = frames.pop(0)
            frames += frame.get("childFrames", [])
            with suppress(CallFailed):  # The page has removed it since.
                owner = await call(session, "DOM.getFrameOwner", frameId=frame["frame"]["id"])
                element = await call(
                    session, "DOM.describeNode", backendNodeId=owner["backendNodeId"], depth=0
                )
                if node := element["node"].get("contentDocument"):
                    documents.append(await self._document(session, node))
        return documents

    async def _document(self, session: str, node: Fields) -> Document:
        reply = await self._devtools.call(
            session, "DOM.getOuterHTML", backendNodeId=node["backendNodeId"], includeShadowDOM=True
        )
        # A frame that its parent has written has no address, and its links are the parent's.
        url = node["documentURL"] if node["documentURL"].startswith("http") else node["baseURL"]
        # A script can put half of a surrogate pair into the DOM, and UTF-8 has no such thing.
        return Document(url, reply["outerHTML"].encode(errors="replace").decode())

    async def _screenshot(self) -> bytes:
        await self._evaluate("scrollTo({top: 0, behavior: 'instant'})")
        size = (await self._call("Page.getLayoutMetrics"))["cssContentSize"]
        height = min(size["height"], MAX_SCREENSHOT_HEIGHT)
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": height, "scale": 1}
        reply = await self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return b64decode(reply["data"])

    async def _evaluate(self, expression: str) -> object:
        """The value of an expression in the page, or None if it throws."""
        reply = await self._call("Runtime.evaluate", expression=expression, awaitPromise=True)
        return None if "exceptionDetails" in reply else reply["result"].get("value")

    async def _call(self, method: str, **fields: Any) -> Fields:
        return await self._devtools.call(self._tab.session, method, **fields)


def _size(documents: list[Document]) -> int:
    return sum(len(document.html) for document in documents)
