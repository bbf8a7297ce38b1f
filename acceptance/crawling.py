"""Running `swarm` as a user would, held to loopback, and measuring what it got."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import swarm.archive
from acceptance import ROOT
from acceptance.apps.site import Request, Site

# This ends a crawl that is lost in an application's machinery. The wikis have under 150 real pages.
MAX_PAGES = 400
# A crawler asks every site for these, so their absence is no wrong guess.
WELL_KNOWN = ("/robots.txt", "/sitemap.xml", "/favicon.ico")
# Behind a proxy Swarm still looks a name up, to see whether it is private. This keeps it from that.
OUTSIDE = r"^https?://(?!127\.0\.0\.[123][:/])"
LOOPBACK_HOSTS = "127.0.0.1,127.0.0.2,127.0.0.3"
_WRITTEN_LINK = re.compile(r"""(?:\b(?:href|src)=["']|url\(["']?)([^"'>)]+)""")


class _Refusal(BaseHTTPRequestHandler):
    """A proxy's answer to every request: 403."""

    def do_GET(self):
        self.send_response(403)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_CONNECT = do_HEAD = do_POST = do_GET

    def log_message(self, *details):
        pass


@contextmanager
def refusing_proxy():
    """Yields the environment variables that send all but loopback to a proxy that refuses it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Refusal) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_port}"
        try:
            yield {"http_proxy": address, "https_proxy": address, "no_proxy": LOOPBACK_HOSTS}
        finally:
            proxy.shutdown()


@contextmanager
def started_swarm(*arguments, **options):
    """Yields the process of this checkout's `swarm` command. The options are those of `Popen`."""
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    with (
        refusing_proxy() as proxy_variables,
        subprocess.Popen(
            [sys.executable, "-m", "swarm", *map(str, arguments)],
            cwd=ROOT,
            env=inherited | proxy_variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def run_swarm(*arguments, codes=(0,)):
    """Runs the command, which must exit with one of `codes`, and returns all that it printed."""
    with started_swarm(*arguments) as process:
        out, errors = process.communicate()
    assert process.returncode in codes, f"exit {process.returncode}:\n{out}{errors}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, errors)


def replay_check(folder):
    """Returns the result of `swarm verify --replay --json`, be it clean or not."""
    return json.loads(run_swarm("verify", "--replay", folder, "--json", codes=(0, 1)).stdout)


def recrawl(first, out, *options):
    """Copies a crawl to `out`, and runs its next round there."""
    shutil.copytree(first.folder, out)
    # Players tell captures apart by the second.
    time.sleep(1)
    return crawl(first.site, out, "--recrawl", *options)


def crawl(site, out, *options, seeds=None, max_pages=MAX_PAGES):
    """Crawls a site from its front page, with no delay and otherwise the default options."""
    site.take_requests()
    limits = ["--delay", "0", "--max-pages", max_pages, "--exclude", OUTSIDE]
    done = run_swarm("crawl", *(seeds or [site.url()]), "--out", out, *limits, *options)
    requests = site.take_requests()
    status = json.loads(run_swarm("status", "--out", out, "--json").stdout)
    return Crawl(site, Path(out), done.stdout + done.stderr, status, requests)


@dataclass
class Crawl:
    """One finished run of `swarm crawl`.

    `summary` is what it printed, `status` is `swarm status --json`, and `requests` is the
    server's log of the run. The rest is read from the folder, and so covers every round.
    """

    site: Site
    folder: Path
    summary: str
    status: dict
    requests: list[Request]

    @cached_property
    def archive(self):
        return swarm.archive.open(self.folder)

    @cached_property
    def captures(self):
        """The index entries of the site's own URLs."""
        return [each for each in self.archive.captures() if each.url.startswith(self.site.url())]

    @cached_property
    def pages(self):
        """The URLs that gave HTML with status 200."""
        return {c.url for c in self.captures if c.status == 200 and c.media_type == "text/html"}

    def dates(self, url):
        """Returns the times at which a URL was captured, oldest first."""
        return sorted(each.timestamp for each in self._captures_of(url))

    def missing_articles(self, articles=None):
        """Returns the articles that have no capture with their own text, as a refusal has not."""
        return [
            article.url
            for article in articles or self.site.articles
            if not any(
                article.sentence in self.archive.read(capture).text
                for capture in self._captures_of(article.url)
            )
        ]

    def missing_files(self):
        fetched = {unquote(each.url) for each in self.captures if each.status == 200}
        return [url for url in self.site.files if unquote(url) not in fetched]

    def action_pages(self):
        return sorted(url for url in self.pages if self.site.is_action(url))

    def missed_guesses(self):
        """Returns the requests that got 404 although no page or style sheet links their URL."""
        missed = [
            request.url
            for request in self.requests
            if request.status == 404 and urlsplit(request.url).path not in WELL_KNOWN
        ]
        return [url for url in missed if unquote(url) not in self._written_links]

    @cached_property
    def _written_links(self):
        links = set()
        for capture in self.captures:
            if capture.media_type in ("text/html", "text/css"):
                written = set(_WRITTEN_LINK.findall(self.archive.read(capture).text))
                for link in {html.unescape(urldefrag(each).url) for each in written}:
                    links.add(unquote(urljoin(capture.url, link)))
        return links

    def _captures_of(self, url):
        return [each for each in self.captures if unquote(each.url) == unquote(url)]
