"""Watches a simulation from the outside, and stops it at the first broken invariant."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import httpx
import trio

from swarm.agent.settings import Settings
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.exchange import messages
from swarm.exchange.messages import Receipt, Safe
from swarm.exchange.modes import Mode
from swarm.lab.sim.disk import SimulatedDisk
from swarm.lab.sim.result import Fetch
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.failure_detector import ABSENT_SECONDS, SUSPECT_SECONDS

# After the network is cut or mended, the agents get this long to notice before the rate counts.
DETECTION_SECONDS = ABSENT_SECONDS + 2 * SUSPECT_SECONDS
_SLACK = 1e-6


class BrokenInvariant(AssertionError):
    """The swarm has done what it promises not to."""


class Checker:
    """The simulation tells it what has happened, since each fault excuses something."""

    def __init__(self, web: SyntheticWeb, settings: Settings) -> None:
        self.fetches: list[Fetch] = []
        self.agents = 0
        self.interrupted = False  # An agent has died or stopped, so a page may be fetched again.
        self.elsewhere: Path | None = None  # Where uploads go.
        self.repeats = False  # A guest or a takeover may have put a page in two archives.
        self._web, self._settings = web, settings
        self._mode = Mode(settings.mode)
        self._served: set[str] = set()
        self._shared = self._mode is Mode.CROSSOVER or settings.key == "url"
        self._excused_until = -1.0
        self._free_at: dict[str, float] = {}  # By host, when the last request to it ended.
        self._buckets: dict[str, tuple[float, float]] = {}
        self._taken: dict[tuple[str, str, int], int] = {}

    def note_guest(self) -> None:
        self._shared = self.repeats = True

    def note_cut(self) -> None:
        self._shared = self.repeats = True
        self._excused_until = trio.current_time() + DETECTION_SECONDS

    def request(self, host: str) -> None:
        """Polite as one: an exact gap with one client, and else a rate."""
        now, delay = trio.current_time(), self._settings.delay
        if not delay:
            return
        if not self._shared and self._settings.connections == 1:
            gap = now - self._free_at.get(host, -delay)
            if gap < delay - _SLACK:
                raise BrokenInvariant(f"at {now:.3f} s, {host} had a gap of only {gap:.3f} s")
        self._free_at[host] = now
        tokens, then = self._buckets.get(host, (self.agents, now))
        tokens = min(self.agents, tokens + (now - then) / delay) - 1
        if now <= self._excused_until:
            tokens = self.agents
        if tokens < -_SLACK:
            raise BrokenInvariant(f"at {now:.3f} s, {host} had more requests than its rate allows")
        self._buckets[host] = tokens, now

    def response(self, agent: int, host: str, url: str, status: int) -> None:
        now = self._free_at[host] = trio.current_time()
        if status not in (200, 304) or url.endswith("/robots.txt"):
            return
        if url not in self._web.reachable:
            raise BrokenInvariant(f"at {now:.3f} s, {url} was fetched though it is disallowed")
        if url in self._served and self._each_once and not self.interrupted:
            raise BrokenInvariant(f"at {now:.3f} s, {url} was fetched again with no fault")
        self._served.add(url)
        self.fetches.append(Fetch(now, agent, url))

    def message(self, source: str, target: str, payload: bytes, disk: SimulatedDisk) -> None:
        """Custody: an agent calls a batch safe only after a commit that came after taking it."""
        if len(payload) > 4096:  # No acknowledgement is, and decoding the rest would be slow.
            return
        kind = messages.type_of(payload)
        if kind is Receipt or kind is Safe:
            message, commits = messages.decode(payload).message, disk.reached["commit"]
            if isinstance(message, Receipt) and message.taken:
                self._taken.setdefault((source, target, message.number), commits)
            elif (
                isinstance(message, Safe) and self._taken[source, target, message.number] == commits
            ):
                raise BrokenInvariant(f"{source} acknowledged a batch before its commit")

    def ended(self, how: str | None) -> None:
        """Never early."""
        if (
            how == "complete"
            and self._exhaustive
            and (missed := self._web.reachable - self._served)
        ):
            raise BrokenInvariant(
                f"the crawl ended {len(missed)} pages early, such as {min(missed)}"
            )

    def archives(self, folders: Sequence[Path], whole: bool) -> tuple[Counter[str], ...]:
        """Checks what is on the disks. `whole`: the crawl is complete, and misses no disk."""
        found = tuple(self._pages(folder) for folder in folders)
        total: Counter[str] = Counter()
        for index, pages in enumerate(found):
            twice = [url for url, count in pages.items() if count > 1]
            if twice and not self._settings.continuous:
                raise BrokenInvariant(f"agent {index} archived {twice[0]} more than once")
            total += pages
        if self._each_once and (twice := [url for url, count in total.items() if count > 1]):
            raise BrokenInvariant(f"{twice[0]} is in two archives, with no guest and no takeover")
        uploaded = self._pages(self.elsewhere) if self.elsewhere else {}
        if whole and self._exhaustive and (lost := self._web.reachable - {*total, *uploaded}):
            raise BrokenInvariant(f"{len(lost)} pages are in no archive, such as {min(lost)}")
        most = self._settings.max_pages
        if most is not None and len(total) > most:
            raise BrokenInvariant(f"{len(total)} pages were archived, with a limit of {most}")
        return found

    @property
    def _each_once(self) -> bool:
        return not (self.repeats or self._mode is Mode.CROSSOVER or self._settings.continuous)

    @property
    def _exhaustive(self) -> bool:
        settings = self._settings
        narrowed = settings.scope != "all" or settings.include or settings.exclude
        return not (narrowed or self._mode is Mode.FIREWALL)

    def _pages(self, folder: Path) -> Counter[str]:
        if not any(folder.glob("*.warc.gz")):
            return Counter()
        report = verify([folder])
        if not report.clean:
            raise BrokenInvariant(f"an archive is not whole: {report.faults[0]}")
        return Counter(
            record.url
            for path in find_archives([folder])
            for record in records(path)
            if record.is_capture and record.url in self._served and record.response.status == 200
        )


class WatchedTransport(httpx.AsyncBaseTransport):
    def __init__(self, inner: httpx.AsyncBaseTransport, checker: Checker, agent: int) -> None:
        self._inner, self._checker, self._agent = inner, checker, agent

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.host
        self._checker.request(host)
        response = await self._inner.handle_async_request(request)
        self._checker.response(self._agent, host, str(request.url), response.status_code)
        return response
