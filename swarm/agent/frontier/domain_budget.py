"""What one domain may use: the user's limits, and the defence against crawler traps."""

from collections import Counter

from swarm.agent.model import opic
from swarm.agent.model.history import history_in
from swarm.agent.model.records import (
    DOMAIN_KEY,
    HOST_KEY,
    NEAR_DUPLICATE,
    PAGE,
    REQUISITE,
    SEED,
    DomainUsage,
    HostState,
    Record,
)
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.web.domains import domain_of
from swarm.web.extract.traps import trap_in
from swarm.web.urls import split

# Twice what browsers follow.
MAX_HOPS = 40
# A real chain of "next" links can be thousands long.
MAX_DEPTH = 20_000
# A page is *dull* if it says nothing that an earlier one in its domain did not. Past this many, the
# links of dull pages are parked. That takes a second reading of the page, so only the depths and
# sizes that a trap soon reaches are looked at, and pages that one sub-domain links on another.
MAX_NEAR_DUPLICATES = 1000
SUSPECT_DEPTH = 10
SUSPECT_PAGES = 10_000
# That reading costs twice all else that a page does. So one suspect in so many gets it, and after
# a dull one, the domain's next few all do. A trap is mostly watched within a hundred pages.
SAMPLE_ONE_IN = 32
WATCHED_PAGES = 16
MAX_FINGERPRINTS = 100_000
# Hosts of one domain that its other hosts lead to. A large university has a few thousand.
MAX_SUB_DOMAINS = 10_000

DOMAIN_LIMITS = ("max-pages-per-domain", "max-bytes-per-domain")


class DomainBudget:
    def __init__(self, shared: SharedState, crawldb: CrawlDb) -> None:
        self.fetching: Counter[bytes] = Counter()  # Would-be pages under way, by domain.
        self._shared, self._crawldb = shared, crawldb
        self._fingerprints: set[int] = set()
        self._watched: dict[bytes, int] = {}  # By domain, the suspects that are yet to be read.

    def refusal(self, key: bytes, record: Record) -> str | None:
        """The limit that parks this URL, if any."""
        settings = self._shared.settings
        if record.hops > MAX_HOPS:
            return "too many redirects or embeddings"
        if self.has_paid(record):
            return None
        if settings.trap_defence and record.role != SEED:
            if (
                record.flags & NEAR_DUPLICATE
                and self._used(key).near_duplicate >= MAX_NEAR_DUPLICATES
            ):
                return "trap: repeating content"
            if record.depth > MAX_DEPTH:
                return "trap: too deep"
            if shape := trap_in(record.url):
                return "trap: " + shape
            if _from_sibling(record) and not self._admit_host(key):
                return "trap: too many sub-domains"
        pages, size = settings.max_pages_per_domain, settings.max_bytes_per_domain
        if pages is not None and record.role != REQUISITE and self._used(key).pages >= pages:
            return DOMAIN_LIMITS[0]
        if size is not None and self._used(key).bytes >= size:
            return DOMAIN_LIMITS[1]
        return None

    def has_paid(self, record: Record) -> bool:
        """A continuous crawl keeps what it has fresh, and charges the domain only once for it."""
        return self._shared.settings.continuous and bool(history_in(record.history).digest)

    def site_penalty(self, key: bytes) -> int:
        by_cash = self._shared.settings.order == "importance"
        return opic.site_penalty(self._used(key).pages) if by_cash else 0

    def has_room(self, key: bytes) -> bool:
        """Whether one more page fits even if all that are under way turn out to be pages."""
        pages = self._shared.settings.max_pages_per_domain
        return pages is None or self._used(key).pages + self.fetching[key[:DOMAIN_KEY]] < pages

    def suspects(self, key: bytes, record: Record) -> bool:
        chosen = key[2:DOMAIN_KEY] in self._watched or not key[-1] % SAMPLE_ONE_IN
        return (chosen and self._shared.settings.trap_defence) and (
            record.depth >= SUSPECT_DEPTH
            or _from_sibling(record)
            or self._used(key).pages >= SUSPECT_PAGES
        )

    def is_near_duplicate(self, key: bytes, fingerprint: int) -> bool:
        domain = key[2:DOMAIN_KEY]
        mark = hash((domain, fingerprint))
        if mark in self._fingerprints:
            self._watched[domain] = WATCHED_PAGES
            return True
        if (left := self._watched.pop(domain, 0) - 1) > 0:
            self._watched[domain] = left
        if len(self._fingerprints) >= MAX_FINGERPRINTS:
            self._fingerprints.clear()
            self._watched.clear()
        self._fingerprints.add(mark)
        return False

    def charge(self, key: bytes, page: bool, size: int, near_duplicate: bool) -> None:
        recrawl, pages, used, dulls, hosts = self._used(key)
        note = DomainUsage(recrawl, pages + page, used + size, dulls + near_duplicate, hosts)
        self._crawldb.merge_note(key[:DOMAIN_KEY], note)

    def _admit_host(self, key: bytes) -> bool:
        """A host's note marks it as counted."""
        if self._crawldb.note(key[:HOST_KEY], HostState) is None:
            used = self._used(key)
            if used.hosts >= MAX_SUB_DOMAINS:
                return False
            self._crawldb.merge_note(key[:DOMAIN_KEY], used._replace(hosts=used.hosts + 1))
            self._crawldb.merge_note(key[:HOST_KEY], HostState(0.0, 0.0, ""))
        return True

    def _used(self, key: bytes) -> DomainUsage:
        note = self._crawldb.note(key[:DOMAIN_KEY], DomainUsage) or DomainUsage()
        if note.recrawl < self._crawldb.recrawl:  # What a trap has had, it does not get again.
            return DomainUsage(self._crawldb.recrawl, 0, 0, note.near_duplicate, note.hosts)
        return note


def _from_sibling(record: Record) -> bool:
    """Whether a page on another host of the same domain linked it."""
    if record.role != PAGE or record.source.startswith(record.url[: record.url.index("/", 8) + 1]):
        return False
    # A peer's record may name anything as its source.
    if record.source.find("/", 8) < 0:
        return False
    host, other = split(record.url)[1], split(record.source)[1]
    return host != other and domain_of(host) == domain_of(other)
