"""A made-up web that stands in for the real one behind the resolver and the transport.

Every page is a function of the spec, its URL and the time, so a run repeats exactly, in any
process, and a billion pages cost no memory.
"""

import math
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

import httpx
import trio

from swarm.errors import UsageError
from swarm.lab.synthetic import truth
from swarm.lab.synthetic.chance import Chance
from swarm.lab.synthetic.farm import WithFarm
from swarm.lab.synthetic.graphfile import FileGraph
from swarm.lab.synthetic.graphs import HTML, Graph, Page, RandomGraph, Tree, has_robots
from swarm.lab.synthetic.responder import NO_ANSWER, LoggedRequest, Responder
from swarm.lab.synthetic.server import Served, serve
from swarm.lab.synthetic.spec import WebSpec
from swarm.web.urls import split

# From here to 100.63.255.255 every address counts as public. None is ever dialled.
_FIRST_ADDRESS = IPv4Address("11.0.0.1")


class SyntheticWeb:
    """A generated web: a `resolver` and a `transport` to crawl it with, and the truth about it."""

    def __init__(self, spec: WebSpec, *, log: bool = False) -> None:
        self.spec = spec
        self.log: list[LoggedRequest] = []
        """With `log=True`, each request to a `transport`, in the order of their ends."""
        self.clock: Callable[[], float] = time.time
        """The Unix time by which pages change. A simulation puts its own here."""
        self._logging = log
        chance = self._chance = Chance(spec.seed)
        self._honest = _make_graph(spec, chance)
        self._graph: Graph = (
            WithFarm(self._honest, spec, chance) if spec.farm_pages else self._honest
        )
        self._responder = Responder(spec, self._graph, lambda: self.clock())
        self.hosts = self._graph.hosts
        self.seeds = [self._url(page) for page in self._graph.starts]

    @classmethod
    def parse(
        cls,
        text: str,
        graph: str | Path | None = None,
        start: Iterable[str] = (),
        *,
        log: bool = False,
    ) -> Self:
        """Reads `powerlaw,pages=1e5,seed=1`. `graph` and `start` name a file and pages in it."""
        return cls(WebSpec.parse(text, None if graph is None else str(graph), start), log=log)

    def host(self, number: int) -> str:
        """The name of a host. Generated ones are numbered from the largest down."""
        return split(self._graph.origin(range(self.hosts)[number]) + "/")[1]

    async def resolver(self, host: str) -> list[str]:
        await trio.lowlevel.checkpoint()
        number = self._graph.find_name(host)
        if number is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [str(_FIRST_ADDRESS + number % self._address_count)]

    def transport(self, client: str = "") -> httpx.AsyncBaseTransport:
        """`client` names its requests in the log."""
        log = self.log if self._logging else None
        return _Transport(self._graph, self._responder, client, log)

    def serve(self, *, names: bool = False) -> AbstractContextManager[Served]:
        """Serves HTTP on loopback from a thread.

        Hosts are 127.x.y.z literals, or with `names`, names that only `Served.resolver` knows.
        """
        return serve(self._graph, self._responder, lambda: self._depths, self._address_count, names)

    @cached_property
    def depths(self) -> dict[str, int]:
        """Each reachable URL's distance in links from a start page."""
        return {self._url(page): depth for page, depth in self._depths.items()}

    @cached_property
    def reachable(self) -> frozenset[str]:
        """The pages that a perfect crawl gets, obeying robots.txt and going anywhere."""
        return frozenset(self.depths)

    @cached_property
    def pagerank(self) -> dict[str, float]:
        """The true PageRank of each reachable page, as if there were no farm. It adds up to 1."""
        pages = [(host, target) for host, target in self._depths if host < self._honest.hosts]
        return dict(zip(map(self._url, pages), truth.pagerank(self._honest, pages), strict=True))

    def most_linked(self, count: int) -> frozenset[str]:
        """The `count` reachable pages that the most pages link to."""
        if not count:
            return frozenset()
        backlinks = Counter(link for url in self.depths for link in dict.fromkeys(self.links(url)))
        return frozenset(sorted(self.depths, key=lambda url: -backlinks[url])[:count])

    def has_page(self, url: str) -> bool:
        """Whether the web answers this URL with a page, allowed or not."""
        origin, _, target = split(url)
        host = self._graph.find(origin)
        return host is not None and self._graph.media_type((host, target)) is not None

    def allows(self, host: str, target: str) -> bool:
        """Whether the robots.txt of the host with this name allows a path."""
        number = self._graph.find_name(host)
        return number is None or self._responder.allows((number, target))

    def crawl_delay(self, host: str) -> float:
        """The `Crawl-delay` in the robots.txt of the host with this name, or 0."""
        number = self._graph.find_name(host)
        if number is None or not has_robots(self.spec, self._chance, number):
            return 0.0
        return self.spec.crawl_delay

    def links(self, url: str) -> list[str]:
        """In the page's order, with its repeats."""
        page, media_type = self._find(url)
        return [self._url(link) for link in self._graph.links(page)] if media_type == HTML else []

    def words(self, url: str) -> list[str]:
        """The words in the page's body now. The first is its title, and on no other page."""
        return self._responder.words(*self._find(url))

    def in_farm(self, url: str) -> bool:
        host = self._graph.find(split(url)[0])
        return host is not None and host >= self._honest.hosts

    def change_rate(self, url: str) -> float:
        """Changes a second."""
        return self._responder.change_rate(self._find(url)[0])

    def changed_at(self, url: str, now: float | None = None) -> int:
        """The Unix time of the last change: a copy is fresh if its logged `modified` is this."""
        return self._responder.changed_at(self._find(url)[0], self.clock() if now is None else now)

    @cached_property
    def _depths(self) -> dict[Page, int]:
        return truth.depths(self._graph, self._responder.allows)

    @property
    def _address_count(self) -> int:
        return math.ceil(self.hosts / self.spec.hosts_per_ip)

    def _url(self, page: Page) -> str:
        host, target = page
        return self._graph.origin(host) + target

    def _find(self, url: str) -> tuple[Page, str]:
        origin, _, target = split(url)
        host = self._graph.find(origin)
        if host is None or (media_type := self._graph.media_type((host, target))) is None:
            raise UsageError(f"{url} is not a page of this web")
        return (host, target), media_type


def _make_graph(spec: WebSpec, chance: Chance) -> Graph:
    if spec.path:
        return FileGraph(Path(spec.path), spec)
    if spec.graph in ("tree", "chain"):
        return Tree(spec, chance, children=spec.links if spec.graph == "tree" else 1)
    return RandomGraph(spec, chance, power_law=spec.graph == "powerlaw")


class _Transport(httpx.AsyncBaseTransport):
    """An httpx transport that answers from the `Responder`, after the page's latency."""

    def __init__(
        self, graph: Graph, responder: Responder, client: str, log: list[LoggedRequest] | None
    ) -> None:
        self._graph = graph
        self._responder = responder
        self._client = client
        self._log = log

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        origin = f"{url.scheme}://{url.netloc.decode()}"
        target = url.raw_path.decode()
        host = self._graph.find(origin)
        if host is None:
            await trio.lowlevel.checkpoint()
            raise httpx.ConnectError(f"{origin} is not on the synthetic web", request=request)
        page = (host, target)
        start = trio.current_time()
        status = NO_ANSWER  # What the log says if the client gives up first.
        modified = None
        try:
            await trio.sleep(self._responder.latency(page))
            headers = {name.lower(): value for name, value in request.headers.raw}
            answer = self._responder.answer(page, headers, self._graph.origin)
            status = answer.status
            modified = answer.modified
        finally:
            if self._log is not None:
                end = trio.current_time()
                self._log.append(
                    LoggedRequest(start, end, self._client, origin + target, status, modified)
                )
        if status == NO_ANSWER:
            raise httpx.ReadError("the connection was reset", request=request)
        body = httpx.ByteStream(b"" if request.method == "HEAD" else answer.body)
        return httpx.Response(status, headers=answer.headers, stream=body)
