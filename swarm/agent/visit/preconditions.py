"""The steps that decide whether a URL may be asked for now: our own rules, then robots.txt."""

import trio

from swarm.agent.frontier.actions import ActionRule
from swarm.agent.frontier.discovery import Discovery
from swarm.agent.frontier.domain_budget import DomainBudget
from swarm.agent.frontier.host import MAX_WAIT_SECONDS
from swarm.agent.frontier.politeness import Politeness
from swarm.agent.frontier.traps import TrapDefence
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import NEEDED, NOFOLLOW, PAGE, REQUESTED, REQUISITE, SEED
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.visit.robots_cache import RobotsCache
from swarm.agent.visit.visit import MAX_HOPS, PROCEED, WAIT, Answer, Visit, fail, give_up, park
from swarm.web.extract.robots import ALLOW_ALL, Robots
from swarm.web.extract.scripted import route_as_path
from swarm.web.http.response import Failure


class Preconditions:
    """The checks that come before a visit's request, as in Heritrix's `PreconditionEnforcer`."""

    def __init__(
        self,
        *,
        shared: SharedState,
        crawldb: CrawlDb,
        discovery: Discovery,
        domain_budget: DomainBudget,
        traps: TrapDefence,
        politeness: Politeness,
        robots_cache: RobotsCache,
    ) -> None:
        self._shared = shared
        self._crawldb = crawldb
        self._discovery = discovery
        self._domain_budget = domain_budget
        self._actions = ActionRule(shared, traps.is_known)
        self._traps = traps
        self._politeness = politeness
        self._robots_cache = robots_cache

    async def check_rules(self, visit: Visit) -> Answer:
        """Applies the rules that need no network. They may have changed since it was queued."""
        record = visit.record
        scope = self._discovery.scope
        if self._shared.is_blocked(visit.host_name):
            return park(Reason.BLOCKED)
        route = visit.request.route
        if scope.excludes(record.url) or (route and scope.excludes(record.url + route)):
            return park(Reason.OUT_OF_SCOPE)
        is_requested = record.flags & REQUESTED
        if record.role == PAGE and not is_requested and not scope.wants(record):
            self._discovery.keep_if_undecided(record)
            return park(Reason.OUT_OF_SCOPE)
        wants_requisite = self._shared.settings.requisites or record.flags & NEEDED
        if record.role == REQUISITE and not wants_requisite:
            return park(Reason.REQUISITE)
        if record.hops > MAX_HOPS:
            return park(Reason.TOO_MANY_HOPS)
        # Opening a route such as #/logout does what a request for /logout would.
        link = record._replace(url=route_as_path(record.url, route)) if route else record
        if not is_requested and (action := self._actions.screen(visit.key, link)):
            return park(action)
        if record.flags & NOFOLLOW and self._shared.settings.obeys_nofollow:
            return park(Reason.NOFOLLOW)
        if self._domain_budget.has_paid(record):
            return PROCEED
        if not is_requested and (trap := self._traps.screen(visit.key, record)):
            return park(trap)
        if limit := self._domain_budget.refusal(visit.key, record):
            return park(limit)
        return PROCEED

    async def check_snooze(self, visit: Visit) -> Answer:
        """Ends a visit that was only to check the rules, or whose host has never been up."""
        host = visit.host
        now = trio.current_time()
        host.begin_round(self._crawldb.round, now, self._shared.delay_of(visit.host_name))
        if host.health.is_down:
            return fail(Reason.HOST_DOWN)
        return WAIT if host.ready_at > now else PROCEED

    async def check_robots(self, visit: Visit) -> Answer:
        """Applies the origin's robots.txt. If we lack that, the visit's one request goes to it."""
        obeys = self._obeys_robots(visit)
        rules = self._robots_cache.get(visit.key, visit.origin) if obeys else ALLOW_ALL
        if rules is None:
            return await self._fetch_robots(visit)
        if isinstance(rules, Failure):
            return give_up(rules)
        if obeys:
            visit.host.health.note_answer_from(visit.origin)
        if not rules.allows(visit.request.url):
            return park(Reason.ROBOTS)
        if self._asks_too_long_a_delay(rules):
            return park(Reason.LONG_CRAWL_DELAY)
        visit.host.raise_crawl_delay(rules.delay or 0.0)
        self._add_sitemaps(visit, rules)
        return PROCEED

    def depend_on(self, visit: Visit) -> bool:
        """Whether the checks of the host's next URL need this response to be read first."""
        settings = self._shared.settings
        if settings.max_bytes is not None or settings.max_bytes_per_domain is not None:
            return True
        return self._traps.is_watching(visit.key, visit.record)

    async def _fetch_robots(self, visit: Visit) -> Answer:
        rules = await self._robots_cache.fetch(visit.lease, visit.origin)
        if isinstance(rules, Failure):
            return give_up(rules)
        if rules is not None and not self._asks_too_long_a_delay(rules):
            delay = rules.delay or 0.0
            self._politeness.obey_crawl_delay(visit.host, visit.host_name, visit.key, delay)
        return WAIT

    def _add_sitemaps(self, visit: Visit, rules: Robots) -> None:
        """Queues an origin's sitemaps with each seed there, or else with its first page."""
        role = visit.record.role
        if role == SEED or (role == PAGE and visit.host.sitemaps_origin != visit.origin):
            visit.host.note_sitemaps(visit.origin)
            self._discovery.add_sitemaps(visit.record, rules)

    def _obeys_robots(self, visit: Visit) -> bool:
        policy = self._shared.settings.robots
        return policy == "obey" or (policy == "pages" and visit.record.role != REQUISITE)

    def _asks_too_long_a_delay(self, rules: Robots) -> bool:
        return (rules.delay or 0) > max(MAX_WAIT_SECONDS, self._shared.settings.delay)
