"""Turns what a response leads to into records: scoped, placed, and seen only once."""

import re
from collections.abc import Callable, Iterable

from swarm.agent.charter import Charter
from swarm.agent.ledger import Ledger
from swarm.agent.placement import Placement
from swarm.agent.records import (
    ABROAD,
    DULL,
    GUESSED,
    PAGE,
    REQUISITE,
    SEED,
    SITEMAP,
    Record,
)
from swarm.agent.scope import Scope, covers
from swarm.agent.seeding import Seeding
from swarm.agent.store import Store
from swarm.agent.world import Hyperlink
from swarm.web.domains import domain_of
from swarm.web.links import Kind
from swarm.web.robots import Robots
from swarm.web.urls import split

_UNSEEN = 2**62
_LINK = Kind.PAGE
_LIKE_A_SITEMAP = re.compile(r"sitemap|\.xml", re.IGNORECASE)


class Discovery:
    def __init__(
        self,
        store: Store,
        charter: Charter,
        placement: Placement,
        ledger: Ledger,
        seeding: Seeding,
        follow: Callable[[Hyperlink], bool] | None,
        recent_links: int,
    ) -> None:
        self._store, self._charter, self._placement = store, charter, placement
        self._ledger, self._seeding, self._follow = ledger, seeding, follow
        self._room = recent_links
        self._scoped_by: tuple[object, object] = (None, None)
        self.forget()

    @property
    def scope(self) -> Scope:
        settings, seeds = self._charter.settings, self._seeding.have
        if settings is not self._scoped_by[0] or seeds is not self._scoped_by[1]:
            self._scope, self._scoped_by = Scope(settings, self._store.scope), (settings, seeds)
        return self._scope

    def forget(self) -> None:
        """Empties the cache of links that have been passed on, by their hash, with how near."""
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def follow(self, parent: Record, links: Iterable[tuple[str, Kind]], dull: bool = False) -> None:
        scope, recent = self.scope, self._recent
        # The links of something that is here only because a page embeds it lead nowhere.
        leads_on = parent.role != REQUISITE or scope.admit(parent.url, parent.grant) is not None
        depth, flags = parent.depth + 1, DULL if dull else 0
        nearness = 4 * depth + PAGE
        for url, kind in links:
            if kind is not _LINK:
                self._follow_other(parent, url, kind)
            elif recent.get(hash(url), _UNSEEN) > nearness and leads_on:
                grant = scope.admit(url, parent.grant)
                if grant is None:
                    self._ledger.work["dropped:out of scope"] += 1
                else:
                    self._add(Record(url, depth, PAGE, 0, grant, parent.url, flags), "page")

    def sitemaps(self, first: Record, rules: Robots) -> None:
        """Those that an origin's robots.txt names, if we crawl there, and a seed's usual one."""
        if (rules.sitemaps or first.role == SEED) and self.seeks_sitemaps:
            named = Record("", first.depth + 1, SITEMAP, 0, first.grant, first.url)
            for url in rules.sitemaps:
                self._add_unless_excluded(named._replace(url=url))
            if first.role == SEED:
                usual = split(first.url)[0] + "/sitemap.xml"
                self._add_unless_excluded(named._replace(url=usual, flags=GUESSED))

    def redirect(self, parent: Record, url: str) -> Record | None:
        """The record of a redirect's target, which stands in for `parent`."""
        scope = self.scope
        grant: str | None = parent.grant
        flags = parent.flags & (DULL | GUESSED | ABROAD)
        if parent.role == PAGE:
            grant = scope.admit(url, parent.grant)
        elif parent.role == SEED:
            if domain_of(split(url)[1]) != domain_of(split(parent.url)[1]):
                flags |= ABROAD
            if not (parent.grant and covers(parent.grant, url)):
                grant = scope.grant_at(url, abroad=bool(flags & ABROAD))
        elif flags & GUESSED and not _LIKE_A_SITEMAP.search(split(url)[2]):
            return None  # Many a site sends every unknown path to its home page.
        if grant is None or scope.excludes(url):
            return None
        return Record(url, parent.depth, parent.role, parent.hops + 1, grant, parent.url, flags)

    @property
    def seeks_sitemaps(self) -> bool:
        # A sitemap puts a whole site one step from its seed, which would defeat a depth limit.
        return self._charter.settings.sitemaps and self._charter.settings.max_depth is None

    def _follow_other(self, parent: Record, url: str, kind: Kind) -> None:
        near = Record(url, parent.depth, REQUISITE, parent.hops + 1, parent.grant, parent.url)
        if kind is Kind.REDIRECT:
            if target := self.redirect(parent, url):
                self._add(target, "redirect")
            else:
                self._ledger.work["dropped:out of scope"] += 1
        elif kind is Kind.SITEMAP:
            if parent.role == SITEMAP or (self.seeks_sitemaps and parent.role <= PAGE):
                self._add_unless_excluded(near._replace(role=SITEMAP))
        elif (
            kind is Kind.EMBEDDED_PAGE
            and (grant := self.scope.admit(url, parent.grant)) is not None
        ):
            self._add(near._replace(role=PAGE, grant=grant), "page")
        elif self._charter.settings.requisites:
            self._add_unless_excluded(near)

    def _add_unless_excluded(self, record: Record) -> None:
        if not self.scope.excludes(record.url):
            self._add(record, "sitemap" if record.role == SITEMAP else "requisite")

    def _add(self, record: Record, kind: str) -> None:
        url, nearness = record.url, 4 * record.depth + record.role
        name = hash(url)
        best = self._recent.get(name) or self._older.get(name, _UNSEEN)
        if best > nearness:
            if self._follow and not self._follow(Hyperlink(url, record.source, kind, record.depth)):
                return
            self._ledger.add(self._placement.key(url), record)
            best = nearness
        if self._room and not record.flags:  # A flagged way must not hide a plain one.
            if len(self._recent) >= self._room:
                self._older, self._recent = self._recent, {}
            self._recent[name] = best
