"""One turn at one URL: the rules, robots.txt, the request, and what becomes of the answer.

A turn makes one request at most. If it leaves the record queued, the host's next turn takes it up.
"""

from itertools import islice
from typing import Any

import trio

from swarm.agent import records
from swarm.agent.allowances import Allowances
from swarm.agent.charter import Charter
from swarm.agent.commits import Commits
from swarm.agent.discovery import Discovery
from swarm.agent.frontier import Turn
from swarm.agent.ledger import Ledger
from swarm.agent.permits import Permits
from swarm.agent.pinning import Pinning
from swarm.agent.placement import Placement
from swarm.agent.politeness import MAX_WAIT_SECONDS, Politeness
from swarm.agent.recorder import Recorder
from swarm.agent.records import (
    BARE,
    CAPTURED,
    DOMAIN_KEY,
    FAILED,
    PAGE,
    PARKED,
    REQUISITE,
    SEED,
    SITEMAP,
    Record,
)
from swarm.agent.redirects import Redirects
from swarm.agent.requests import PRIVATE, Requests
from swarm.web import sitemaps
from swarm.web.links import Kind, extract
from swarm.web.response import Failure, Response
from swarm.web.robots import ALLOW_ALL, Robots
from swarm.web.text import is_html
from swarm.web.urls import split

MAX_ATTEMPTS = 4
# Links routed between two pauses: about 10 ms of work.
LINKS_AT_ONCE = 1000
# How soon a host asks again when its domain's last pages may be under way at another host.
CROWDED_SECONDS = 0.1

_RETRIED = (408, 429, 500, 502, 503, 504)
_NO_CONNECTION = ("connect", "timeout", "disconnect")


class Visits:
    def __init__(
        self,
        charter: Charter,
        commits: Commits,
        placement: Placement,
        ledger: Ledger,
        discovery: Discovery,
        politeness: Politeness,
        requests: Requests,
        permits: Permits,
        recorder: Recorder,
    ) -> None:
        self._charter, self._commits, self._placement = charter, commits, placement
        self._ledger, self._discovery, self._politeness = ledger, discovery, politeness
        self._requests, self._permits, self._recorder = requests, permits, recorder
        self._allowances = Allowances(charter, ledger)
        self._pinning = Pinning(placement, ledger, requests)
        self._redirects = Redirects()

    async def visit(self, turn: Turn) -> Record | None:
        """Gives the record of the capture, if it made one."""
        key, ledger = turn.key, self._ledger
        record = None if ledger.review(key) else ledger.get(key)
        if record is None or record.filed != turn.rank:
            return None
        own = ledger.own_capture(key)
        if own and own.state == CAPTURED and own.round >= record.round:
            ledger.merge(key, own)
            return None
        origin, name, _ = split(record.url)
        if not self._passes(turn, record, name):
            return None
        if (
            self._placement.by == "ip"
            and (pinned := await self._pinning.pin(turn, record)) is not True
        ):
            if isinstance(pinned, Failure):
                self._fail(key, record, pinned)
            return None
        if not await self._permitted(turn, record, origin, name):
            return None
        if record.role == REQUISITE:
            return await self._fetch(turn, record)
        if not self._allowances.has_room(key):
            turn.host.ready_at = trio.current_time() + CROWDED_SECONDS
            return None
        fetching, domain = self._allowances.fetching, key[:DOMAIN_KEY]
        fetching[domain] += 1
        try:
            return await self._fetch(turn, record)
        finally:
            fetching[domain] -= 1
            if not fetching[domain]:
                del fetching[domain]

    def _passes(self, turn: Turn, record: Record, name: str) -> bool:
        """Applies the rules that need no network."""
        scope = self._discovery.scope
        if self._requests.is_blocked(name):
            reason: str | None = "blocked"
        elif scope.excludes(record.url) or (
            record.role == PAGE and scope.admit(record.url, record.grant) is None
        ):
            reason = "out of scope"
        elif record.role == REQUISITE and not self._charter.settings.requisites:
            reason = "requisite"
        else:
            reason = self._allowances.refusal(turn.key, record)
        if reason:
            self._settle(turn.key, record, state=PARKED, reason=reason)
        elif turn.host.closed_until > trio.current_time():
            self._settle(turn.key, record, state=FAILED, reason=turn.host.closed)
        else:
            return True
        return False

    async def _permitted(self, turn: Turn, record: Record, origin: str, name: str) -> bool:
        policy = self._charter.settings.robots
        rules: Robots | Failure | None = ALLOW_ALL
        if policy == "obey" or (policy == "pages" and record.role != REQUISITE):
            rules = self._permits.known(origin)
        if rules is None:
            rules = await self._permits.fetch(turn, origin)
            if isinstance(rules, Robots):
                if (rules.delay or 0) <= MAX_WAIT_SECONDS:
                    self._politeness.obey(turn.host, name, turn.key, rules.delay or 0.0)
                return False
        if isinstance(rules, Failure):
            self._fail(turn.key, record, rules, final=True)
        elif rules is None:
            pass
        elif not rules.allows(record.url):
            self._settle(turn.key, record, state=PARKED, reason="robots.txt")
        elif (rules.delay or 0) > max(MAX_WAIT_SECONDS, self._charter.settings.delay):
            self._settle(turn.key, record, state=PARKED, reason="long Crawl-delay")
        else:
            turn.host.crawl_delay = max(turn.host.crawl_delay, rules.delay or 0.0)
            if record.role == SEED or (record.role == PAGE and turn.host.mapped != origin):
                turn.host.mapped = origin
                self._discovery.sitemaps(record, rules)
            return True
        return False

    async def _fetch(self, turn: Turn, record: Record) -> Record | None:
        cookies = self._requests.fetcher.cookie_version(record.url)
        result = await self._requests.request(turn, record.url, record.attempts)
        if isinstance(result, Failure):
            self._fail(turn.key, record, result)
        if not isinstance(result, Response):
            return None
        try:
            unwell = result.status in _RETRIED or result.truncated == "disconnect"
            if unwell and record.attempts + 1 < MAX_ATTEMPTS and not turn.host.closed:
                self._settle(turn.key, record, attempts=record.attempts + 1)
                return None
            return await self._capture(turn.key, record, result, cookies)
        finally:
            result.body.close()

    async def _capture(
        self, key: bytes, record: Record, response: Response, cookies: int
    ) -> Record:
        status, allowances, recorder = response.status, self._allowances, self._recorder
        ok = 200 <= status < 300
        links: dict[str, Kind] = {}
        dull = False
        page = ok and record.role <= PAGE
        if ok and record.role in (SEED, SITEMAP) and sitemaps.is_sitemap(response):
            page = False
            await self.follow_sitemap(record, response)
        elif record.role != SITEMAP or not ok:
            token = self._permits.token
            links = await recorder.work("parse", response, lambda: extract(response, token))
            if page and allowances.suspects(key, record) and is_html(response):
                dull = await recorder.work(
                    "parse", response, lambda: allowances.is_dull(key, response, links)
                )
            await self.follow(record, links, dull and allowances.exhausted(key))
        prepared = await recorder.prepare(response)

        reason = f"HTTP {status}" if not (ok or links) else ""
        if ok and response.truncated:
            reason = f"truncated: {response.truncated}"
        target = next(iter(links)) if links and not ok else None
        revisit = False
        if target:
            self._redirects.note(record.url, target, cookies)
            version = self._requests.fetcher.cookie_version(target)
            revisit = self._redirects.worth_revisiting(target, version)
            if not revisit and self._redirects.loops(record, target):
                reason = "redirect loop"
            elif record.role == SEED and not self._discovery.redirect(record, target):
                reason = "redirect out of scope"
        serial, offset, _ = recorder.keep(response, prepared, record.depth, page)
        size = len(response.head) + len(response.body)
        done = record._replace(
            round=max(record.round, self._ledger.round),
            state=CAPTURED,
            agent=self._charter.me,
            serial=serial,
            offset=offset,
            size=size,
            status=status,
            page=page,
            reason=reason,
        )
        self._ledger.merge(key, done)
        self._ledger.work["captures"] += 1
        allowances.charge(key, page, size, dull)
        if revisit and target:
            target_key = self._ledger.home(self._placement.key(target))
            if earlier := self._ledger.get(target_key):
                self._ledger.merge(target_key, records.requeued(earlier, earlier.round + 1))
        return done

    async def follow(self, record: Record, links: dict[str, Kind], dull: bool = False) -> None:
        """Links may be committed ahead of their page's mark, never behind it."""
        rest = iter(links.items())
        for start in range(0, len(links), LINKS_AT_ONCE):
            if start:
                await self._commits.breathe()
            with self._recorder.timing("route"):
                self._discovery.follow(record, islice(rest, LINKS_AT_ONCE), dull)

    async def follow_sitemap(self, record: Record, response: Response) -> None:
        entries = ((entry.url, entry.kind) for entry in sitemaps.entries(response))
        while some := list(islice(entries, LINKS_AT_ONCE)):
            self._discovery.follow(record._replace(role=SITEMAP), some)
            await self._commits.breathe()

    def _fail(self, key: bytes, record: Record, failure: Failure, final: bool = False) -> None:
        state, attempts = FAILED, record.attempts + 1
        if failure.reason == PRIVATE:
            state = PARKED
        elif record.flags & BARE and failure.reason in _NO_CONNECTION:
            plain = record._replace(url="http" + record.url.removeprefix("https"), flags=0)
            self._ledger.add(self._placement.key(plain.url), plain)
            self._settle(key, record, state=FAILED, detail="tried over http instead")
            return
        elif failure.transient and not final and attempts < MAX_ATTEMPTS:
            self._settle(key, record, attempts=attempts)
            return
        self._settle(key, record, state=state, reason=failure.reason, detail=failure.detail[:200])

    def _settle(self, key: bytes, record: Record, **outcome: Any) -> None:
        round = record.round if outcome.get("state") != FAILED else self._ledger.round
        self._ledger.merge(key, record._replace(round=max(record.round, round), **outcome))
