"""Watches a simulation from the outside, and stops it at the first broken invariant.

It believes the web's log, the messages on the network and the files on the disks, and holds what
the agents say of themselves against those.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import trio

from swarm.agent import Statistics
from swarm.agent.settings import Settings
from swarm.archive.storage.layout import find_archives
from swarm.archive.warc.reader import records
from swarm.archive.warc.verify import verify
from swarm.exchange import messages
from swarm.exchange.messages import Receipt, Safe
from swarm.exchange.modes import Mode
from swarm.lab.sim.checker.errors import BrokenInvariant
from swarm.lab.sim.checker.excuses import Excuses
from swarm.lab.sim.checker.politeness import PolitenessCheck
from swarm.lab.sim.checker.reach import Reach
from swarm.lab.sim.disk import SimulatedDisk
from swarm.lab.sim.result import Fetch, WebRequest
from swarm.lab.sim.sites import ROBOTS_PATH, Sites
from swarm.lab.synthetic.responder import NO_ANSWER
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.urls import split

# A time that is worked out by subtraction may be off by this much.
_ROUNDING_SECONDS = 1e-9
_PAGE_STATUSES = (200, 304)
# Any other answer of the synthetic web is a passing trouble, after which the URL is asked again.
_FINAL_STATUSES = (*_PAGE_STATUSES, 404)


class Checker:
    """The oracle of a simulation: it sees each request, message and summary, and checks them.

    The simulation tells `excuses` of each fault, and `reach` of each change to the crawl.
    """

    def __init__(self, web: SyntheticWeb, sites: Sites, settings: Settings) -> None:
        self.fetches: list[Fetch] = []
        self.requests: list[WebRequest] = []
        self.agents = 0
        self.excuses = Excuses()
        self.reach = Reach(web, sites, settings)
        self.politeness = PolitenessCheck(self.reach, self.excuses)
        self.elsewhere: Path | None = None  # The folder that stands in for object storage.
        # For a fault that the simulation does not know of, a script may excuse every repeat.
        self.repeats = False
        self._web = web
        self._sites = sites
        self._rounds = 1
        self._answers: dict[str, list[WebRequest]] = defaultdict(list)  # Final ones, in this round.
        self._repeats_before = 0  # In earlier rounds.
        self._deleted_files: set[str] = set()
        self._vanished: set[str] = set()  # The URLs whose captures were deleted, and not made anew.
        # By agent, those of them that it has not been told to fetch again.
        self._unmended: dict[int, set[str]] = defaultdict(set)
        self._deletions: Counter[str] = Counter()  # By URL, how many of its captures were deleted.
        self._refetched: Counter[str] = Counter()  # By URL, how many lost ones were made anew.
        self._lost_records: set[str] = set()  # The URLs whose done records a restore has undone.
        self._first_answers: dict[str, list[WebRequest]] = defaultdict(list)  # By host.
        self._unanswered: set[str] = set()  # The hosts that were down when they were first asked.
        # By receiver, sender and batch number, when the receiver took the batch.
        self._taken: dict[tuple[str, str, int], float] = {}

    def begin_round(self) -> None:
        """Notes that a recrawl has begun, in which each URL is fetched once more."""
        self._rounds += 1
        self._repeats_before += self._repeats_in_round()
        self._answers.clear()
        self._lost_records.clear()
        self.retry_failures()

    def retry_failures(self) -> None:
        """Notes that the URLs that have failed are to be fetched once more."""
        self.politeness.lift_refusals()
        self._unanswered.clear()
        for url in [url for url in self._answers if not self._web.has_page(url)]:
            self._repeats_before += len(self._answers.pop(url)) - 1

    def lose_captures(self, agent: int, path: Path) -> None:
        """Notes that this WARC file is about to be deleted."""
        urls = {record.url for record in records(path) if record.is_capture}
        self._deleted_files.add(path.name)
        self._vanished |= urls
        self._deletions.update(urls)
        self._unmended[agent] |= urls

    def lose_records(self, urls: Iterable[str]) -> None:
        """Notes that a restore has taken from these URLs' owner the knowledge that they are done.

        Each may be fetched once more. If its capture is at another agent, that counts as a repeat.
        """
        self._lost_records.update(urls)

    def refetch_lost(self, agent: int) -> None:
        self._unmended.pop(agent, None)

    def request(self, agent: int, host: str, url: str) -> None:
        self.politeness.request(agent, host, url, self.agents)

    def response(self, host: str, request: WebRequest, retry_after: int | None) -> None:
        """Logs a request that has ended, and checks that it was allowed and no needless repeat."""
        self.requests.append(request)
        self.politeness.response(host, request, retry_after)
        self._note_liveness(host, request)
        url = request.url
        is_visit = not (request.is_canary or url.endswith((ROBOTS_PATH, "/sitemap.xml")))
        if request.status not in _FINAL_STATUSES or not is_visit:
            return
        if objection := self.reach.objection(url):
            raise BrokenInvariant(f"at {request.end:.3f} s, {url} was fetched though {objection}")
        answers = self._answers[url]
        if answers and self._each_once:
            self._check_repeat(request, answers)
        self._vanished.discard(url)
        answers.append(request)
        if request.status in _PAGE_STATUSES:
            self.fetches.append(Fetch(request.end, request.agent, url))

    def message(self, source: str, target: str, payload: bytes, disk: SimulatedDisk) -> None:
        """Checks custody: an agent must commit a batch before it calls the batch safe."""
        now = trio.current_time()
        for answer in messages.pick(payload, Receipt, Safe):
            if isinstance(answer, Receipt) and answer.taken:
                self._taken.setdefault((source, target, answer.number), now - answer.held)
            elif isinstance(answer, Safe):
                # An answer may have waited for a ride, and a commit during that wait is too late.
                taken_at, safe_at = self._taken[source, target, answer.number], now - answer.held
                before = bisect_left(disk.commit_times, taken_at - _ROUNDING_SECONDS)
                if before == bisect_left(disk.commit_times, safe_at + _ROUNDING_SECONDS):
                    raise BrokenInvariant(f"{source} acknowledged a batch before its commit")

    def summary(self, agent: int, statistics: Statistics) -> None:
        """Checks an agent's last words: that the crawl has not ended early, and its totals."""
        who = f"at {trio.current_time():.3f} s, agent {agent}"
        if missed := self._required(statistics) - self._answers.keys():
            raise BrokenInvariant(
                f"{who} ended the crawl {len(missed)} pages early, such as {min(missed)}"
            )
        if not self._each_once or statistics.ended == "stopped":
            return
        # Only an agent that has heard all the others to the end can know the whole of each total.
        knows_all = statistics.ended in ("complete", "limit") and not any(
            each.state in ("absent", "taken over") for each in statistics.agents
        )
        for name, (least, most) in self._totals().items():
            said = getattr(statistics, name)
            if said > most or (knows_all and said < least):
                logged = f"{most}" if least == most else f"{least} to {most}"
                raise BrokenInvariant(f"{who} counted {said} {name}; the web's log has {logged}")

    def archives(
        self, folders: Sequence[Path], last: Statistics, whole: bool
    ) -> tuple[Counter[str], ...]:
        """Checks the WARC files, and returns how often each agent has archived each page.

        `last` is the last summary. `whole` says that no agent is still away with captures.
        """
        found = tuple(self._pages(folder) for folder in folders)
        for index, pages in enumerate(found):
            twice = [url for url, n in pages.items() if n > self._rounds + self._refetched[url]]
            if twice and not self.reach.settings.continuous:
                raise BrokenInvariant(f"agent {index} archived {twice[0]} more than once")
        archived = set().union(*found, self._pages(self.elsewhere) if self.elsewhere else ())
        if whole and (lost := self._required_pages(last) - archived):
            raise BrokenInvariant(f"{len(lost)} pages are in no archive, such as {min(lost)}")
        most = self.reach.settings.max_pages
        if most is not None and self._rounds == 1 and len(archived) > most:
            raise BrokenInvariant(f"{len(archived)} pages were archived, with a limit of {most}")
        return found

    def deliveries(self, delivered: Collection[str], last: Statistics) -> None:
        """Checks that each page of a complete crawl has reached the program of some agent."""
        if lost := self._required_pages(last) - {*delivered}:
            raise BrokenInvariant(f"{len(lost)} pages reached no program, such as {min(lost)}")

    @property
    def _each_once(self) -> bool:
        settings = self.reach.settings
        return not (self.repeats or settings.mode == Mode.CROSSOVER or settings.continuous)

    def _check_repeat(self, request: WebRequest, earlier: Sequence[WebRequest]) -> None:
        """A capture that is gone may be made anew once, even if another agent has a copy."""
        url, last = request.url, earlier[-1]
        was_record_lost = url in self._lost_records
        self._lost_records.discard(url)
        if self.excuses.may_not_know(request.agent, last) or was_record_lost:
            return
        gone = self._deletions[url] + sum(map(self.excuses.may_be_erased, earlier))
        if self._refetched[url] >= gone:
            raise BrokenInvariant(
                f"at {request.end:.3f} s, agent {request.agent} fetched {url} again, with no "
                f"fault to hide that agent {last.agent} had at {last.end:.3f} s"
            )
        self._refetched[url] += 1

    def _note_liveness(self, host: str, request: WebRequest) -> None:
        """A host that is down and has never been known to answer is rightly given up."""
        answers = self._first_answers[host]
        if answers and not self.excuses.may_not_know(request.agent, answers[0]):
            return
        if request.status != NO_ANSWER:
            answers.append(request)
        elif self._sites.was_down(host, request.start) and all(
            self.excuses.may_not_know(request.agent, answer) for answer in answers
        ):
            self._unanswered.add(host)

    def _required(self, statistics: Statistics) -> set[str]:
        """The URLs that must have been fetched, for the crawl to have ended as it says."""
        settings = self.reach.settings
        other_limits = (
            settings.max_time,
            settings.max_bytes,
            settings.max_pages_per_domain,
            settings.max_bytes_per_domain,
        )
        only_depth_limits = all(limit is None for limit in other_limits) and (
            settings.max_pages is None or statistics.pages < settings.max_pages
        )
        ran_dry = statistics.ended == "complete" or (
            statistics.ended == "limit" and only_depth_limits
        )
        if not (ran_dry and self.reach.is_known):
            return set()
        return self.reach.required(without_hosts=self._given_up())

    def _required_pages(self, statistics: Statistics) -> set[str]:
        pages = set(filter(self._web.has_page, self._required(statistics)))
        return pages.difference(*self._unmended.values())

    def _given_up(self) -> set[str]:
        return self._unanswered | self._sites.redirecting_to(self._unanswered)

    def _totals(self) -> dict[str, tuple[int, float]]:
        """The least and the most that each total can be, by the web's log.

        The two are equal unless a kill may have struck between a response and its commit. No agent
        can count that response, and the crawl may end without asking again.
        """
        pages = [answers for url, answers in self._answers.items() if self._web.has_page(url)]
        broken = [answers for url, answers in self._answers.items() if not self._web.has_page(url)]
        given_up = self._given_up()
        linked = self.reach.linked_from(self._answers) if given_up else ()
        unasked = {url for url in linked if split(url)[1] in given_up}
        # A capture that was deleted is no second copy, whatever excused the next fetch.
        surely_repeated = sum(
            max(0, self._count_kept(answers) - 1 - max(self._refetched[url], self._deletions[url]))
            for url, answers in self._answers.items()
        )
        return {
            "pages": (sum(self._count_kept(answers) > 0 for answers in pages), len(pages)),
            "failed": (
                sum(self._count_kept(answers) > 0 for answers in broken),
                len(broken) + len(unasked),
            ),
            "repeats": (surely_repeated, self._repeats_before + self._repeats_in_round()),
        }

    def _count_kept(self, answers: Iterable[WebRequest]) -> int:
        """How many of these answers are surely on their agents' disks."""
        return sum(
            not (answer.url in self._vanished or self.excuses.may_be_lost(answer, True))
            for answer in answers
        )

    def _repeats_in_round(self) -> int:
        return sum(len(answers) - 1 for answers in self._answers.values())

    def _pages(self, folder: Path) -> Counter[str]:
        if not any(folder.glob("*.warc.gz")):
            return Counter()
        for fault in verify([folder]).faults:
            if not any(name in str(fault) for name in self._deleted_files):
                raise BrokenInvariant(f"an archive is not whole: {fault}")
        return Counter(
            record.url
            for path in find_archives([folder])
            for record in records(path)
            if record.is_capture
            and self._web.has_page(record.url)
            and record.response.status == 200
        )
