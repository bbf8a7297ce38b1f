"""Chromium, cut off from every live site, and what it sees on a page."""

import shutil
import time
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from playwright.sync_api import sync_playwright

# Only a page that is stuck takes this long, even on a loaded machine.
PATIENCE_SECONDS = 60
# A page has settled once it has loaded and then had no request open for this long.
QUIET_SECONDS = 0.3
# A video that lacks a part may wait for ever and report no error, so it gets less patience.
DAMAGED_VIDEO_SECONDS = 10
# The browser reaches the players by this name. All else fails to resolve, 127.0.0.1 included, so
# a replay cannot take what it lacks from an application that is still running.
PLAYER_HOST = "localhost"
_FLAGS = [
    f"--host-resolver-rules=MAP {PLAYER_HOST} 127.0.0.1, MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
]

_INSPECT = """async () => {
    const images = [...document.images].filter(image => image.getAttribute('src'));
    images.forEach(image => image.loading = 'eager');
    await Promise.allSettled(images.map(image => image.decode()));
    // The rules of a sheet on disk may not be read. Its failure shows among the requests.
    const hasRules = link => {
        try { return link.sheet?.cssRules.length > 0 } catch { return true }
    };
    const styles = [...document.querySelectorAll('link[rel~=stylesheet]')];
    return {
        title: document.title,
        text: document.body?.innerText ?? '',
        date: window.wbinfo?.timestamp ?? null,
        links: [...document.links].map(link => link.href),
        styles: Object.fromEntries(styles.map(link => [link.href, hasRules(link)])),
        images: Object.fromEntries(images.map(image => [image.src, image.naturalWidth > 0])),
    };
}"""
_PLAY = """seconds => new Promise(resolve => {
    const video = document.querySelector('video');
    if (!video) return resolve(null);
    video.muted = true;
    video.playbackRate = 4;
    video.addEventListener('ended', () => resolve(video.videoWidth > 0));
    video.addEventListener('error', () => resolve(false), true);
    video.play().catch(() => resolve(false));
    setTimeout(() => resolve(false), seconds * 1000);
})"""


class Failure(NamedTuple):
    """A request that failed. `kind` is Chromium's, such as `image`, `stylesheet` or `script`."""

    kind: str
    reason: str
    url: str


@dataclass
class View:
    """What the browser made of one page.

    `styles` and `images` say for each URL whether it loaded. `date` is the capture's time
    according to the player, as 14 digits. `video_plays` says whether the first video played to
    its end, and is None on a page that has none.
    """

    title: str
    text: str
    date: str | None
    links: list[str]
    styles: dict[str, bool]
    images: dict[str, bool]
    video_plays: bool | None
    failed: list[Failure]

    @property
    def styles_loaded(self):
        """Whether the page has style sheets, and all of them loaded."""
        return bool(self.styles) and all(self.styles.values()) and not self._lost("stylesheet")

    @property
    def images_loaded(self):
        """Whether the page has images, and all of them loaded, those in its styles too."""
        return bool(self.images) and all(self.images.values()) and not self._lost("image")

    @property
    def unusable(self):
        """The styles and images that did not load, even if the player answered with status 200."""
        return [url for url, loaded in (self.styles | self.images).items() if not loaded]

    def _lost(self, kind):
        return any(failure.kind == kind for failure in self.failed)


@contextmanager
def chromium():
    """Yields the browser. A thread can have only one at a time, so tests share a fixture."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@contextmanager
def profile(browser):
    """Yields a browser context with empty storage."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield context


def _go_to(tab, url):
    tab.goto(url)
    return tab.main_frame


def view(context, url, navigate=_go_to):
    """Opens a URL in a new tab, and inspects the frame that `navigate(tab, url)` returns."""
    with context.new_page() as tab:
        traffic = _Traffic(tab)
        frame = navigate(tab, url)
        frame.wait_for_load_state("load")
        traffic.wait_until_quiet(frame)
        patience = DAMAGED_VIDEO_SECONDS if traffic.failures(frame) else PATIENCE_SECONDS
        video_plays = frame.evaluate(_PLAY, patience)
        seen = frame.evaluate(_INSPECT)
        return View(**seen, video_plays=video_plays, failed=traffic.failures(frame))


class _Traffic:
    """The requests of one tab. Those of a player's own frame are told apart from the page's."""

    def __init__(self, tab):
        self._tab = tab
        self._open = set()
        self._failed = []
        self._last_event = time.monotonic()
        tab.on("request", self._on_request)
        tab.on("response", self._on_response)
        tab.on("requestfinished", self._on_end)
        tab.on("requestfailed", self._on_failure)

    def failures(self, frame):
        by_url = {
            request.url: Failure(request.resource_type, reason, request.url)
            for request, reason in self._failed
            if _is_within(request.frame, frame)
        }
        return list(by_url.values())

    def wait_until_quiet(self, frame):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self._tab.wait_for_timeout(50)
            waiting = [request.url for request in self._open if _is_within(request.frame, frame)]
            if not waiting and time.monotonic() - self._last_event > QUIET_SECONDS:
                return
            assert time.monotonic() < deadline, f"the page does not settle: {waiting}"

    def _on_request(self, request):
        # The browser keeps the request for a video open for as long as it likes.
        if request.resource_type != "media":
            self._open.add(request)

    def _on_end(self, request):
        self._open.discard(request)
        self._last_event = time.monotonic()

    def _on_response(self, response):
        if response.status >= 400:
            self._failed.append((response.request, str(response.status)))
            self._on_end(response.request)

    def _on_failure(self, request):
        # The browser aborts a request that it no longer needs, as for the rest of a video.
        if request.failure != "net::ERR_ABORTED":
            self._failed.append((request, request.failure))
        self._on_end(request)


def _is_within(frame, ancestor):
    return frame is not None and (frame == ancestor or _is_within(frame.parent_frame, ancestor))
