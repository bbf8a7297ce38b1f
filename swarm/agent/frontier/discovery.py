"""Turns what a response leads to into records: its links, requisites, redirect and sitemaps.

Each URL is checked against the scope, given its part of the page's *cash* (OPIC's measure of
importance), and added to the crawl database unless the seen cache shows that this would change
nothing. The database sends it on if another agent owns it.

A record's `depth` counts the links from a seed. Its `hops` count the redirects and embeddings since
the last link, which add no depth.
"""

import re
from collections.abc import Iterable

from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.frontier.scope import Scope, covers
from swarm.agent.frontier.seen import SeenCache
from swarm.agent.launch import Hyperlink, Launch
from swarm.agent.model.keys import partition_in
from swarm.agent.model.opic import (
    ENTRY_HALVINGS,
    LANES,
    OFF_DOMAIN_WEIGHT,
    SITEMAP_HALVINGS,
    Shares,
    amount_of,
    in_lane,
    shares_of,
)
from swarm.agent.model.placement import Placement
from swarm.agent.model.priority import priority_of
from swarm.agent.model.reasons import Reason
from swarm.agent.model.records import (
    GUESSED,
    NEAR_DUPLICATE,
    OFF_DOMAIN,
    PAGE,
    REQUISITE,
    SEED,
    SITEMAP,
    Record,
    Role,
)
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import ScopeIndex
from swarm.agent.world import World
from swarm.web.domains import domain_of
from swarm.web.extract.links import Kind, Links
from swarm.web.extract.robots import Robots
from swarm.web.extract.sitemaps import SitemapEntry
from swarm.web.urls import split

# Looking up an enum's member is slow, and this one is needed for every link.
_PAGE_LINK = Kind.PAGE
_ROLES = len(Role)
_LIKE_A_SITEMAP = re.compile(r"sitemap|\.xml", re.IGNORECASE)


class Discovery:
    """The way by which every URL but a seed enters the crawl."""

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
        self._scope_index = ScopeIndex(store)
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._seed_set = seed_set
        self._world = world
        self._callers_follow = launch.follow
        self._callers_priority = launch.priority
        self._seen = SeenCache(world.recent_links)
        # The settings and the seeds for which `_scope` was made. Each is replaced when it changes.
        self._scope_settings: object = None
        self._scope_seeds: object = None

    @property
    def scope(self) -> Scope:
        """The scope under the present settings and seeds."""
        settings = self._shared.settings
        seeds = self._seed_set.have
        if settings is not self._scope_settings or seeds is not self._scope_seeds:
            self._scope = Scope(settings, self._scope_index)
            self._scope_settings = settings
            self._scope_seeds = seeds
        return self._scope

    @property
    def seeks_sitemaps(self) -> bool:
        # A sitemap puts a whole site one step from its seed, which would defeat a depth limit.
        return self._shared.settings.sitemaps and self._shared.settings.max_depth is None

    def forget(self) -> None:
        """Empties the seen cache, so that every link goes to the crawl database anew."""
        self._seen = SeenCache(self._world.recent_links)

    def shares(self, page: Record, links: Links) -> Shares:
        """How the page's cash is divided among its links."""
        # A record has one byte of cash, called a lane, for each agent that gives it some, and ours
        # is the first. That byte rounds the sum down, so the seen cache's exact sum is better.
        own_lane, other_lanes = page.cash[:1], page.cash[1:]
        _, exact = self._seen.get(hash(page.url))
        cash = max(amount_of(own_lane), exact) + amount_of(other_lanes)
        return shares_of(page.url, cash, links)

    def add_links(
        self,
        parent: Record,
        links: Iterable[tuple[str, Kind]],
        shares: Shares,
        near_duplicate: bool,
    ) -> None:
        """Adds links found on `parent`. This loop is the hottest in a crawl."""
        scope = self.scope
        absorb = self._seen.absorb
        share, off_domain = shares
        # Something that is here only because a page embeds it does not lead on to other pages.
        leads_on = (
            parent.role != REQUISITE or scope.admit(parent.url, parent.scope_extension) is not None
        )
        depth = parent.depth + 1
        distance = _distance(depth, PAGE)
        flags = NEAR_DUPLICATE if near_duplicate else 0
        for url, kind in links:
            if kind is not _PAGE_LINK:
                self._add_hop(parent, url, kind, share)
                continue
            cash = share * OFF_DOMAIN_WEIGHT if url in off_domain else share
            if not leads_on or absorb(hash(url), distance, cash):
                continue
            extension = scope.admit(url, parent.scope_extension)
            if extension is None:
                self._count_out_of_scope()
            else:
                self._add(Record(url, depth, PAGE, 0, extension, parent.url, flags), "page", cash)

    def add_sitemap_entries(self, sitemap: Record, entries: Iterable[SitemapEntry]) -> None:
        scope = self.scope
        now = self._world.clock()
        cash = amount_of(sitemap.cash) >> ENTRY_HALVINGS
        for url, kind, claimed_time in entries:
            modified = int(min(max(claimed_time or 0, 0), now))
            if kind is Kind.SITEMAP:
                child = _one_hop_from(sitemap, url, SITEMAP)._replace(modified=modified)
                self._add_unless_excluded(child, cash)
            elif (extension := scope.admit(url, sitemap.scope_extension)) is not None:
                depth = sitemap.depth + 1
                page = Record(url, depth, PAGE, 0, extension, sitemap.url, modified=modified)
                self._add(page, "page", cash)
            else:
                self._count_out_of_scope()

    def add_sitemaps(self, page: Record, rules: Robots) -> None:
        """Adds the sitemaps that the page's robots.txt names, and for a seed the usual one."""
        if not ((rules.sitemaps or page.role == SEED) and self.seeks_sitemaps):
            return
        sitemap = Record("", page.depth + 1, SITEMAP, 0, page.scope_extension, page.url)
        cash = (amount_of(page.cash) >> SITEMAP_HALVINGS) // (len(rules.sitemaps) + 1)
        for url in rules.sitemaps:
            self._add_unless_excluded(sitemap._replace(url=url), cash)
        if page.role == SEED:
            origin, _, _ = split(page.url)
            guess = sitemap._replace(url=origin + "/sitemap.xml", flags=GUESSED)
            self._add_unless_excluded(guess, cash)

    def redirect_target(self, parent: Record, url: str) -> Record | None:
        """The record that stands in for `parent` at `url`, or None if we do not follow it there."""
        scope = self.scope
        _, host, target = split(url)
        extension: str | None = parent.scope_extension
        flags = parent.flags & (NEAR_DUPLICATE | GUESSED | OFF_DOMAIN)
        if parent.role == PAGE:
            extension = scope.admit(url, parent.scope_extension)
        elif parent.role == SEED:
            _, seed_host, _ = split(parent.url)
            if domain_of(host) != domain_of(seed_host):
                flags |= OFF_DOMAIN
            if not (parent.scope_extension and covers(parent.scope_extension, url)):
                extension = scope.extension_at(url, off_domain=bool(flags & OFF_DOMAIN))
        elif flags & GUESSED and not _LIKE_A_SITEMAP.search(target):
            return None  # Many sites send every unknown path to their home page.
        if extension is None or scope.excludes(url):
            return None
        return Record(url, parent.depth, parent.role, parent.hops + 1, extension, parent.url, flags)

    def _add_hop(self, parent: Record, url: str, kind: Kind, share: int) -> None:
        """Adds a URL that adds no depth: a redirect's target, a sitemap, a frame or a requisite."""
        if kind is Kind.REDIRECT:
            if target := self.redirect_target(parent, url):
                self._add(target, "redirect", amount_of(parent.cash))
            else:
                self._count_out_of_scope()
            return
        if kind is Kind.SITEMAP:
            if parent.role == SITEMAP or (self.seeks_sitemaps and parent.role in (SEED, PAGE)):
                self._add_unless_excluded(_one_hop_from(parent, url, SITEMAP), share)
            return
        if kind is Kind.EMBEDDED_PAGE:
            # A frame that is in scope is a page. Any other is only a requisite.
            extension = self.scope.admit(url, parent.scope_extension)
            if extension is not None:
                frame = _one_hop_from(parent, url, PAGE)._replace(scope_extension=extension)
                self._add(frame, "page", share)
                return
        if self._shared.settings.requisites:
            self._add_unless_excluded(_one_hop_from(parent, url, REQUISITE), cash=0)

    def _add_unless_excluded(self, record: Record, cash: int) -> None:
        if not self.scope.excludes(record.url):
            self._add(record, "sitemap" if record.role == SITEMAP else "requisite", cash)

    def _add(self, record: Record, kind: str, cash: int) -> None:
        """Adds a URL that is in scope. `kind` is what the caller's functions are told it is."""
        link_hash = hash(record.url)
        priority = 0
        if self._callers_priority:
            priority = priority_of(self._callers_priority(_hyperlink(record, kind)))
            # Another link to the same URL may be given a higher priority, and must get through.
            link_hash = hash((record.url, priority))
        if record.role == REQUISITE:
            # A link to the same URL makes it a page, and must get through though it is deeper.
            link_hash = ~link_hash
        distance = _distance(record.depth, record.role)
        least_distance, old_cash = self._seen.get(link_hash)
        is_nearer = distance < least_distance
        if (
            is_nearer
            and self._callers_follow
            and not self._callers_follow(_hyperlink(record, kind))
        ):
            return
        new_cash = old_cash + cash
        if is_nearer or new_cash.bit_length() > old_cash.bit_length() or record.modified:
            self._store(record, new_cash, priority)
        # A link with a flag, such as one from a near-duplicate page, is not cached, so that the
        # same link on a normal page still gets through.
        if not record.flags:
            self._seen.put(link_hash, min(least_distance, distance), new_cash)

    def _store(self, record: Record, cash: int, priority: int) -> None:
        placement = self._placement
        key = placement.key(record.url)
        # The first lane is the owner's, and the other agents share the rest.
        lane = 0 if partition_in(key) in placement.owned else 1 + placement.number % (LANES - 1)
        # Naming each field is faster than `_replace`, and this runs for every new link.
        record = Record(
            record.url,
            record.depth,
            record.role,
            record.hops,
            record.scope_extension,
            record.source,
            record.flags,
            in_lane(lane, cash),
            priority,
            record.modified,
        )
        self._crawldb.add(key, record)

    def _count_out_of_scope(self) -> None:
        self._crawldb.work.dropped[Reason.OUT_OF_SCOPE] += 1


def _hyperlink(record: Record, kind: str) -> Hyperlink:
    return Hyperlink(record.url, record.source, kind, record.depth)


def _one_hop_from(parent: Record, url: str, role: Role) -> Record:
    return Record(url, parent.depth, role, parent.hops + 1, parent.scope_extension, parent.url)


def _distance(depth: int, role: int) -> int:
    """How far a URL is from a seed. At one depth, a page is nearer than a requisite."""
    return _ROLES * depth + role
