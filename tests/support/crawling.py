"""Runs one real agent against a test's own web: on loopback sockets, or made up in virtual time."""

import inspect
import io
import socket
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import httpx
import trio
import trio.testing

from swarm.agent.admin.outcomes import outcome_of
from swarm.agent.admin.statistics import Statistics
from swarm.agent.agent import open_agent
from swarm.agent.launch import Launch
from swarm.agent.model.wire import decode_trusted
from swarm.agent.world import Web, World
from swarm.archive.storage.disk import Disk
from swarm.archive.warc.reader import records
from swarm.lab.sim.disk import SimulatedDisk
from swarm.lab.sim.network import Network
from swarm.web.seeds.lists import parse_seed, read_seeds

EPOCH = 1_700_000_000
# On real sockets the clock runs this much faster, so that back-off takes no time to speak of.
SPEED = 40


@dataclass
class Crawl:
    folder: object
    statistics: Statistics
    outcomes: dict  # By URL.
    seconds: float

    @property
    def problems(self):
        return {url: each.reason for url, each in self.outcomes.items() if _is_problem(each)}

    def records(self, url):
        """The archive's responses for `url`."""
        found = (each for path in self.folder.glob("*.warc.gz") for each in records(path))
        return [each for each in found if each.kind == "response" and each.url == url]


def _is_problem(outcome):
    return outcome.reason and not outcome.url.endswith("/sitemap.xml")


def crawl_sockets(folder, *seeds, names=("a.test", "b.test"), **options):
    """Only `names` resolve, to 127.0.0.1, which is then allowed."""

    async def resolver(host):
        if host not in names:
            raise no_such_name()
        return ["127.0.0.1"]

    defaults = {"delay": 0, "timeout": 30 * SPEED, "allow_private": ("127.0.0.1",)}
    clock = trio.testing.MockClock(rate=SPEED)
    web, disk = Web(None, resolver), Disk(durable=False)
    return trio.run(_crawl, folder, seeds, defaults | options, web, disk, clock=clock)


def no_such_name():
    return socket.gaierror(socket.EAI_NONAME, "Name or service not known")


def no_resolver():
    return socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")


class Hit(NamedTuple):
    start: float
    end: float
    url: str


class MadeUpWeb(httpx.AsyncBaseTransport):
    """Routes are by URL, by path, or "*". Each is HTML, a status, a response or an exception; a
    list of these to play in turn; or a function, async or not, from the URL to any of them.
    """

    def __init__(self, routes, addresses=None):
        self.routes, self.hits = routes, []
        self.request = None  # The latest, for a route to look at.
        self._addresses = addresses or (lambda host: _public_address(host))

    @property
    def urls(self):
        """Those asked for, less robots.txt and the guessed sitemap."""
        return [h.url for h in self.hits if not h.url.endswith(("/robots.txt", "/sitemap.xml"))]

    def times(self, text=""):
        return [hit.start for hit in self.hits if text in hit.url]

    def gaps(self, text=""):
        hits = [hit for hit in self.hits if text in hit.url]
        return [round(b.start - a.end, 6) for a, b in zip(hits, hits[1:], strict=False)]  # noqa: RUF007

    def crawl(self, folder, *seeds, **options):
        """Each run's clock starts at 0, and `hits` afresh."""
        self.hits = []
        clock = trio.testing.MockClock(autojump_threshold=0)
        web = Web(self, self._resolve)
        return trio.run(_crawl, folder, seeds, options, web, SimulatedDisk(), clock=clock)

    async def _resolve(self, host):
        return [self._addresses(host)]

    async def handle_async_request(self, request):
        url, start = str(request.url), trio.current_time()
        self.request = request
        keys = [url, request.url.raw_path.decode()]
        keys += [] if url.endswith(("/robots.txt", "/sitemap.xml")) else ["*"]
        answer = next((self.routes[key] for key in keys if key in self.routes), 404)
        try:
            while callable(answer) or isinstance(answer, list) or inspect.isawaitable(answer):
                if isinstance(answer, list):
                    answer = answer.pop(0) if len(answer) > 1 else answer[0]
                else:
                    answer = answer(url) if callable(answer) else await answer
        finally:
            self.hits.append(Hit(start, trio.current_time(), url))
        if isinstance(answer, Exception):
            raise answer
        if isinstance(answer, httpx.Response):
            return answer
        return (
            httpx.Response(answer) if isinstance(answer, int) else httpx.Response(200, html=answer)
        )


def _public_address(host):
    """One of its own for each name. Nothing is ever dialled."""
    return "11." + ".".join(map(str, Random(host).randbytes(3)))


def links(*targets):
    return "".join(f'<a href="{target}">link</a>' for target in targets)


def answer(status, body=b"", **headers):
    return httpx.Response(
        status, content=body, headers={k.replace("_", "-"): v for k, v in headers.items()}
    )


def moved(location):
    return answer(301, location=location)


async def _crawl(folder, seeds, options, web, disk):
    options, network, started = dict(options), Network(Random(1)), trio.current_time()
    launch = Launch(
        folder=folder,
        named=[parse_seed(seed) for seed in seeds],
        listed=list(read_seeds(io.BytesIO("\n".join(options.pop("listed", ())).encode()), print)),
        lists=options.pop("lists", ()),
        retry_failed=options.pop("retry_failed", False),
        refetch_lost=options.pop("refetch_lost", False),
        recrawl=options.pop("recrawl", False),
        priority=options.pop("priority", None),
        options=options,
    )
    stop_after, since = options.pop("stop_after", 10**6), options.pop("since", 0)
    browser = options.pop("with_browser", lambda settings: None)
    random = Random(options.pop("random", 1))  # It gives the agent and the crawl their names.
    world = World(
        open_bus=lambda: network.open_bus("127.0.0.1:1"),
        web=lambda settings: web,
        browser=browser,
        disk=disk,
        clock=lambda: EPOCH + since + trio.current_time() - started,
        random=random,
    )
    async with open_agent(launch, world) as agent:
        with trio.move_on_after(stop_after):
            await agent.finished.wait()
        seconds = trio.current_time() - started
        agent.stop()
        await agent.finished.wait()
        outcomes, start = {}, b""
        while start is not None:
            some, start = agent.perform("records", {"start": start})
            outcomes |= {
                each.url: each for each in (outcome_of(decode_trusted(value)) for _, value in some)
            }
        return Crawl(folder, agent.statistics(), outcomes, seconds)
