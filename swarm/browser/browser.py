"""Renders pages in a browser that starts when it is first needed, and again if it dies.

    async with open_browser(find_browser()) as browser:
        rendering = await browser.render(url, load)

`load` answers each request of the page, its first included. Several pages may be rendered at once.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import trio

from swarm.browser.devtools import DevTools, Disconnected
from swarm.browser.page_load import PageLoad, RenderFailure, Rendering
from swarm.browser.process import run_browser
from swarm.browser.requests import Loader
from swarm.browser.tab import Tab
from swarm.errors import SwarmError, ungroup

# A cold start on a busy machine takes a few seconds.
START_SECONDS = 60
# A browser that takes longer to answer for itself is hung, whatever its pages are doing.
HUNG_SECONDS = 30
# Tabs that wait for another page of their origin, at some 50 MB each.
MAX_IDLE_TABS = 4

# The end of what the browser has logged, which says why it would not start.
_LOG_BYTES = 4096


class BrowserUnavailable(SwarmError):
    """The browser does not start. The message says why."""


class NoSandbox(BrowserUnavailable):
    """The system does not let the browser set up its sandbox, as many containers do not."""


@asynccontextmanager
async def open_browser(program: Path, sandbox: bool = True) -> AsyncIterator["Browser"]:
    """The browser is gone when the block ends. An error of the block comes out as itself."""
    try:
        async with trio.open_nursery() as nursery:
            yield Browser(nursery, program, sandbox)
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = ungroup(group)
    else:
        return
    raise error


class Browser:
    """A browser that runs on demand."""

    def __init__(self, nursery: trio.Nursery, program: Path, sandbox: bool) -> None:
        self.starts = 0
        self._nursery = nursery
        self._program = program
        self._sandbox = sandbox
        self._starting = trio.Lock()
        self._devtools: DevTools | None = None
        self._running = trio.CancelScope()
        self._idle_tabs: list[Tab] = []  # The one that was used last is last.
        self._log = b""

    async def render(
        self, url: str, load: Loader, screenshot: bool = False
    ) -> Rendering | RenderFailure:
        """A page's fault is a value. Raises `BrowserUnavailable` if the browser does not start."""
        devtools = await self._connect()
        parts = urlsplit(url)
        tab = self._take_tab(devtools, f"{parts.scheme}://{parts.netloc}")
        is_reusable = False
        try:
            outcome = await PageLoad(tab, load).render(url, screenshot)
            is_reusable = isinstance(outcome, Rendering) and await tab.wipe()
        finally:
            if is_reusable:
                self._keep_tab(tab)
            else:
                tab.close()
        if outcome is RenderFailure.TOO_SLOW and not await _answers(devtools, HUNG_SECONDS):
            if devtools is self._devtools:
                self.stop()
            return RenderFailure.BROWSER_EXITED
        return outcome

    def stop(self) -> None:
        """Ends the browser, and so gives its memory back. The next page starts another."""
        self._running.cancel()
        self._devtools = None

    def _take_tab(self, devtools: DevTools, origin: str) -> Tab:
        for tab in self._idle_tabs:
            if tab.origin == origin and tab.devtools is devtools:
                self._idle_tabs.remove(tab)
                return tab
        return Tab(devtools, origin)

    def _keep_tab(self, tab: Tab) -> None:
        self._idle_tabs.append(tab)
        if len(self._idle_tabs) > MAX_IDLE_TABS:
            self._idle_tabs.pop(0).close()

    async def _connect(self) -> DevTools:
        async with self._starting:
            if self._devtools is None or self._devtools.is_closed:
                self.starts += 1
                self._running = trio.CancelScope()
                self._log = b""
                exited = trio.Event()
                try:
                    devtools = await self._nursery.start(self._run, self._running, exited)
                except OSError as error:  # In some containers, root may not become `nobody`.
                    raise BrowserUnavailable(f"{self._program} does not start: {error}") from None
                assert isinstance(devtools, DevTools)
                self._devtools = devtools
                if not await _answers(devtools, START_SECONDS):
                    with trio.move_on_after(1):  # For the rest of its log.
                        await exited.wait()
                    self.stop()
                    raise self._why_unavailable()
            return self._devtools

    async def _run(
        self, scope: trio.CancelScope, exited: trio.Event, task_status: trio.TaskStatus[DevTools]
    ) -> None:
        with scope:
            async with run_browser(self._program, self._sandbox) as process:
                assert process.stdin and process.stdout and process.stderr
                devtools = DevTools(process.stdin, process.stdout)
                task_status.started(devtools)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._keep_log, process.stderr)
                    await devtools.run()
                    nursery.cancel_scope.relative_deadline = 0.5
        exited.set()

    async def _keep_log(self, stream: trio.abc.ReceiveStream) -> None:
        async for data in stream:
            self._log = (self._log + data)[-_LOG_BYTES:]

    def _why_unavailable(self) -> BrowserUnavailable:
        log = self._log.decode(errors="replace").strip()
        if self._sandbox and ("sandbox" in log.lower() or "namespace" in log):
            return NoSandbox(f"{self._program} cannot set up its sandbox on this system")
        reason = log.splitlines()[-1][-200:] if log else "it does not answer as Chromium does"
        return BrowserUnavailable(f"{self._program} does not start: {reason!r}")


async def _answers(devtools: DevTools, seconds: float) -> bool:
    with trio.move_on_after(seconds):
        try:
            await devtools.call("", "Browser.getVersion")
        except Disconnected:
            return False
        return True
    return False
