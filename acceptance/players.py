"""pywb and ReplayWeb.page, each showing archived pages in its own frame under Chromium."""

import shutil
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from nginx import free_port, nginx, server

from acceptance import CACHE
from acceptance.browser import PATIENCE_SECONDS, PLAYER_HOST, profile, view
from acceptance.crawling import run_swarm
from acceptance.processes import installed, run

_REPLAYWEB_PAGE = """<!doctype html><meta charset="utf-8"><script src="ui.js"></script>
<body style="margin: 0; height: 100vh"><replay-app-main></replay-app-main>"""
# ReplayWeb.page shows this element in place of an archive that it cannot read.
_REPLAYWEB_ERROR = ".has-text-danger"


class Player:
    """A replay tool with an archive loaded. `address(url, timestamp)` is where it shows a page."""

    def __init__(self, name, context, address, error_selector=None):
        self.name = name
        self._context = context
        self._address = address
        self._error_selector = error_selector

    def open(self, url, at=None):
        """Returns the `View` of an archived URL: the latest capture, or the nearest to `at`.

        A time is 14 digits in UTC, as `Crawl.dates` and `View.date` give it.
        """
        return view(self._context, self._address(url, at or ""), self._archived_frame)

    @contextmanager
    def frame(self, url):
        """Yields Playwright's frame of an archived page, for a test that clicks or types."""
        with self._context.new_page() as tab:
            yield self._archived_frame(tab, self._address(url, ""))

    @contextmanager
    def front_page(self):
        """Yields a tab that shows the archive with no page chosen: ReplayWeb.page's page list."""
        with self._context.new_page() as tab:
            tab.goto(self._address("", ""))
            yield tab

    def _archived_frame(self, tab, address):
        """Returns the frame with the archived page. Both players mark its URL with `mp_`."""
        downloads = []
        tab.on("download", lambda download: downloads.append(download.url))
        tab.goto(address)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            for frame in tab.main_frame.child_frames:
                if "mp_/" in frame.url:
                    return frame
            assert not downloads, f"the player gives a download, not a page: {downloads}"
            if self._error_selector:
                errors = tab.locator(self._error_selector).all_inner_texts()
                assert not any(errors), f"the player does not open the archive: {errors}"
            tab.wait_for_timeout(100)
        raise AssertionError(f"the player shows no page at {tab.url}")


@contextmanager
def pywb(browser, warcs, folder):
    """Replays WARC files, which pywb indexes by its own `wb-manager add`."""
    programs = installed(CACHE / "pywb/bin")
    folder.mkdir(parents=True, exist_ok=True)
    run(programs / "wb-manager", "init", "c", cwd=folder)
    run(programs / "wb-manager", "add", "c", *warcs, cwd=folder)
    port = free_port()

    def address(url, timestamp):
        return f"http://{PLAYER_HOST}:{port}/c/{timestamp}{'/' if timestamp else ''}{url}"

    command = [str(programs / "wayback"), "-b", "127.0.0.1", "-p", str(port)]
    with server(command, ("127.0.0.1", port), folder), profile(browser) as context:
        yield Player("pywb", context, address)


@contextmanager
def replaywebpage(browser, wacz, folder):
    """Replays a WACZ file, which ReplayWeb.page reads from a web server by range requests."""
    root = folder / "root"
    shutil.copytree(installed(CACHE / "replaywebpage"), root)
    shutil.copy(wacz, root / "archive.wacz")
    # The player puts its Flash emulator in every page, but its package leaves that script out.
    (root / "ruffle").mkdir()
    (root / "ruffle/ruffle.js").touch()
    (root / "index.html").write_text(_REPLAYWEB_PAGE)
    with nginx(folder, f"root {root};") as site, profile(browser) as context:
        home = site.url("/", PLAYER_HOST)

        def address(url, timestamp):
            place = urlencode({"view": "pages", "url": url, "ts": timestamp})
            return f"{home}?{urlencode({'source': home + 'archive.wacz'})}#{place}"

        # The first load of an archive can lose a race with the service worker, so start that first.
        with context.new_page() as tab:
            tab.goto(home)
            tab.wait_for_function("navigator.serviceWorker.controller")
        yield Player("ReplayWeb.page", context, address, _REPLAYWEB_ERROR)


PLAYERS = ("pywb", "replaywebpage")


def replay(name, browser, crawl_folder, folder):
    """Returns the context manager of one of `PLAYERS`, fed with a crawl as a user would feed it."""
    if name == "pywb":
        return pywb(browser, sorted(crawl_folder.rglob("*.warc.gz")), folder)
    run_swarm("export", "wacz", crawl_folder, "--out", folder / "export.wacz")
    return replaywebpage(browser, folder / "export.wacz", folder)


def reference_wacz(warcs, path):
    """Packs WARC files with Webrecorder's own `wacz`, to compare our export with."""
    run(installed(CACHE / "wacz/bin/wacz"), "create", "--detect-pages", "-o", path, *warcs)
    return path
