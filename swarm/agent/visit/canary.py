"""The step that asks a failing host for something that it has served before.

`frontier.health` says when that is needed, and what follows from the answer. The request passes the
gate like any other. It asks for one byte, and its answer is not archived.
"""

from collections.abc import Callable

from swarm.agent.frontier.health import Purpose
from swarm.agent.frontier.scope import Scope
from swarm.agent.visit.gate import Gate
from swarm.agent.visit.robots_cache import RobotsCache
from swarm.agent.visit.visit import PROCEED, WAIT, Answer, Visit
from swarm.web.extract.robots import Robots
from swarm.web.http.request import Request
from swarm.web.http.response import Response
from swarm.web.urls import split

# A cache in front of the site would answer for it while it is down.
_HEADERS = (("Range", "bytes=0-0"), ("Cache-Control", "no-cache"))


class Canary:
    """The sender of canaries. `scope` gives the crawl's scope as it is now."""

    def __init__(
        self,
        gate: Gate,
        robots_cache: RobotsCache,
        scope: Callable[[], Scope],
        clock: Callable[[], float],
    ) -> None:
        self._gate = gate
        self._robots_cache = robots_cache
        self._scope = scope
        self._clock = clock

    async def send_if_due(self, visit: Visit) -> Answer:
        """If a canary is due, the visit's one request goes to that."""
        health = visit.host.health
        if not health.wants_canary(not visit.has_attempts_left, self._clock()):
            return PROCEED
        url = health.canary
        if not (url and self._is_still_allowed(visit.key, url)):
            url = visit.origin + "/robots.txt"
        result = await self._gate.send(visit.lease, Request(url), 0, _HEADERS, Purpose.CANARY)
        if isinstance(result, Response):
            result.body.close()
        return WAIT

    def _is_still_allowed(self, key: bytes, url: str) -> bool:
        rules = self._robots_cache.get(key, split(url)[0])
        is_barred = isinstance(rules, Robots) and not rules.allows(url)
        return not (is_barred or self._scope().excludes(url))
