"""Turns what a response leads to into records: scoped, placed, and seen only once."""

import re
from collections.abc import Iterable

from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.frontier.scope import Scope, covers
from swarm.agent.frontier.seen import SeenCache
from swarm.agent.model.opic import (
    ENTRY_LEVELS,
    LANES,
    OFF_DOMAIN_WEIGHT,
    SITEMAP_LEVELS,
    Shares,
    amount_of,
    in_lane,
    shares_of,
)
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import priority_of
from swarm.agent.model.records import (
    GUESSED,
    NEAR_DUPLICATE,
    OFF_DOMAIN,
    PAGE,
    REQUISITE,
    SEED,
    SITEMAP,
    Record,
    partition_in,
)
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.world import Hyperlink, Launch, World
from swarm.web.domains import domain_of
from swarm.web.extract.links import Kind, Links
from swarm.web.extract.robots import Robots
from swarm.web.extract.sitemaps import Entry
from swarm.web.urls import split

_LINK = Kind.PAGE
_LIKE_A_SITEMAP = re.compile(r"sitemap|\.xml", re.IGNORECASE)


class Discovery:
    def __init__(
        self,
        store: Store,
        shared: SharedState,
        placement: Placement,
        crawldb: CrawlDb,
        seed_set: SeedSet,
        launch: Launch,
        world: World,
    ) -> None:
        self._store, self._shared, self._placement = store, shared, placement
        self._crawldb, self._seed_set, self._world = crawldb, seed_set, world
        self._follow, self._priority = launch.follow, launch.priority
        self._scoped_by: tuple[object, object] = (None, None)
        self.forget()

    @property
    def scope(self) -> Scope:
        settings, seeds = self._shared.settings, self._seed_set.have
        if settings is not self._scoped_by[0] or seeds is not self._scoped_by[1]:
            self._scope, self._scoped_by = Scope(settings, self._store.scope), (settings, seeds)
        return self._scope

    def forget(self) -> None:
        """Every link will be passed on anew."""
        self._seen = SeenCache(self._world.recent_links)

    def shares(self, page: Record, links: Links) -> Shares:
        # What rounding takes from our own lane is a quarter of it, which we may still know.
        own = max(amount_of(page.cash[:1]), self._seen.get(hash(page.url))[1])
        return shares_of(page.url, own + amount_of(page.cash[1:]), links)

    def follow(
        self,
        parent: Record,
        links: Iterable[tuple[str, Kind]],
        shares: Shares,
        near_duplicate: bool,
    ) -> None:
        scope, absorb, (share, off_domain) = self.scope, self._seen.absorb, shares
        # The links of something that is here only because a page embeds it lead nowhere.
        leads_on = (
            parent.role != REQUISITE or scope.admit(parent.url, parent.scope_extension) is not None
        )
        depth, flags = parent.depth + 1, NEAR_DUPLICATE if near_duplicate else 0
        distance = 4 * depth + PAGE
        for url, kind in links:
            if kind is not _LINK:
                self._follow_other(parent, url, kind, share)
                continue
            cash = share * OFF_DOMAIN_WEIGHT if url in off_domain else share
            if leads_on and not absorb(hash(url), distance, cash):
                scope_extension = scope.admit(url, parent.scope_extension)
                if scope_extension is None:
                    self._crawldb.work["dropped:out of scope"] += 1
                else:
                    self._add(
                        Record(url, depth, PAGE, 0, scope_extension, parent.url, flags),
                        "page",
                        cash,
                    )

    def listed(self, sitemap: Record, entries: Iterable[Entry]) -> None:
        scope, now = self.scope, self._world.clock()
        cash = amount_of(sitemap.cash) >> ENTRY_LEVELS
        for url, kind, modified in entries:
            found = Record(url, sitemap.depth + 1, PAGE, 0, sitemap.scope_extension, sitemap.url)
            found = found._replace(modified=int(min(max(modified or 0, 0), now)))
            if kind is Kind.SITEMAP:
                child = found._replace(depth=sitemap.depth, role=SITEMAP, hops=sitemap.hops + 1)
                self._add_unless_excluded(child, cash)
            elif (scope_extension := scope.admit(url, sitemap.scope_extension)) is not None:
                self._add(found._replace(scope_extension=scope_extension), "page", cash)
            else:
                self._crawldb.work["dropped:out of scope"] += 1

    def sitemaps(self, first: Record, rules: Robots) -> None:
        """Those that an origin's robots.txt names, if we crawl there, and a seed's usual one."""
        if (rules.sitemaps or first.role == SEED) and self.seeks_sitemaps:
            named = Record("", first.depth + 1, SITEMAP, 0, first.scope_extension, first.url)
            cash = (amount_of(first.cash) >> SITEMAP_LEVELS) // (len(rules.sitemaps) + 1)
            for url in rules.sitemaps:
                self._add_unless_excluded(named._replace(url=url), cash)
            if first.role == SEED:
                usual = split(first.url)[0] + "/sitemap.xml"
                self._add_unless_excluded(named._replace(url=usual, flags=GUESSED), cash)

    def redirect(self, parent: Record, url: str) -> Record | None:
        """The record of a redirect's target, which stands in for `parent`."""
        scope = self.scope
        scope_extension: str | None = parent.scope_extension
        flags = parent.flags & (NEAR_DUPLICATE | GUESSED | OFF_DOMAIN)
        if parent.role == PAGE:
            scope_extension = scope.admit(url, parent.scope_extension)
        elif parent.role == SEED:
            if domain_of(split(url)[1]) != domain_of(split(parent.url)[1]):
                flags |= OFF_DOMAIN
            if not (parent.scope_extension and covers(parent.scope_extension, url)):
                scope_extension = scope.extension_at(url, off_domain=bool(flags & OFF_DOMAIN))
        elif flags & GUESSED and not _LIKE_A_SITEMAP.search(split(url)[2]):
            return None  # Many a site sends every unknown path to its home page.
        if scope_extension is None or scope.excludes(url):
            return None
        return Record(
            url, parent.depth, parent.role, parent.hops + 1, scope_extension, parent.url, flags
        )

    @property
    def seeks_sitemaps(self) -> bool:
        # A sitemap puts a whole site one step from its seed, which would defeat a depth limit.
        return self._shared.settings.sitemaps and self._shared.settings.max_depth is None

    def _follow_other(self, parent: Record, url: str, kind: Kind, share: int) -> None:
        near = Record(
            url, parent.depth, REQUISITE, parent.hops + 1, parent.scope_extension, parent.url
        )
        if kind is Kind.REDIRECT:
            if target := self.redirect(parent, url):
                self._add(target, "redirect", amount_of(parent.cash))
            else:
                self._crawldb.work["dropped:out of scope"] += 1
        elif kind is Kind.SITEMAP:
            if parent.role == SITEMAP or (self.seeks_sitemaps and parent.role <= PAGE):
                self._add_unless_excluded(near._replace(role=SITEMAP), share)
        elif (
            kind is Kind.EMBEDDED_PAGE
            and (scope_extension := self.scope.admit(url, parent.scope_extension)) is not None
        ):
            self._add(near._replace(role=PAGE, scope_extension=scope_extension), "page", share)
        elif self._shared.settings.requisites:
            self._add_unless_excluded(near, 0)

    def _add_unless_excluded(self, record: Record, cash: int) -> None:
        if not self.scope.excludes(record.url):
            self._add(record, "sitemap" if record.role == SITEMAP else "requisite", cash)

    def _add(self, record: Record, kind: str, cash: int) -> None:
        url, distance = record.url, 4 * record.depth + record.role
        link = Hyperlink(url, record.source, kind, record.depth)
        name, priority = hash(url), 0
        if self._priority:
            priority = priority_of(self._priority(link))
            name = hash((url, priority))  # The next link to it may be given another.
        best, had = self._seen.get(name)
        if best > distance and self._follow and not self._follow(link):
            return
        if best > distance or (had + cash).bit_length() > had.bit_length() or record.modified:
            placement, key = self._placement, self._placement.key(url)
            lane = 0 if partition_in(key) in placement.owned else 1 + placement.number % (LANES - 1)
            lanes = in_lane(lane, had + cash)
            self._crawldb.add(key, Record(*record[:7], lanes, priority, record.modified))
        if not record.flags:  # A flagged way must not hide a plain one.
            self._seen.put(name, min(best, distance), had + cash)
