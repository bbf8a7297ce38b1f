"""What every application tells a test: its address, its real content and its access log."""

import re
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx

LOG_SECONDS = 30
# The format of benches/nginx.py, which our Apache writes too.
NGINX_LOG = r"^\S+ \S+ (?P<status>\d{3}) \S+ (?P<path>/.*)$"


class Article(NamedTuple):
    """A page that someone wrote. No other has its `sentence`, or shows the file `picture`."""

    name: str
    url: str
    sentence: str
    picture: str = ""


class Request(NamedTuple):
    """A line of an access log."""

    status: int
    url: str


@dataclass
class Site:
    """An application that is being served on loopback.

    `articles` and `files` are what a crawl must get. The files are given as URLs.
    """

    origin: str
    log: Path
    log_format: str = NGINX_LOG
    articles: list[Article] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def url(self, path="/"):
        return self.origin + path

    def is_action(self, url):
        """Says whether a page is an edit, history, login or sort view, and so not content."""
        return "?" in url

    def take_requests(self):
        """Returns the requests since the last call, from the server's own log."""
        # A server logs a request after it answers. Once this one is logged, so are the others.
        marker = f"/{uuid.uuid4().hex}.txt"
        httpx.get(self.url(marker), trust_env=False, timeout=LOG_SECONDS)
        deadline = time.monotonic() + LOG_SECONDS
        while marker not in (text := self.log.read_text(errors="replace")):
            assert time.monotonic() < deadline, f"the server does not write to {self.log}"
            time.sleep(0.02)
        self.log.write_text("")
        return [
            Request(int(line["status"]), self.url(line["path"]))
            for line in re.finditer(self.log_format, text, re.MULTILINE)
            if line["path"] != marker
        ]
