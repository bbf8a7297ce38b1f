"""The defence against crawler traps: sites that make up new URLs without end.

A URL is parked if it has a trap's shape, lies too deep, is on one sub-domain too many, or was found
on a near-duplicate in a domain that has had too many of those. A *near-duplicate* is a page that
says nothing that an earlier page of its domain did not.

Finding near-duplicates takes a second reading of the page, which costs twice all else that a page
does. So only *suspects* are read: pages at the depths and sizes that a trap soon reaches, and pages
that one sub-domain links on another.
"""

from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.model import keys, reasons
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import NEAR_DUPLICATE, PAGE, SEED, Record
from swarm.agent.state.shared import SharedState
from swarm.lru import LruCache
from swarm.web.domains import domain_of
from swarm.web.extract.traps import trap_in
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

# The first slash from here on in a normalised URL begins its path.
_AFTER_SCHEME = len("https://")


class TrapDefence:
    """The trap rules, with the fingerprints of recent pages. `key` is always the URL's key."""

    def __init__(self, shared: SharedState, domain_budget: DomainBudget) -> None:
        self._shared = shared
        self._domain_budget = domain_budget
        self._fingerprints = LruCache[int, None](MAX_FINGERPRINTS)
        # By the id of a watched domain, how many more of its suspects are to be read.
        self._watched = LruCache[bytes, int](MAX_FINGERPRINTS)

    def screen(self, key: bytes, record: Record) -> str | None:
        """Returns the reason to park a URL, if any. A new sub-domain that passes is counted."""
        if not self._shared.settings.trap_defence or record.role == SEED:
            return None
        budget = self._domain_budget
        if (
            record.flags & NEAR_DUPLICATE
            and budget.usage(key).near_duplicate >= MAX_NEAR_DUPLICATES
        ):
            return Reason.TRAP_REPEATING_CONTENT
        if record.depth > MAX_DEPTH:
            return Reason.TRAP_TOO_DEEP
        if shape := trap_in(record.url):
            return reasons.trap(shape)
        if _is_from_sibling_host(record) and not budget.count_sub_domain(key, MAX_SUB_DOMAINS):
            return Reason.TRAP_TOO_MANY_SUB_DOMAINS
        return None

    def wants_fingerprint(self, key: bytes, record: Record) -> bool:
        """Whether this page is to have the second reading."""
        is_chosen = keys.is_sampled(key, SAMPLE_ONE_IN) or keys.domain_id_in(key) in self._watched
        if not (is_chosen and self._shared.settings.trap_defence):
            return False
        return (
            record.depth >= SUSPECT_DEPTH
            or _is_from_sibling_host(record)
            or self._domain_budget.usage(key).pages >= SUSPECT_PAGES
        )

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
