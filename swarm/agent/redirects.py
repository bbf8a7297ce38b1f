"""Remembers recent redirects, to tell a loop from a site that only wanted to set a cookie."""

from collections import OrderedDict
from typing import NamedTuple

from swarm.agent.allowances import MAX_HOPS
from swarm.agent.records import Record

MAX_REMEMBERED = 2000
# A site that sets a new cookie on every visit is a loop after all.
MAX_REVISITS = 2


class _Hop(NamedTuple):
    target: str
    cookies: int  # The version that the request carried.
    revisits: int


class Redirects:
    def __init__(self) -> None:
        self._hops: OrderedDict[str, _Hop] = OrderedDict()

    def note(self, url: str, target: str, cookies: int) -> None:
        earlier = self._hops.pop(url, None)
        self._hops[url] = _Hop(target, cookies, earlier.revisits + 1 if earlier else 0)
        if len(self._hops) > MAX_REMEMBERED:
            self._hops.popitem(last=False)

    def worth_revisiting(self, target: str, cookies: int) -> bool:
        """Whether `target` has redirected before, when it was sent other cookies than these."""
        hop = self._hops.get(target)
        return hop is not None and hop.cookies != cookies and hop.revisits < MAX_REVISITS

    def loops(self, record: Record, target: str) -> bool:
        if record.hops and target == record.source:  # That hop may have been another agent's.
            return True
        for _ in range(MAX_HOPS):
            if target == record.url:
                return True
            hop = self._hops.get(target)
            if hop is None:
                break
            target = hop.target
        return False
