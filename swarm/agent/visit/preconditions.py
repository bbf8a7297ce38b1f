"""Decides whether a URL may be asked for now: by our own rules first, and then by robots.txt."""

from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.politeness import MAX_WAIT_SECONDS, Politeness
from swarm.agent.frontier.queue import HostLease
from swarm.agent.model.records import PAGE, REQUISITE, SEED, Record
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.gate import Requests
from swarm.agent.visit.outcome import Outcomes
from swarm.agent.visit.pinning import Pinning
from swarm.agent.visit.robots_cache import RobotsCache
from swarm.web.extract.robots import ALLOW_ALL, Robots
from swarm.web.http.response import Failure
from swarm.web.urls import split

# For a look-up that is to pin a domain, as for any request.
MAX_PIN_ATTEMPTS = 4


class Preconditions:
    def __init__(
        self,
        shared: SharedState,
        discovery: Discovery,
        domain_budget: DomainBudget,
        politeness: Politeness,
        requests: Requests,
        robots_cache: RobotsCache,
        pinning: Pinning,
        outcomes: Outcomes,
    ) -> None:
        self._shared, self._discovery, self._domain_budget = shared, discovery, domain_budget
        self._politeness, self._requests, self._robots_cache = politeness, requests, robots_cache
        self._pinning, self._outcomes = pinning, outcomes

    async def passes(self, lease: HostLease, record: Record) -> bool:
        """If not, the URL is now parked or failed, or the turn has gone to its robots.txt."""
        origin, name, _ = split(record.url)
        if reason := self._refusal(lease.key, record, name):
            self._outcomes.park(lease.key, record, reason)
        elif reason := self._politeness.closure(lease.host):
            self._outcomes.fail(lease.key, record, Failure(record.url, reason))
        elif (pinned := await self._pinning.pin(lease, record)) is True:
            return await self._permitted(lease, record, origin, name)
        elif isinstance(pinned, Failure):
            if pinned.transient and record.attempts + 1 < MAX_PIN_ATTEMPTS:
                self._outcomes.retry(lease.key, record, record.attempts + 1)
            else:
                self._outcomes.fail(lease.key, record, pinned)
        return False

    def _refusal(self, key: bytes, record: Record, name: str) -> str | None:
        """The rules that need no network. They may have changed since the URL was queued."""
        scope = self._discovery.scope
        if self._shared.is_blocked(name):
            return "blocked"
        if scope.excludes(record.url) or (
            record.role == PAGE and scope.admit(record.url, record.scope_extension) is None
        ):
            return "out of scope"
        if record.role == REQUISITE and not self._shared.settings.requisites:
            return "requisite"
        return self._domain_budget.refusal(key, record)

    async def _permitted(self, lease: HostLease, record: Record, origin: str, name: str) -> bool:
        settings, host = self._shared.settings, lease.host
        longest = max(MAX_WAIT_SECONDS, settings.delay)
        rules: Robots | Failure | None = ALLOW_ALL
        if settings.robots == "obey" or (settings.robots == "pages" and record.role != REQUISITE):
            rules = self._robots_cache.known(origin)
        if rules is None:
            rules = await self._robots_cache.fetch(lease, origin)
            if isinstance(rules, Robots) and (rules.delay or 0) <= longest:
                self._politeness.obey(host, name, lease.key, rules.delay or 0.0)
            if not isinstance(rules, Failure):
                return False
        if isinstance(rules, Failure):
            self._outcomes.fail(lease.key, record, rules)
        elif not rules.allows(record.url):
            self._outcomes.park(lease.key, record, "robots.txt")
        elif (rules.delay or 0) > longest:
            self._outcomes.park(lease.key, record, "long Crawl-delay")
        else:
            host.crawl_delay = max(host.crawl_delay, rules.delay or 0.0)
            if record.role == SEED or (record.role == PAGE and host.mapped != origin):
                host.mapped = origin
                self._discovery.sitemaps(record, rules)
            return True
        return False
