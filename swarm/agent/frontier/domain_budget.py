"""The domain budget: the pages and bytes that one domain may use, and what it has used so far.

Throughout, `key` is the key of any URL in the domain.
"""

from collections import Counter

from swarm.agent.frontier.host import Host
from swarm.agent.model import keys, opic
from swarm.agent.model.history import history_in
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import REQUISITE, DomainUsage, HostState, Record
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState


class DomainBudget:
    """The accounts of `--max-pages-per-domain` and `--max-bytes-per-domain`.

    Several of a domain's hosts may be fetched at once. So that they cannot pass the limit together,
    a visit reserves a page before its request, is charged for what it got, and then releases it.
    """

    def __init__(self, shared: SharedState, crawldb: CrawlDb) -> None:
        self._shared = shared
        self._crawldb = crawldb
        self._reserved: Counter[bytes] = Counter()  # Pages, by domain key.

    def usage(self, key: bytes) -> DomainUsage:
        usage = self._crawldb.domain_usage(key) or DomainUsage()
        if usage.recrawl < self._crawldb.recrawl:
            # A recrawl has the pages and bytes anew. What a trap has had, it does not get again.
            return usage._replace(recrawl=self._crawldb.recrawl, pages=0, bytes=0)
        return usage

    def pages_begun(self, key: bytes) -> int:
        """The domain's pages that have been charged, and those whose visits are under way."""
        return self.usage(key).pages + self._reserved[keys.domain_key(key)]

    def refusal(self, key: bytes, record: Record) -> Reason | None:
        """The limit that parks this URL, if any."""
        max_pages = self._shared.settings.max_pages_per_domain
        max_bytes = self._shared.settings.max_bytes_per_domain
        if (
            max_pages is not None
            and record.role != REQUISITE
            and self.usage(key).pages >= max_pages
        ):
            return Reason.MAX_PAGES_PER_DOMAIN
        if max_bytes is not None and self.usage(key).bytes >= max_bytes:
            return Reason.MAX_BYTES_PER_DOMAIN
        return None

    def has_paid(self, record: Record) -> bool:
        """Whether the URL is free. A continuous crawl charges only for a URL's first capture."""
        return self._shared.settings.continuous and bool(history_in(record.history).digest)

    def reserve(self, key: bytes) -> bool:
        """Reserves a page. Returns False if the visits under way may use up all that are left."""
        max_pages = self._shared.settings.max_pages_per_domain
        domain = keys.domain_key(key)
        if max_pages is not None and self.usage(key).pages + self._reserved[domain] >= max_pages:
            return False
        self._reserved[domain] += 1
        return True

    def release(self, key: bytes) -> None:
        domain = keys.domain_key(key)
        assert self._reserved[domain] > 0, "only a reserved page is released"
        self._reserved[domain] -= 1
        if not self._reserved[domain]:
            del self._reserved[domain]

    def charge(
        self, host: Host, key: bytes, is_page: bool, size: int, is_near_duplicate: bool
    ) -> None:
        """Charges the domain for a capture from this host, and updates the host's site penalty."""
        recrawl, pages, total_size, near_duplicates, hosts = self.usage(key)
        if is_page:
            pages += 1
        if is_near_duplicate:
            near_duplicates += 1
        usage = DomainUsage(recrawl, pages, total_size + size, near_duplicates, hosts)
        self._crawldb.merge_domain_usage(key, usage)
        self._penalise(host, pages)

    def count_near_duplicate(self, key: bytes) -> None:
        """Counts a page that was charged before its text was known, as a route is."""
        usage = self.usage(key)
        counted = usage._replace(near_duplicate=usage.near_duplicate + 1)
        self._crawldb.merge_domain_usage(key, counted)

    def count_sub_domain(self, key: bytes, limit: int) -> bool:
        """Counts the URL's host, once. Returns False if it is new and the domain is at `limit`."""
        if self._crawldb.host_state(key) is not None:
            return True
        usage = self.usage(key)
        if usage.hosts >= limit:
            return False
        self._crawldb.merge_domain_usage(key, usage._replace(hosts=usage.hosts + 1))
        # A stored state marks the host as counted. This one loses to any real state in a merge.
        self._crawldb.put_host_state(key, HostState(0.0, 0.0, ""))
        return True

    def update_site_penalty(self, host: Host, key: bytes) -> None:
        self._penalise(host, self.usage(key).pages)

    def _penalise(self, host: Host, pages: int) -> None:
        """In the order by importance, a host gives way to others as its domain's pages add up."""
        by_importance = self._shared.settings.order == "importance"
        host.set_site_penalty(opic.site_penalty(pages) if by_importance else 0)
