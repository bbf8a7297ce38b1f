"""The rules that park the URLs of a crawler trap.

A URL is parked if it has a trap's shape, lies too deep, is on one sub-domain too many, or was found
on a near-duplicate in a domain that has had too many of those. A *near-duplicate* is a page that
says nothing that an earlier page of its domain did not.

Finding near-duplicates takes a second reading of the page, which costs twice all else that a page
does. So only *suspects* are read: pages at the depths and sizes that a trap soon reaches, and pages
that one sub-domain links on another.

Four traps are so common, or branch so fast, that they have rules of their own: a calendar, a soft
404 with relative links, filters that combine, and embedded documents that embed new ones. What
these rules count is held in memory only. Losing it lets a trap have its small allowance once more.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.traps.calendars import Calendars, dated
from swarm.agent.frontier.traps.filters import combines_filters, may_be_item
from swarm.agent.model import keys, reasons
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import (
    EMBEDDED_ENDLESSLY,
    NEAR_DUPLICATE,
    PAGE,
    SEED,
    SOFT_404,
    Record,
)
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.lru import LruCache
from swarm.web.domains import domain_of
from swarm.web.extract.traps import Placeless, trap_in
from swarm.web.urls import split

# A real chain of "next" links can be thousands long.
MAX_DEPTH = 20_000
# Hosts of one domain that its other hosts lead to. A large university has a few thousand.
MAX_SUB_DOMAINS = 10_000
# Once a domain has had this many near-duplicates, the links found on them are parked.
MAX_NEAR_DUPLICATES = 1000
# A page is a suspect from this depth on, or once its domain has had this many pages.
SUSPECT_DEPTH = 10
SUSPECT_PAGES = 10_000
# One suspect in so many is read. After a near-duplicate the domain is *watched*: its next few
# suspects are all read. Most traps are watched within a hundred pages.
SAMPLE_ONE_IN = 32
WATCHED_PAGES = 16
# This bounds their memory. A trap repeats itself long before its fingerprint is forgotten.
MAX_FINGERPRINTS = 100_000
# Pages that would be soft 404s but for an id on each. Real pages may differ in no more than that.
MAX_LOOKALIKES = 100
# The combinations of filters that one host may have that lead to no new item, and those in all.
# A category and a brand together may be the only way to a product.
MAX_COMBINATIONS = 100
MAX_FRUITFUL_COMBINATIONS = 2000
# The links of a combination that are searched for a new item. Each costs a look-up.
MAX_ITEMS_LOOKED_UP = 500
# Embeddings and redirects since the last link, from which on a frame's own frames and images are
# parked. A video player in a widget in a frame is at three.
MAX_FRAME_HOPS = 6
# The documents that embed more, below one requisite of a page. An application that is served
# unbundled has a thousand scripts that import others, and no page has many frames within a frame.
MAX_NESTED_FRAMES = 50
MAX_NESTED_OTHERS = 2000
# This bounds the memory of the rules for filters and for embedding.
MAX_TRACKED = 20_000

# The first slash from here on in a normalised URL begins its path.
_AFTER_SCHEME = len("https://")


class TrapDefence:
    """The trap rules, with the fingerprints of recent pages. `key` is always the URL's key."""

    def __init__(
        self,
        shared: SharedState,
        domain_budget: DomainBudget,
        placement: Placement,
        crawldb: CrawlDb,
    ) -> None:
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._domain_budget = domain_budget
        self.calendars = Calendars()
        self._fingerprints = LruCache[int, None](MAX_FINGERPRINTS)
        # By the id of a watched domain, how many more of its suspects are to be read.
        self._watched = LruCache[bytes, int](MAX_FINGERPRINTS)
        # By the fingerprint of a page that feeds itself, the least depth of path that had it.
        self._self_feeding = LruCache[int, int](MAX_FINGERPRINTS)
        # By host id, how many lookalikes of soft 404s it has had; and the hashes of their URLs.
        self._lookalike_counts = LruCache[bytes, int](MAX_TRACKED)
        self._lookalikes = LruCache[int, None](MAX_TRACKED)
        # By host id, how many combinations of filters have passed, and how many of those have led
        # to a new item; and the keys of those that have passed.
        self._combinations = LruCache[bytes, int](MAX_TRACKED)
        self._fruitful = LruCache[bytes, int](MAX_TRACKED)
        self._passed_combinations = LruCache[bytes, None](MAX_TRACKED)
        # By the hash of a nested requisite's URL, the counts that it shares with all those below
        # the same requisite of a page: of frames under True, and of other documents under False.
        self._nested = LruCache[int, Counter[bool]](MAX_TRACKED)

    def screen(self, key: bytes, record: Record) -> str | None:
        """Returns the reason to park a URL, if any. What passes is counted, if it has a limit."""
        if not self._shared.settings.trap_defence or record.role == SEED:
            return None
        budget = self._domain_budget
        if record.flags & NEAR_DUPLICATE:
            if budget.usage(key).near_duplicate >= MAX_NEAR_DUPLICATES:
                return Reason.TRAP_REPEATING_CONTENT
            if record.role == PAGE and self.calendars.has_run_out(record.url):
                return Reason.TRAP_EMPTY_CALENDAR
        if record.flags & SOFT_404 or self._is_from_lookalike(key, record):
            return Reason.TRAP_SOFT_404
        if record.flags & EMBEDDED_ENDLESSLY:
            return Reason.TRAP_ENDLESS_EMBEDDING
        if record.depth > MAX_DEPTH:
            return Reason.TRAP_TOO_DEEP
        if shape := trap_in(record.url):
            return reasons.trap(shape)
        if _is_from_sibling_host(record) and not budget.count_sub_domain(key, MAX_SUB_DOMAINS):
            return Reason.TRAP_TOO_MANY_SUB_DOMAINS
        if record.role == PAGE and not self._count_combination(key, record):
            return Reason.TRAP_COMBINING_FILTERS
        return None

    def is_watching(self, key: bytes, record: Record) -> bool:
        """Whether reading this page may change what `screen` says of others like it."""
        return (
            bool(record.flags & NEAR_DUPLICATE)
            or key in self._passed_combinations
            or hash(record.source) in self._lookalikes
            or self.wants_fingerprint(key, record)
        )

    def wants_fingerprint(self, key: bytes, record: Record) -> bool:
        """Whether this page is to have the second reading."""
        is_chosen = keys.is_sampled(key, SAMPLE_ONE_IN) or keys.domain_id_in(key) in self._watched
        if not (is_chosen and self._shared.settings.trap_defence):
            return False
        return (
            record.depth >= SUSPECT_DEPTH
            or _is_from_sibling_host(record)
            or self._domain_budget.pages_begun(key) > SUSPECT_PAGES
        )

    def is_calendar_page(self, record: Record) -> bool:
        """Whether this page is to be read for `calendars`."""
        return self._shared.settings.trap_defence and dated(record.url) is not None

    def add_fingerprint(self, key: bytes, fingerprint: int) -> bool:
        """Remembers a page's fingerprint. Returns True if the page is a near-duplicate."""
        domain = keys.domain_id_in(key)
        fingerprint_in_domain = hash((domain, fingerprint))
        is_near_duplicate = fingerprint_in_domain in self._fingerprints
        self._fingerprints[fingerprint_in_domain] = None
        still_to_read = self._watched.pop(domain) or 0
        if is_near_duplicate:
            self._watched[domain] = WATCHED_PAGES
        elif still_to_read > 1:
            self._watched[domain] = still_to_read - 1
        return is_near_duplicate

    def add_self_feeding(self, key: bytes, url: str, fingerprint: Placeless) -> bool:
        """Remembers a page that feeds itself. Returns True if it is a soft 404.

        That is so if a page with a shorter path has said the same. A real folder within a folder of
        its own name says something else.
        """
        host_id = keys.host_id_in(key)
        if self._was_said_further_up(hash((host_id, fingerprint.exact)), url):
            return True
        if self._was_said_further_up(hash((host_id, fingerprint.without_ids, "no ids")), url):
            self._lookalike_counts[host_id] = (self._lookalike_counts.get(host_id) or 0) + 1
            self._lookalikes[hash(url)] = None
        return False

    def add_nested(self, requisite: Record, is_frame: bool, embedded: Iterable[str]) -> bool:
        """Counts a requisite that embeds these URLs. Returns True if that has gone on too long."""
        counts = self._nested.get(hash(requisite.url)) or Counter[bool]()
        counts[is_frame] += 1
        for url in islice(embedded, MAX_NESTED_OTHERS):  # A stream's playlist has far more.
            if hash(url) not in self._nested:
                self._nested[hash(url)] = counts
        if is_frame:
            return requisite.hops >= MAX_FRAME_HOPS or counts[is_frame] > MAX_NESTED_FRAMES
        return counts[is_frame] > MAX_NESTED_OTHERS

    def credit_new_items(self, key: bytes, url: str, links: Iterable[str]) -> None:
        """Gives a combination's allowance back if it links an item that we did not know."""
        if key not in self._passed_combinations:
            return
        host_id = keys.host_id_in(key)
        count = self._fruitful.get(host_id) or 0
        items = (link for link in islice(links, MAX_ITEMS_LOOKED_UP) if may_be_item(link, url))
        if count < MAX_FRUITFUL_COMBINATIONS and not all(map(self.is_known, items)):
            self._fruitful[host_id] = count + 1

    def is_known(self, url: str) -> bool:
        """Whether we hold a record of the URL."""
        return self._crawldb.knows(self._placement.key(url))

    def _was_said_further_up(self, content: int, url: str) -> bool:
        depth = url.partition("?")[0].count("/")
        least_depth = min(depth, self._self_feeding.get(content) or depth)
        self._self_feeding[content] = least_depth
        return depth > least_depth

    def _is_from_lookalike(self, key: bytes, record: Record) -> bool:
        """Whether it is linked from a lookalike of a soft 404, on a host that has had too many."""
        if hash(record.source) not in self._lookalikes or record.role != PAGE:
            return False
        return (self._lookalike_counts.get(keys.host_id_in(key)) or 0) >= MAX_LOOKALIKES

    def _count_combination(self, key: bytes, record: Record) -> bool:
        """Counts a URL that combines filters, once. Returns False if its host has had enough."""
        if record.history or key in self._passed_combinations:
            return True
        if not combines_filters(record.url, record.source, self.is_known):
            return True
        host_id = keys.host_id_in(key)
        count = self._combinations.get(host_id) or 0
        if count - (self._fruitful.get(host_id) or 0) >= MAX_COMBINATIONS:
            return False
        self._combinations[host_id] = count + 1
        self._passed_combinations[key] = None
        return True


def _is_from_sibling_host(record: Record) -> bool:
    """Whether this is a page that was linked from another host of the same domain."""
    if record.role != PAGE:
        return False
    root = record.url[: record.url.index("/", _AFTER_SCHEME) + 1]
    if record.source.startswith(root):  # Most links stay on their origin, and need no parsing.
        return False
    if record.source.find("/", _AFTER_SCHEME) < 0:  # A peer's record may name any source.
        return False
    _, host, _ = split(record.url)
    _, source_host, _ = split(record.source)
    return host != source_host and domain_of(host) == domain_of(source_host)
