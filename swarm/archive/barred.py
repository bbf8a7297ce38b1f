"""Tells from an archive's own robots.txt files whether a site has since barred a page."""

from typing import NamedTuple

from swarm.archive.catalog import CaptureListing, Catalog, read_record
from swarm.archive.storage.layout import AnyPath
from swarm.archive.warc.reader import warcinfo_of
from swarm.lru import LruCache
from swarm.web.extract.robots import ALLOW_ALL, MAX_ROBOTS_BYTES, Robots, product_token
from swarm.web.urls import normalise, split

# RFC 9309 asks that this many be followed.
MAX_REDIRECTS = 5
# Captures come in the order of their hosts, so only a host's few origins are needed at once.
_CACHED_ORIGINS = 16


class _Rules(NamedTuple):
    """An origin's rules, with the capture that they are from, if there is one."""

    robots: Robots = ALLOW_ALL
    capture: CaptureListing | None = None


class RobotsHistory:
    """The robots.txt rules of each origin, as last captured up to the timestamp `until`."""

    def __init__(self, catalog: Catalog, until: str) -> None:
        self._catalog = catalog
        self._until = until
        self._rules = LruCache[str, _Rules](_CACHED_ORIGINS)

    def has_since_barred(self, capture: CaptureListing) -> bool:
        """Whether the rules are later than the capture, and disallow its URL.

        A crawl that fetched the page after those rules was told to ignore them.
        """
        url = normalise(capture.url)
        if url is None:
            return False
        origin = split(url)[0]
        rules = self._rules.get(origin)
        if rules is None:
            rules = self._rules[origin] = self._read(f"{origin}/robots.txt")
        if rules.capture is None or rules.capture.order < capture.order:
            return False
        return not rules.robots.allows(url)

    def _read(self, url: str) -> _Rules:
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._last_answer(url)
            if answer is None:
                break
            capture, original = answer
            response = read_record(original).response
            if 200 <= response.status < 300:
                body = response.content(MAX_ROBOTS_BYTES + 1)
                return _Rules(Robots.parse(body, _token_of(capture.file), url), capture)
            location = response.header("location") if response.status < 400 else None
            if not (location and (target := normalise(location, url))):
                break
            url = target
        return _Rules()

    def _last_answer(self, url: str) -> tuple[CaptureListing, CaptureListing] | None:
        """The last capture that is no server error, and the one that has its body."""
        history = self._catalog.history(url)
        for capture in reversed(history.captures):
            if capture.url == url and capture.timestamp[:14] <= self._until:
                original = self._catalog.original(capture, history)
                if original and original.status != 429 and (original.status or 200) < 500:
                    return capture, original
        return None


def _token_of(file: AnyPath) -> str:
    """The name in robots.txt of the crawler that wrote the file, or "" if it does not say."""
    return product_token(warcinfo_of(file).get("http-header-user-agent", ""))
