"""The links that a crawl does not follow: their count, and a sample that the user can list.

A dropped link gets no record, since a site may link to far more than it holds. Each agent keeps a
sample of those that it drops, so the sample is neither handed over nor replicated.
"""

from collections.abc import Callable, Iterator, Sequence

from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import Reason
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.store import Store
from swarm.agent.state.tables import DroppedLink, DroppedSample
from swarm.web.urls import split

# Enough to see what kinds of page a host has, and so whether it belongs in the scope.
MAX_SAMPLE_PER_HOST = 100
# About 30 MB on disk. A broad crawl drops links to millions of hosts.
MAX_SAMPLE = 100_000
# Most dropped links are in a site's menus, and come again on every page.
_RECENT_LINKS = 10_000


class DroppedLinks:
    """The one place where a link is counted as dropped, and added to the sample."""

    def __init__(self, store: Store, placement: Placement, crawldb: CrawlDb) -> None:
        self._sample = DroppedSample(store)
        self._placement = placement
        self._crawldb = crawldb
        self._size = self._sample.size()
        self._recent: set[int] = set()  # The hashes of URLs. It starts afresh when it is full.
        self._full_hosts: set[str] = set()  # The sample has room for only a thousand such.

    def add(
        self, urls: Sequence[str], source: str, reason: Reason, rule: Callable[[str], str]
    ) -> None:
        """`rule` puts a URL's reason in words. It is called only for one that joins the sample."""
        self._crawldb.work.dropped[reason] += len(urls)
        if self._size >= MAX_SAMPLE or self._recent.issuperset(map(hash, urls)):
            return
        if len(self._recent) > _RECENT_LINKS:
            self._recent.clear()
        for url in urls:
            if hash(url) in self._recent or self._size >= MAX_SAMPLE:
                continue
            self._recent.add(hash(url))
            _, host, _ = split(url)
            if host in self._full_hosts:
                continue
            key = self._placement.key(url)
            on_host = self._sample.count_on_host(keys.host_id_in(key))
            if on_host >= MAX_SAMPLE_PER_HOST:
                self._full_hosts.add(host)
            elif self._sample.get(key) is None:
                self._sample.add(key, DroppedLink(url, reason, rule(url), source))
                self._size += 1 if on_host else 2  # A host's count is a row too.

    def clear_in_steps(self) -> Iterator[None]:
        """Starts afresh, before all links are extracted again. The caller awaits between steps."""
        yield from self._sample.clear_in_steps()
        for reason in (Reason.OUT_OF_SCOPE, Reason.SEED_DEPTH):
            self._crawldb.work.dropped.pop(reason, None)
        self._size = 0
        self._full_hosts.clear()
        self._recent.clear()
