"""What one domain may use: the user's limits, and the defence against crawler traps."""

from collections import Counter

from swarm.agent.charter import Charter
from swarm.agent.ledger import Ledger
from swarm.agent.records import DOMAIN_KEY, DULL, REQUISITE, SEED, DomainNote, Record
from swarm.web.links import Kind
from swarm.web.response import Response
from swarm.web.traps import fingerprint, trap_in

# Twice what browsers follow.
MAX_HOPS = 40
# A real chain of "next" links can be thousands long.
MAX_DEPTH = 20_000
# A page is *dull* if it says nothing that an earlier one in its domain did not. Past this many, the
# links of dull pages are parked. That takes a second reading of the page, so only the depths and
# sizes that a trap soon reaches are looked at.
MAX_DULL_PAGES = 1000
SUSPECT_DEPTH = 10
SUSPECT_PAGES = 10_000
MAX_FINGERPRINTS = 100_000

DOMAIN_LIMITS = ("max-pages-per-domain", "max-bytes-per-domain")


class Allowances:
    def __init__(self, charter: Charter, ledger: Ledger) -> None:
        self.fetching: Counter[bytes] = Counter()  # Would-be pages under way, by domain.
        self._charter, self._ledger = charter, ledger
        self._fingerprints: set[int] = set()

    def refusal(self, key: bytes, record: Record) -> str | None:
        """The limit that parks this URL, if any."""
        settings = self._charter.settings
        if record.hops > MAX_HOPS:
            return "too many redirects or embeddings"
        if settings.trap_defence and record.role != SEED:
            if record.flags & DULL:
                return "trap: repeating content"
            if record.depth > MAX_DEPTH:
                return "trap: too deep"
            if shape := trap_in(record.url):
                return "trap: " + shape
        pages, size = settings.max_pages_per_domain, settings.max_bytes_per_domain
        if pages is not None and record.role != REQUISITE and self._used(key).pages >= pages:
            return DOMAIN_LIMITS[0]
        if size is not None and self._used(key).bytes >= size:
            return DOMAIN_LIMITS[1]
        return None

    def has_room(self, key: bytes) -> bool:
        """Whether one more page fits even if all that are under way turn out to be pages."""
        pages = self._charter.settings.max_pages_per_domain
        return pages is None or self._used(key).pages + self.fetching[key[:DOMAIN_KEY]] < pages

    def suspects(self, key: bytes, record: Record) -> bool:
        return self._charter.settings.trap_defence and (
            record.depth >= SUSPECT_DEPTH or self._used(key).pages >= SUSPECT_PAGES
        )

    def is_dull(self, key: bytes, response: Response, links: dict[str, Kind]) -> bool:
        mark = hash((key[2:DOMAIN_KEY], fingerprint(response, links)))
        if mark in self._fingerprints:
            return True
        if len(self._fingerprints) >= MAX_FINGERPRINTS:
            self._fingerprints.clear()
        self._fingerprints.add(mark)
        return False

    def exhausted(self, key: bytes) -> bool:
        """Whether the domain has had all the dull pages that it may."""
        return self._used(key).dull >= MAX_DULL_PAGES

    def charge(self, key: bytes, page: bool, size: int, dull: bool) -> None:
        used = self._used(key)
        note = DomainNote(used.pages + page, used.bytes + size, used.dull + dull)
        self._ledger.merge_note(key[:DOMAIN_KEY], note)

    def _used(self, key: bytes) -> DomainNote:
        return self._ledger.note(key[:DOMAIN_KEY], DomainNote) or DomainNote()
