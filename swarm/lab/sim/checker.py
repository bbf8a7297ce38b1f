"""Watches a simulation from the outside, and stops it at the first broken invariant."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import trio

from swarm.agent.settings import Settings
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.exchange import messages
from swarm.exchange.messages import Receipt, Safe
from swarm.exchange.modes import Mode
from swarm.lab.sim.disk import SimulatedDisk
from swarm.lab.sim.result import Fetch, WebRequest
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.ring.failure_detector import ABSENT_SECONDS, SUSPECT_SECONDS

# After the network is cut or mended, the agents get this long to notice before the rate counts.
DETECTION_SECONDS = ABSENT_SECONDS + 2 * SUSPECT_SECONDS
# Sums of times are not exact, so a limit may be missed by this much.
_SLACK = 1e-6
# No acknowledgement is larger, and decoding the larger messages would be slow.
_MAX_ACKNOWLEDGEMENT_BYTES = 4096


class BrokenInvariant(AssertionError):
    """The swarm has done what it promises not to."""


class Checker:
    """The oracle of a simulation: it sees each request and message, and checks the invariants.

    Some faults excuse a repeated fetch or a shorter delay, so the simulation tells it of each.
    """

    def __init__(self, web: SyntheticWeb, settings: Settings) -> None:
        self.fetches: list[Fetch] = []
        self.requests: list[WebRequest] = []
        self.agents = 0
        self.interrupted = False  # An agent has died or stopped, so a page may be fetched again.
        self.elsewhere: Path | None = None  # The folder that stands in for object storage.
        self.repeats = False  # A cross-over or a takeover may have put a page in two archives.
        self.narrowed = False  # The script may have put some pages out of the crawl's reach.
        self._web = web
        self._settings = settings
        self._mode = Mode(settings.mode)
        self._served: set[str] = set()
        # Whether several agents may fetch from one host, so that only their joint rate is bounded.
        self._hosts_shared = self._mode is Mode.CROSSOVER or settings.key == "url"
        self._excused_until = -1.0
        self._free_at: dict[str, float] = {}  # By host, when the last request to it ended.
        # By host, a token bucket: the tokens that were left, and when.
        self._buckets: dict[str, tuple[float, float]] = {}
        # By receiver, sender and batch number, how many commits the receiver had made on taking it.
        self._taken: dict[tuple[str, str, int], int] = {}

    def note_crossover(self) -> None:
        """Notes that an agent has crossed over, and so fetches from its peer's hosts."""
        self._hosts_shared = self.repeats = True

    def note_cut(self) -> None:
        """Notes that the network was cut or mended, which agents need time to detect."""
        self._hosts_shared = self.repeats = True
        self._excused_until = trio.current_time() + DETECTION_SECONDS

    def request(self, host: str) -> None:
        """Checks politeness: the exact delay if a host has one client, and always the rate."""
        now = trio.current_time()
        delay = self._settings.delay
        if not delay:
            return
        if not self._hosts_shared and self._settings.connections == 1:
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
        """Notes a served page, and checks that it was allowed and is not a needless repeat."""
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
        """Checks custody: an agent must commit a batch before it calls the batch safe."""
        if len(payload) > _MAX_ACKNOWLEDGEMENT_BYTES:
            return
        kind = messages.type_of(payload)
        if kind is Receipt or kind is Safe:
            message = messages.decode(payload).message
            commits = disk.reached["commit"]
            if isinstance(message, Receipt) and message.taken:
                self._taken.setdefault((source, target, message.number), commits)
            elif (
                isinstance(message, Safe) and self._taken[source, target, message.number] == commits
            ):
                raise BrokenInvariant(f"{source} acknowledged a batch before its commit")

    def ended(self, how: str | None) -> None:
        """Checks that a crawl which calls itself complete has fetched every reachable page."""
        if (
            how == "complete"
            and self._exhaustive
            and (missed := self._web.reachable - self._served)
        ):
            raise BrokenInvariant(
                f"the crawl ended {len(missed)} pages early, such as {min(missed)}"
            )

    def archives(self, folders: Sequence[Path], whole: bool) -> tuple[Counter[str], ...]:
        """Checks the WARC files, and returns how often each agent has archived each page.

        `whole` says that the crawl is complete and has lost no disk, so no page may be missing.
        """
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
        """Whether the settings let the crawl get to every reachable page."""
        settings = self._settings
        narrowed = settings.scope != "all" or settings.include or settings.exclude
        return not (narrowed or self.narrowed or self._mode is Mode.FIREWALL)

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
