"""What the synthetic web answers to a request. It does no I/O, and waits for nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import formatdate, mktime_tz, parsedate_tz
from functools import lru_cache
from random import Random

from swarm.lab.synthetic import bodies
from swarm.lab.synthetic.chance import Chance, around
from swarm.lab.synthetic.changes import ChangeSchedule
from swarm.lab.synthetic.graphs import HTML, PDF, PNG, PRIVATE, Graph, Page, has_robots
from swarm.lab.synthetic.spec import WebSpec

Origins = Callable[[int], str]
"""Where each host is served, which the links on a page must agree with."""

NO_ANSWER = 0
"""The status of a request whose connection broke, or whose client gave up."""

_FAULTS = (500, 503, NO_ANSWER)
# What surrounds the words and links of a page.
_FRAME_BYTES = {HTML: 200, PDF: 600}
_LINK_BYTES = 32
# The last rank of any vocabulary is far below this, so a title is a word of no other page.
_FIRST_TITLE = 2**32


@dataclass(frozen=True, slots=True)
class LoggedRequest:
    """One request, as the web's log records it."""

    start: float
    end: float
    client: str
    url: str
    status: int
    modified: int | None
    """The Unix time of the version that was served or confirmed."""


@dataclass(slots=True)
class SyntheticResponse:
    """A response to send. `modified` is the Unix time of the version that it is about."""

    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes = b""
    modified: int | None = None


class Responder:
    """The logic of the web's servers, which the transport and the HTTP server share.

    It answers with pages, robots.txt, 304s and 404s, and injects the errors that the spec asks for.
    """

    def __init__(self, spec: WebSpec, graph: Graph, clock: Callable[[], float]) -> None:
        self._spec = spec
        self._graph = graph
        self._clock = clock
        self._chance = Chance(spec.seed)
        self._changes = ChangeSchedule(spec, self._chance)
        self._failed: set[Page] = set()

    def latency(self, page: Page) -> float:
        spec = self._spec
        return around(spec.latency, spec.spread, self._chance.share(f"latency {_label(page)}"))

    def allows(self, page: Page) -> bool:
        """Whether the host's robots.txt lets a crawler fetch the page."""
        host, target = page
        return not (target.startswith(PRIVATE) and has_robots(self._spec, self._chance, host))

    def change_rate(self, page: Page) -> float:
        return self._changes.rate(_label(page))

    def changed_at(self, page: Page, now: float) -> int:
        return self._changes.latest(_label(page), now)

    def answer(
        self, page: Page, headers: Mapping[bytes, bytes], origins: Origins
    ) -> SyntheticResponse:
        """`headers` are the request's, with lower-case names."""
        if fault := self._fault(page):
            return fault
        host, target = page
        if target == "/robots.txt" and has_robots(self._spec, self._chance, host):
            delay = f"Crawl-delay: {self._spec.crawl_delay:g}\n" if self._spec.crawl_delay else ""
            return plain(200, f"User-agent: *\nDisallow: {PRIVATE}\n{delay}")
        media_type = self._graph.media_type(page)
        if media_type is None:
            return plain(404, "No such page.\n")
        modified = self.changed_at(page, self._clock())
        version = self._version(page, modified)
        tag = b'"%016x"' % version
        fields = [(b"ETag", tag), (b"Last-Modified", _http_date(modified))]
        if _is_unchanged(headers, tag, modified):
            return SyntheticResponse(304, fields, b"", modified)
        body = self._body(page, media_type, version, origins)
        declared = b"text/html; charset=utf-8" if media_type == HTML else media_type.encode()
        fields += [(b"Content-Type", declared), (b"Content-Length", b"%d" % len(body))]
        return SyntheticResponse(200, fields, body, modified)

    def words(self, page: Page, media_type: str) -> list[str]:
        if media_type == PNG:
            return []
        version = self._version(page, self.changed_at(page, self._clock()))
        link_count = len(self._graph.links(page)) if media_type == HTML else 0
        runs = self._runs(media_type, version, link_count)
        return [self._title(page), *" ".join(runs).split()]

    def _fault(self, page: Page) -> SyntheticResponse | None:
        """A page that fails does so the first time that anyone asks, and never again."""
        errors = self._spec.errors
        if not errors or page in self._failed:
            return None
        share = self._chance.share(f"error {_label(page)}")
        if share >= errors:
            return None
        self._failed.add(page)
        return plain(_FAULTS[int(share / errors * len(_FAULTS))], "Try again.\n")

    def _body(self, page: Page, media_type: str, version: int, origins: Origins) -> bytes:
        if media_type == PNG:
            return bodies.png(Random(version), self._size(PNG, version))
        if media_type == PDF:
            return bodies.pdf(self._title(page), self._runs(PDF, version, 0))
        links = self._graph.links(page)
        anchors = bodies.anchors(
            # A target that starts with two slashes would read as a host.
            target if host == page[0] and target[:2] != "//" else origins(host) + target
            for host, target in links
        )
        return bodies.html(self._title(page), self._runs(HTML, version, len(links)), anchors)

    def _runs(self, media_type: str, version: int, link_count: int) -> list[str]:
        """The paragraphs that fill what the markup and the links leave of a page's size."""
        size = self._size(media_type, version) - _FRAME_BYTES[media_type] - link_count * _LINK_BYTES
        return bodies.paragraphs(Random(version), size, self._spec.vocabulary, self._spec.zipf)

    def _size(self, media_type: str, version: int) -> int:
        spec = self._spec
        mean = spec.size if media_type == HTML or spec.media_size is None else spec.media_size
        return int(around(mean, spec.spread, version / 2**64))

    def _title(self, page: Page) -> str:
        return bodies.word(_FIRST_TITLE + self._chance.number(f"title {_label(page)}"))

    def _version(self, page: Page, modified: int) -> int:
        """A number for one version of a page, which is its ETag and seeds its size and words."""
        return self._chance.number(f"version {modified} {_label(page)}")


def plain(status: int, text: str) -> SyntheticResponse:
    body = text.encode()
    fields = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body))]
    return SyntheticResponse(status, fields, body)


def _label(page: Page) -> str:
    """The page's name in the labels of `Chance`."""
    host, target = page
    return f"{host}{target}"


@lru_cache(maxsize=16)
def _http_date(time: int) -> bytes:
    return formatdate(time, usegmt=True).encode()


def _is_unchanged(headers: Mapping[bytes, bytes], tag: bytes, modified: int) -> bool:
    if (tags := headers.get(b"if-none-match")) is not None:
        return tag in tags or tags == b"*"
    since = headers.get(b"if-modified-since")
    date = since and parsedate_tz(since.decode("latin-1"))
    return bool(date and date[0] <= 9999 and modified <= mktime_tz(date))
