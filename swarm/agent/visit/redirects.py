"""Remembers recent redirects, to tell a loop from a site that only wanted to set a cookie.

Many sites send a new visitor to a page that sets a cookie or a session id, and then back. To a
crawler that fetches each URL once this looks like a loop, but the first URL now has another answer.
"""

from typing import NamedTuple

from swarm.agent.model.records import Record
from swarm.agent.visit.visit import MAX_HOPS
from swarm.lru import LruCache
from swarm.web.urls import duplicate_key

# The hops of one chain follow each other closely, so only recent ones matter.
MAX_REMEMBERED = 2000
# A site that sets a new cookie on every visit is a loop after all.
MAX_REVISITS = 2


class _Redirect(NamedTuple):
    """One URL's last redirect."""

    url: str
    target: str
    cookie_version: int  # Of the cookies that the request carried.
    revisits: int  # How often the URL has redirected before.


class Redirects:
    """The recent redirects by URL. URLs that differ only by a session id count as one."""

    def __init__(self) -> None:
        self._recent = LruCache[str, _Redirect](MAX_REMEMBERED)

    def add(self, url: str, target: str, cookie_version: int) -> None:
        source = duplicate_key(url)
        earlier = self._recent.peek(source)
        revisits = earlier.revisits + 1 if earlier else 0
        self._recent[source] = _Redirect(url, target, cookie_version, revisits)

    def discard(self, url: str) -> None:
        """Forgets a URL that redirects no longer."""
        if self._recent:
            self._recent.pop(duplicate_key(url))

    def is_loop(self, record: Record, target: str) -> bool:
        """Whether the redirects from `target` on lead back to the record's URL."""
        # The record itself shows the shortest loop, even if another agent fetched the other half.
        if record.hops and target == record.source:
            return True
        start = duplicate_key(record.url)
        for _ in range(MAX_HOPS):
            current = duplicate_key(target)
            if current == start:
                return True
            redirect = self._recent.peek(current)
            if redirect is None:
                return False
            target = redirect.target
        return False

    def may_answer_otherwise(self, url: str, cookie_version: int) -> bool:
        """Whether `url` would now be sent other cookies, or another session id, than last time."""
        redirect = self._recent.peek(duplicate_key(url))
        if redirect is None or redirect.revisits >= MAX_REVISITS:
            return False
        return redirect.url != url or redirect.cookie_version != cookie_version
