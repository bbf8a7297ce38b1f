"""The web that the released folders were crawled from, served as an HTTP proxy on loopback.

A crawl never stores its proxy, so the URLs stay the same whichever port is free. The folders in
`data/` hold these very bytes: do not change a page. Nothing here imports Swarm, so that any
release can be run against it.
"""

import threading
import time
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

PATIENCE_SECONDS = 60
# Where the killed swarm's agents listened. They are below the range that systems deal free ports
# from, so no other test is ever given one.
AGENT_PORTS = (27461, 27462, 27463)
LAST_MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"
ROBOTS = b"User-agent: *\nDisallow: /private\n"


class Page(NamedTuple):
    body: bytes
    etag: str | None = None
    last_modified: str | None = None


class Request(NamedTuple):
    url: str
    status: int


def html(title, *links):
    anchors = "".join(f'<a href="{link}">link</a>' for link in links)
    return f"<!doctype html><title>{title}</title><p>{title}</p>{anchors}".encode()


def many_sites():
    """Twelve sites in a ring. Each one's `/far` is linked only from the site before it."""
    pages = {}
    for number in range(12):
        site = f"http://site{number}.test"
        following = f"http://site{(number + 1) % 12}.test"
        links = {
            "/": ["/a", "/b", "/c", "/private", f"{following}/"],
            "/a": ["/", f"{following}/far"],
            "/b": ["/a"],
            "/c": ["/deep"],
            "/deep": ["/", "/b", f"{following}/a"],
            "/far": ["/"],
        }
        for path, targets in links.items():
            pages[site + path] = Page(html(site + path, *targets))
    return pages


def news_site(edition):
    """One site in its edition 1, 2 or 3, with a page for each way to change or to stay."""
    once = min(edition, 2)
    pages = {
        "/": Page(html("Home", "/etag", "/dated", "/plain", "/once", "/always"), etag='"home"'),
        "/etag": Page(html("Never changes, and has an ETag"), etag='"same"'),
        "/dated": Page(html("Never changes, and has a date"), last_modified=LAST_MODIFIED),
        "/plain": Page(html("Never changes, and has no validator")),
        "/once": Page(html(f"Changes once: {once}"), etag=f'"once-{once}"'),
        "/always": Page(html(f"Always changes: {edition}"), etag=f'"always-{edition}"'),
    }
    return {f"http://news.test{path}": page for path, page in pages.items()}


def chain_site():
    """Ten pages, each linked only from the one before, so that they come in one order."""
    urls = [f"http://chain.test/{number}" for number in range(10)]
    return {url: Page(html(url, *urls[n + 1 : n + 2])) for n, url in enumerate(urls)}


class Web(ThreadingHTTPServer):
    """Serves `pages`, and logs each answer other than robots.txt in `log`.

    With `pages_per_host`, a host's later requests hang until the server is closed.
    """

    request_queue_size = 64  # Every site may be dialled at the same moment.

    def __init__(self, pages, pages_per_host=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.proxy = f"http://127.0.0.1:{self.server_port}"
        self.pages = pages
        self.pages_per_host = pages_per_host
        self.log = []
        self.closing = threading.Event()

    def fetched(self):
        return Counter(request.url for request in list(self.log))

    def is_stalled(self, url):
        host = urlsplit(url).hostname
        answered = sum(urlsplit(request.url).hostname == host for request in list(self.log))
        return answered == self.pages_per_host


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web, url = self.server, self.path
        if url.endswith("/robots.txt"):
            self.answer(200, Page(ROBOTS), "text/plain")
            return
        if web.is_stalled(url):
            web.closing.wait()
            return
        page = web.pages.get(url)
        if page is None:
            status, page = 404, Page(html("No such page"))
        else:
            status = 304 if self.is_current(page) else 200
        web.log.append(Request(url, status))
        self.answer(status, page, "text/html")

    def is_current(self, page):
        if page.etag:
            return self.headers["If-None-Match"] == page.etag
        if page.last_modified:
            return self.headers["If-Modified-Since"] == page.last_modified
        return False

    def answer(self, status, page, media_type):
        self.send_response_only(status)
        if page.etag:
            self.send_header("ETag", page.etag)
        if page.last_modified:
            self.send_header("Last-Modified", page.last_modified)
        if status == 304:
            self.end_headers()
            return
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(page.body)))
        self.end_headers()
        self.wfile.write(page.body)


@contextmanager
def serve(pages, pages_per_host=None):
    with Web(pages, pages_per_host) as web:
        thread = threading.Thread(target=web.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield web
        finally:
            web.closing.set()
            web.shutdown()
            thread.join()


def until(condition):
    """Polls for what another process brings about."""
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.01)
