"""Fetches the intermediate certificate that a server has left out, as browsers do."""

from typing import NamedTuple

import trio

from swarm.exchange.messages import SideAnswer
from swarm.lru import LruCache
from swarm.web.fetch.trust import MAX_REMEMBERED_HOSTS, Trust
from swarm.web.http.response import Failure
from swarm.web.urls import split

# A place that has been tried for an origin is not tried again for this long.
RETRY_SECONDS = 600
MAX_REDIRECTS = 5


class _Wanted(NamedTuple):
    """The next URL to ask for."""

    url: str
    redirects: int = 0


class Issuers:
    """The certificates that origins are waiting for. The gate gets each by a side request."""

    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self._wanted = LruCache[str, _Wanted](MAX_REMEMBERED_HOSTS)
        self._tried_at = LruCache[tuple[str, str], float](MAX_REMEMBERED_HOSTS)

    def want(self, origin: str, failure: Failure) -> bool:
        """Notes the certificate that might mend this failure. False if there is none to try."""
        url = failure.issuer_url
        # Over https, fetching one certificate could need another, without end.
        if not url.startswith("http:"):
            return False
        now = trio.current_time()
        tried_at = self._tried_at.peek((origin, url))
        if tried_at is not None and now < tried_at + RETRY_SECONDS:
            return origin in self._wanted
        self._tried_at[origin, url] = now
        self._wanted[origin] = _Wanted(url)
        return True

    def wanted_by(self, origin: str) -> str | None:
        wanted = self._wanted.peek(origin)
        return wanted.url if wanted else None

    def take(self, origin: str, answer: SideAnswer) -> None:
        """Takes the answer for `wanted_by(origin)`. If it is no help, the next request fails."""
        wanted = self._wanted.pop(origin)
        if wanted and answer.target.startswith("http:") and wanted.redirects < MAX_REDIRECTS:
            self._wanted[origin] = _Wanted(answer.target, wanted.redirects + 1)
        elif answer.body:
            self._trust.add_intermediate(split(origin + "/")[1], answer.body)
