"""A tab whose requests are all paused for us to answer, in a browser context of its own.

Opening a tab, or taking it to another site, starts a process and costs several times what a simple
page does. So a tab serves a run of pages from one origin, and is wiped between them. Closing its
context ends whatever its pages have started, even an endless loop.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import trio

from swarm.browser.devtools import CallFailed, DevTools, Disconnected, Fields, Listener
from swarm.browser.requests import MAX_RESOURCE_BYTES, Resource, fulfilment

WIDTH = 1280
HEIGHT = 1600
# A tab is closed after so many pages, which keeps its process from growing.
MAX_PAGES_A_TAB = 50
# A page that holds up its own unloading for longer has its tab closed.
WIPE_SECONDS = 5

_WATCH_SCRIPT = files("swarm.browser").joinpath("watch.js").read_text("utf-8")
# Between pages a tab shows this path of its origin. The request for it never leaves this module.
_BLANK_PATH = "/swarm-blank-page"
_BLANK_PAGE = Resource(200, [("Content-Type", "text/html")], b"<link rel=icon href=data:,>")


class Tab:
    """One tab, and the frames of its page that run in other processes."""

    def __init__(self, devtools: DevTools, origin: str) -> None:
        self.devtools = devtools
        self.origin = origin
        self.session = ""
        self.main_frame = ""
        self.frame_sessions: dict[str, None] = {}
        self._context = ""
        self._pages = 0
        self._listener: Listener = self._handle_between_pages

    async def open(self) -> None:
        """Does nothing if it is open already."""
        if self.session:
            return
        context = await self._ask_browser("Target.createBrowserContext", disposeOnDetach=True)
        self._context = context["browserContextId"]
        in_context = {"browserContextId": self._context}
        await self._ask_browser("Browser.setDownloadBehavior", behavior="deny", **in_context)
        target = await self._ask_browser(
            "Target.createTarget", url="about:blank", width=WIDTH, height=HEIGHT, **in_context
        )
        self.main_frame = target["targetId"]
        attached = await self._ask_browser(
            "Target.attachToTarget", targetId=self.main_frame, flatten=True
        )
        self.session = attached["sessionId"]
        self._intercept(self.session)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Within the block the listener gets the tab's events, and must `answer` its requests."""
        self._listener = listener
        try:
            yield
        finally:
            self._listener = self._handle_between_pages

    def answer(self, session: str, paused: Fields, resource: Resource | None) -> None:
        """Gives a paused request its resource, or makes it fail."""
        request = paused["requestId"]
        if resource is None or len(resource.body) > MAX_RESOURCE_BYTES:
            # After this error, unlike others, a page that tried to leave stays as it is.
            self.devtools.send(
                session, "Fetch.failRequest", requestId=request, errorReason="Aborted"
            )
        else:
            self.devtools.send(
                session, "Fetch.fulfillRequest", requestId=request, **fulfilment(resource)
            )

    async def wipe(self) -> bool:
        """Unloads the page and clears what it has stored. Returns whether another may follow."""
        self._pages += 1
        if self._pages >= MAX_PAGES_A_TAB:
            return False
        call, blank = self.devtools.call, self.origin + _BLANK_PATH
        with trio.move_on_after(WIPE_SECONDS):
            try:
                await call(self.session, "Page.navigate", url=blank)
                script = "sessionStorage.clear(); name = ''; location.href"
                shown = await call(self.session, "Runtime.evaluate", expression=script)
                await call(
                    self.session,
                    "Storage.clearDataForOrigin",
                    origin=self.origin,
                    storageTypes="cookies,local_storage,indexeddb,cache_storage,service_workers",
                )
            except (CallFailed, Disconnected):
                return False
            return bool(shown["result"].get("value") == blank)
        return False

    def close(self) -> None:
        for session in (self.session, *self.frame_sessions):
            self.devtools.listeners.pop(session, None)
        self.devtools.send("", "Target.disposeBrowserContext", browserContextId=self._context)

    def _intercept(self, session: str) -> None:
        """Has the requests of a page or a frame, and of its workers, paused for us to answer."""
        send = self.devtools.send
        self.devtools.listeners[session] = self._handle
        send(session, "Fetch.enable")
        send(session, "Page.enable")
        send(session, "Page.addScriptToEvaluateOnNewDocument", source=_WATCH_SCRIPT)
        send(
            session,
            "Target.setAutoAttach",
            autoAttach=True,
            waitForDebuggerOnStart=True,
            flatten=True,
        )

    def _handle(self, session: str, event: str, fields: Fields) -> None:
        match event:
            case "Page.javascriptDialogOpening":
                self.devtools.send(session, "Page.handleJavaScriptDialog", accept=False)
            case "Target.attachedToTarget":
                self._start_target(fields["sessionId"], fields["targetInfo"]["type"])
            case "Target.detachedFromTarget":
                self.frame_sessions.pop(fields["sessionId"], None)
                self.devtools.listeners.pop(fields["sessionId"], None)
            case _:
                self._listener(session, event, fields)

    def _start_target(self, session: str, kind: str) -> None:
        """A new frame or worker waits until we let it run."""
        if kind == "iframe":
            self.frame_sessions[session] = None
            self._intercept(session)
        # A service worker never runs, since it would only stand between the page and us.
        if kind != "service_worker":
            self.devtools.send(session, "Runtime.runIfWaitingForDebugger")

    def _handle_between_pages(self, session: str, event: str, fields: Fields) -> None:
        if event == "Fetch.requestPaused":
            is_blank = fields["request"]["url"] == self.origin + _BLANK_PATH
            self.answer(session, fields, _BLANK_PAGE if is_blank else None)

    async def _ask_browser(self, method: str, **fields: Any) -> Fields:
        return await self.devtools.call("", method, **fields)
