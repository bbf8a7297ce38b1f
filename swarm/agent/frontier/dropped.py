"""The links that a crawl does not follow: their count, and a sample that the user can list.

A dropped link gets no record, since a site may link to far more than it holds. Each agent keeps a
sample of those that it drops, so the sample is neither handed over nor replicated.
"""

from collections.abc import Callable, Iterator

from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.agent.model.reasons import Reason
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.store import Store
from swarm.agent.state.tables import DroppedLink, DroppedSample
from swarm.lru import LruCache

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
        self._recent = LruCache[int, None](_RECENT_LINKS)

    def add(self, url: str, source: str, reason: Reason, rule: Callable[[], str]) -> None:
        """`rule` puts the reason in words. It is called only for a link that joins the sample."""
        self._crawldb.work.dropped[reason] += 1
        if self._size >= MAX_SAMPLE or hash(url) in self._recent:
            return
        self._recent[hash(url)] = None
        key = self._placement.key(url)
        on_host = self._sample.count_on_host(keys.host_id_in(key))
        if on_host < MAX_SAMPLE_PER_HOST and self._sample.get(key) is None:
            self._sample.add(key, DroppedLink(url, reason, rule(), source))
            self._size += 1 if on_host else 2  # A host's count is a row too.

    def clear_in_steps(self) -> Iterator[None]:
        """Starts afresh, before all links are extracted again. The caller awaits between steps."""
        yield from self._sample.clear_in_steps()
        for reason in (Reason.OUT_OF_SCOPE, Reason.SEED_DEPTH):
            self._crawldb.work.dropped.pop(reason, None)
        self._size = 0
        self._recent = LruCache[int, None](_RECENT_LINKS)
