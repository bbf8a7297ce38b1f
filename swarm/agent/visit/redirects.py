"""Remembers recent redirects, to tell a loop from a site that only wanted to set a cookie."""

from collections import OrderedDict
from typing import NamedTuple

from swarm.agent.frontier.domain_budget import MAX_HOPS
from swarm.agent.model.records import Record
from swarm.web.urls import duplicate_key

MAX_REMEMBERED = 2000
# A site that sets a new cookie on every visit is a loop after all.
MAX_REVISITS = 2


class _Hop(NamedTuple):
    url: str
    target: str
    cookies: int  # The version that the request carried.
    revisits: int


class Redirects:
    """URLs that differ only by a session id are one here, as they are in the ledger."""

    def __init__(self) -> None:
        self._hops: OrderedDict[str, _Hop] = OrderedDict()

    def note(self, url: str, target: str, cookies: int) -> None:
        name = duplicate_key(url)
        earlier = self._hops.pop(name, None)
        self._hops[name] = _Hop(url, target, cookies, earlier.revisits + 1 if earlier else 0)
        if len(self._hops) > MAX_REMEMBERED:
            self._hops.popitem(last=False)

    def answered(self, url: str) -> None:
        """It redirects no longer."""
        if self._hops:
            self._hops.pop(duplicate_key(url), None)

    def worth_revisiting(self, target: str, cookies: int) -> bool:
        """Whether `target` was sent other cookies, or another session id, when it redirected."""
        hop = self._hops.get(duplicate_key(target))
        return (
            hop is not None
            and (hop.url, hop.cookies) != (target, cookies)
            and hop.revisits < MAX_REVISITS
        )

    def loops(self, record: Record, target: str) -> bool:
        if record.hops and target == record.source:  # That hop may have been another agent's.
            return True
        start = duplicate_key(record.url)
        for _ in range(MAX_HOPS):
            name = duplicate_key(target)
            hop = self._hops.get(name)
            if name == start or hop is None:
                return name == start
            target = hop.target
        return False
