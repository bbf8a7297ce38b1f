"""Decides whether a URL may be asked for now: by our own rules first, and then by robots.txt."""

from swarm.agent.allowances import Allowances
from swarm.agent.charter import Charter
from swarm.agent.discovery import Discovery
from swarm.agent.frontier import Turn
from swarm.agent.outcomes import Outcomes
from swarm.agent.permits import Permits
from swarm.agent.pinning import Pinning
from swarm.agent.politeness import MAX_WAIT_SECONDS, Politeness
from swarm.agent.records import PAGE, REQUISITE, SEED, Record
from swarm.agent.requests import Requests
from swarm.web.response import Failure
from swarm.web.robots import ALLOW_ALL, Robots
from swarm.web.urls import split

# For a look-up that is to pin a domain, as for any request.
MAX_PIN_ATTEMPTS = 4


class Screening:
    def __init__(
        self,
        charter: Charter,
        discovery: Discovery,
        allowances: Allowances,
        politeness: Politeness,
        requests: Requests,
        permits: Permits,
        pinning: Pinning,
        outcomes: Outcomes,
    ) -> None:
        self._charter, self._discovery, self._allowances = charter, discovery, allowances
        self._politeness, self._requests, self._permits = politeness, requests, permits
        self._pinning, self._outcomes = pinning, outcomes

    async def passes(self, turn: Turn, record: Record) -> bool:
        """If not, the URL is now parked or failed, or the turn has gone to its robots.txt."""
        origin, name, _ = split(record.url)
        if reason := self._refusal(turn.key, record, name):
            self._outcomes.park(turn.key, record, reason)
        elif reason := self._politeness.closure(turn.host):
            self._outcomes.fail(turn.key, record, Failure(record.url, reason))
        elif (pinned := await self._pinning.pin(turn, record)) is True:
            return await self._permitted(turn, record, origin, name)
        elif isinstance(pinned, Failure):
            if pinned.transient and record.attempts + 1 < MAX_PIN_ATTEMPTS:
                self._outcomes.retry(turn.key, record, record.attempts + 1)
            else:
                self._outcomes.fail(turn.key, record, pinned)
        return False

    def _refusal(self, key: bytes, record: Record, name: str) -> str | None:
        """The rules that need no network. They may have changed since the URL was queued."""
        scope = self._discovery.scope
        if self._charter.is_blocked(name):
            return "blocked"
        if scope.excludes(record.url) or (
            record.role == PAGE and scope.admit(record.url, record.grant) is None
        ):
            return "out of scope"
        if record.role == REQUISITE and not self._charter.settings.requisites:
            return "requisite"
        return self._allowances.refusal(key, record)

    async def _permitted(self, turn: Turn, record: Record, origin: str, name: str) -> bool:
        settings, host = self._charter.settings, turn.host
        longest = max(MAX_WAIT_SECONDS, settings.delay)
        rules: Robots | Failure | None = ALLOW_ALL
        if settings.robots == "obey" or (settings.robots == "pages" and record.role != REQUISITE):
            rules = self._permits.known(origin)
        if rules is None:
            rules = await self._permits.fetch(turn, origin)
            if isinstance(rules, Robots) and (rules.delay or 0) <= longest:
                self._politeness.obey(host, name, turn.key, rules.delay or 0.0)
            if not isinstance(rules, Failure):
                return False
        if isinstance(rules, Failure):
            self._outcomes.fail(turn.key, record, rules)
        elif not rules.allows(record.url):
            self._outcomes.park(turn.key, record, "robots.txt")
        elif (rules.delay or 0) > longest:
            self._outcomes.park(turn.key, record, "long Crawl-delay")
        else:
            host.crawl_delay = max(host.crawl_delay, rules.delay or 0.0)
            if record.role == SEED or (record.role == PAGE and host.mapped != origin):
                host.mapped = origin
                self._discovery.sitemaps(record, rules)
            return True
        return False
