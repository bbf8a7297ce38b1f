"""Turns what a response leads to into records: its links, requisites, redirect and sitemaps.

Each URL is checked against the scope, given its part of the page's *cash* (OPIC's measure of
importance), and added to the crawl database unless the seen cache shows that this would change
nothing. The database sends it on if another agent owns it.

A record's `depth` counts the links from a seed. Its `hops` count the redirects and embeddings since
the last link, which add no depth. A link that is out of scope, or beyond the depth that its seed
has of its own, is dropped. One that some other rule holds back gets a record, with a flag if the
rule needs to know where it was found, and is parked when its turn comes.

While a seed list is being read, a link that no seed admits yet is *undecided*. It is kept, and is
judged when the list has ended. See `model.undecided`.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import partial

from swarm.agent.cluster.seeds import SeedSet
from swarm.agent.frontier.dropped import DroppedLinks
from swarm.agent.frontier.scope import Scope, covers
from swarm.agent.frontier.seen import SeenCache
from swarm.agent.launch import Hyperlink, Launch, NeededLink
from swarm.agent.model.keys import partition_in
from swarm.agent.model.opic import (
    ENTRY_HALVINGS,
    LANES,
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
    LINKED_FILE,
    MAX_PRIORITY,
    NEAR_DUPLICATE,
    NEEDED,
    NO_LIMIT,
    NO_LINKS,
    NOFOLLOW,
    OFF_DOMAIN,
    OWN_DEPTH,
    PAGE,
    REQUESTED,
    REQUISITE,
    SEED,
    SITEMAP,
    Meta,
    Record,
    Role,
    with_cash,
)
from swarm.agent.model.sites import extension_of, path_of, site_of, split_extension
from swarm.agent.model.undecided import Found, UndecidedLink
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Store
from swarm.agent.state.tables import ScopeIndex
from swarm.agent.world import World
from swarm.web.domains import domain_of
from swarm.web.extract.links import Kind, Links
from swarm.web.extract.robots import Robots
from swarm.web.extract.sitemaps import SitemapEntry
from swarm.web.http.request import Request
from swarm.web.seeds.lists import Seed
from swarm.web.urls import split, without_tracking

log = logging.getLogger(__name__)

# Looking up an enum's member is slow, and these are needed for every link.
_PAGE_LINK = Kind.PAGE
_REQUISITE_LINKS = (Kind.REQUISITE, Kind.GUESSED_REQUISITE)
_GUESSED_REQUISITE = Kind.GUESSED_REQUISITE
_ROLES = len(Role)
# A page needs what it embeds, even if its links are not to be followed.
_ONLY_FOR_LINKS = NOFOLLOW | NEAR_DUPLICATE
_LIKE_A_SITEMAP = re.compile(r"sitemap|\.xml", re.IGNORECASE)
# The end of the path of a document, a package or a recording. Sites often keep these elsewhere.
_LIKE_A_FILE = re.compile(
    r"\.(?:pdf|docx?|xlsx?|pptx?|od[tsp]|rtf|epub|txt|csv|tsv|zip|t?gz|bz2|xz|zst|7z|rar|tar|iso"
    r"|dmg|exe|msi|deb|rpm|whl|jar|apk|mp[34]|m4[av]|og[gv]|webm|mov|wav|flac|jpe?g|png|gif|webp"
    r"|tiff?|svg)$",
    re.IGNORECASE,
)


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
        self.dropped = DroppedLinks(store, placement, crawldb)
        self._scope_index = ScopeIndex(store)
        self._shared = shared
        self._placement = placement
        self._crawldb = crawldb
        self._seed_set = seed_set
        self._world = world
        self._callers_follow = launch.follow
        self._callers_priority = launch.priority
        self._followed_at = 0.0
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

    def seeks_sitemaps(self, page: Record) -> bool:
        """Whether sitemaps that this page or its host names are to be read."""
        settings = self._shared.settings
        # A sitemap puts a whole site one step from its seed, which would defeat a depth limit.
        if not settings.sitemaps or settings.max_depth is not None or page.flags & OWN_DEPTH:
            return False
        if page.flags & NO_LINKS:
            return False
        scope = self.scope
        is_in_scope = page.role == SEED or not scope.hops_beyond(page)
        return is_in_scope and scope.kind_for(page.scope_extension) != "page"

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
        self, parent: Record, links: Iterable[tuple[str, Kind]], shares: Shares, flags: int
    ) -> None:
        """Adds links found on `parent`, with these flags."""
        # Something that is here only because a page embeds it does not lead on to other pages.
        leads_on = parent.role != REQUISITE or not self.scope.hops_beyond(parent)
        if not leads_on and self._is_undecided(parent.url, parent):
            links = self._without_undecided_pages(parent, links, shares.each, flags)
        if parent.flags & LINKED_FILE and self.scope.hops_beyond(parent):
            links = [(url, kind) for url, kind in links if kind is Kind.REDIRECT]
        pages = []
        requisites = []
        for url, kind in links:
            if kind is _PAGE_LINK:
                pages.append(url)
            elif kind in _REQUISITE_LINKS:
                requisites.append((url, GUESSED if kind is _GUESSED_REQUISITE else 0))
            elif kind is not Kind.GUESSED_PAGE:
                self._add_hop(parent, url, kind, shares.each, flags)
            elif leads_on:
                self._add_pages(parent, [(url, shares.each)], flags | GUESSED)
        if pages and leads_on:
            # The seen cache knows nothing of a seed's own depth, so it must then absorb no link.
            distance = _distance(parent.depth + 1, PAGE) if parent.links_left == NO_LIMIT else -1
            if news := self._seen.absorb(pages, distance, shares, self._raise_cash):
                self._add_pages(parent, news, flags)
        if requisites:
            self._add_requisites(parent, requisites, flags)

    def _raise_cash(self, url: str, cash: int) -> bool:
        """Raises a known URL's cash to this total. False if it is a peer's, which needs a link."""
        key = self._placement.key(url)
        if partition_in(key) not in self._placement.owned:
            return False
        self._crawldb.raise_cash(key, in_lane(0, cash))
        return True

    def add_redirect(self, parent: Record, url: str, status: int) -> None:
        """Adds the request that follows a redirect. It takes the parent's `Meta` along."""
        request = Request.unpacked(parent.url, parent.request).redirected(status, url)
        if request is None:
            return
        if parent.role == PAGE and not parent.flags & REQUESTED and self._is_undecided(url, parent):
            self._crawldb.add_undecided(parent, UndecidedLink(url, Found.REDIRECT, status=status))
            return
        if parent.role == SEED and self._shows_folder(parent, url):
            self._narrow_to_folder(parent)
        if target := self.redirect_target(parent, url):
            target = target._replace(request=request.packed(), meta=Meta.of(parent).packed())
            if target.flags & REQUESTED:
                self._store(target, amount_of(parent.cash), parent.priority)
            else:
                self._add(target, "redirect", amount_of(parent.cash))
        elif not parent.flags & GUESSED:
            self._drop_out_of_scope(parent, [url])

    def add_followed(
        self, requests: Iterable[Seed], source: str, depth: int, extension: str
    ) -> None:
        """Adds the requests that the program has made from a page, in scope or not.

        The other arguments are that page's URL, depth and scope extension.
        """
        for each in requests:
            # Of two requests that differ only in their data, the earlier wins.
            now = self._followed_at = max(self._world.clock(), self._followed_at + 1e-6)
            asked_for = each.url + Request.unpacked(each.url, each.request).route
            record = Record(
                each.url,
                depth + 1,
                PAGE,
                scope_extension=extension,
                source=source,
                flags=REQUESTED | (0 if each.links else NO_LINKS),
                request=each.request,
                meta=Meta(asked_for, source, each.data, self._crawldb.recrawl, now).packed(),
            )
            asked = self._callers_priority and self._callers_priority(_hyperlink(record, "page"))
            self._store(record, cash=0, priority=priority_of(asked or 0))

    def add_urgent(self, parent: Record, request: Request, is_frame: bool) -> bool:
        """Adds what a page in the browser is waiting for, at the head of its host's queue.

        Returns False if the crawl does not want it.
        """
        url = request.url
        record = _one_hop_from(parent, url, REQUISITE, NEEDED)._replace(request=request.packed())
        is_page = is_frame and not parent.flags & NO_LINKS
        if is_page and (extension := self.scope.admit(url, parent.scope_extension)) is not None:
            page = record._replace(role=PAGE, scope_extension=extension)
            if self._caller_wants(_hyperlink(page, "page")):
                record = page
        if record.role == REQUISITE:
            link = NeededLink(url, record.source, "requisite", record.depth)
            if self.scope.excludes(url) or not self._caller_wants(link):
                return False
        self._store(record, cash=0, priority=MAX_PRIORITY)
        return self._crawldb.knows(self._placement.key(url, record.request))

    def _caller_wants(self, link: Hyperlink) -> bool:
        return self._callers_follow is None or bool(self._callers_follow(link))

    def add_routes(
        self, parent: Record, routes: Iterable[tuple[str, str]], flags: int, nofollow: bool
    ) -> None:
        """Adds pages that differ only after `#/` or `#!`. Each is a URL and its fragment."""
        if nofollow:
            flags |= NOFOLLOW
        for url, route in routes:
            self._add_pages(parent, [(url, 0)], flags, request=Request(url, route=route).packed())

    def add_sitemap_entries(self, sitemap: Record, entries: Iterable[SitemapEntry]) -> None:
        now = self._world.clock()
        cash = amount_of(sitemap.cash) >> ENTRY_HALVINGS
        for url, kind, claimed_time in entries:
            modified = int(min(max(claimed_time or 0, 0), now))
            if kind is Kind.SITEMAP:
                child = _one_hop_from(sitemap, url, SITEMAP)._replace(modified=modified)
                self._add_sitemap(child, cash)
            else:
                self._add_pages(sitemap, [(url, cash)], flags=0, modified=modified)

    def add_sitemaps(self, page: Record, rules: Robots) -> None:
        """Adds the sitemaps that the page's robots.txt names, and for a seed the usual one."""
        if not ((rules.sitemaps or page.role == SEED) and self.seeks_sitemaps(page)):
            return
        sitemap = Record("", page.depth + 1, SITEMAP, 0, page.scope_extension, page.url)
        cash = (amount_of(page.cash) >> SITEMAP_HALVINGS) // (len(rules.sitemaps) + 1)
        for url in rules.sitemaps:
            self._add_sitemap(sitemap._replace(url=url), cash)
        if page.role == SEED:
            origin, _, _ = split(page.url)
            guess = sitemap._replace(url=origin + "/sitemap.xml", flags=GUESSED)
            self._add_sitemap(guess, cash)

    def redirect_target(self, parent: Record, url: str) -> Record | None:
        """The record that stands in for `parent` at `url`, or None if we do not follow it there."""
        scope = self.scope
        _, host, target = split(url)
        if scope.excludes(url):
            return None
        flags = parent.flags & (NEAR_DUPLICATE | GUESSED | OFF_DOMAIN | REQUESTED | NO_LINKS)
        flags |= parent.flags & NEEDED
        record = _one_hop_from(parent, url, parent.role, flags)
        if parent.role == PAGE:
            return self._moved_page(parent, record)
        if parent.role == SEED:
            _, seed_host, _ = split(parent.url)
            if domain_of(host) != domain_of(seed_host):
                record = record._replace(flags=record.flags | OFF_DOMAIN)
            if self._shows_folder(parent, url):
                own_scope, _ = split_extension(parent.scope_extension)
                folder = site_of(host) + path_of(split(parent.url)[2]) + "/"
                return record._replace(scope_extension=extension_of(own_scope, folder))
            if not covers(parent.scope_extension, url):
                extension = scope.extension_at(url, parent, bool(record.flags & OFF_DOMAIN))
                return record._replace(scope_extension=extension)
        elif parent.role == SITEMAP and flags & GUESSED and not _LIKE_A_SITEMAP.search(target):
            return None  # Many sites send every unknown path to their home page.
        elif parent.link_depth and scope.admit(url, parent.scope_extension) is not None:
            return record._replace(link_depth=parent.link_depth)  # It is embedded, and linked too.
        return record

    def keep_if_undecided(self, page: Record) -> None:
        """Has a page that is parked as out of scope looked at again when all seeds are known."""
        if self._is_undecided(page.url, page):
            self._crawldb.add_undecided(page, UndecidedLink(page.url, Found.PARKED))

    def decide(self, page: Record, links: Iterable[UndecidedLink]) -> None:
        """Judges the links of a page that have waited for the rest of the seeds."""
        leads_on = page.role != REQUISITE or not self.scope.hops_beyond(page)
        for link in links:
            cash = amount_of(link.cash)
            match link.found:
                case Found.LINK if leads_on:
                    one = [(link.url, cash)]
                    self._add_pages(page, one, link.flags, link.modified, link.request)
                case Found.FRAME:
                    self._add_hop(page, link.url, Kind.EMBEDDED_PAGE, cash, link.flags)
                case Found.REDIRECT:
                    self.add_redirect(page, link.url, link.status)
                case Found.PARKED:
                    key = self._crawldb.home(self._placement.key(page.url, page.request))
                    self._crawldb.review(key, unpark=True)

    def _is_undecided(self, url: str, parent: Record) -> bool:
        """Whether the URL is out of scope, and a seed that is still to come could change that."""
        if self._seed_set.is_whole:
            return False
        scope = self.scope
        return scope.admit(url, parent.scope_extension) is None and not scope.filters_out(url)

    def _without_undecided_pages(
        self, parent: Record, links: Iterable[tuple[str, Kind]], cash: int, flags: int
    ) -> list[tuple[str, Kind]]:
        """Keeps a requisite's links to pages, which count if it turns out to be in scope."""
        rest: list[tuple[str, Kind]] = []
        for url, kind in links:
            if kind in (Kind.PAGE, Kind.GUESSED_PAGE):
                own_flags = flags if kind is Kind.PAGE else flags | GUESSED
                link = UndecidedLink(url, Found.LINK, own_flags, in_lane(0, cash))
                self._crawldb.add_undecided(parent, link)
            else:
                rest.append((url, kind))
        return rest

    def _add_pages(
        self,
        parent: Record,
        links: Iterable[tuple[str, int]],
        flags: int,
        modified: int = 0,
        request: bytes = b"",
    ) -> None:
        """Adds, drops or keeps as undecided some links to pages. Each is a URL and its cash."""
        scope = self.scope
        is_whole = self._seed_set.is_whole
        most_hops = self._shared.settings.extra_hops
        outside = []
        for linked, cash in links:
            url = without_tracking(linked)
            extension = scope.admit(url, parent.scope_extension)
            extra_hops = 0
            if extension is None:
                if not is_whole and self._is_undecided(url, parent):
                    link = UndecidedLink(
                        url, Found.LINK, flags, in_lane(0, cash), modified, request
                    )
                    self._crawldb.add_undecided(parent, link)
                    continue
                if most_hops and not scope.filters_out(url):
                    extra_hops = scope.hops_beyond(parent) + 1 if parent.role == PAGE else 1
                if not 0 < extra_hops <= most_hops:
                    outside.append(url)
                    continue
                extension = parent.scope_extension
            page = Record(url, parent.depth + 1, PAGE, 0, extension, parent.url, flags)
            if modified or request or extra_hops:
                page = page._replace(modified=modified, request=request, extra_hops=extra_hops)
            if parent.links_left == NO_LIMIT:
                self._add(page, "page", cash)
            else:
                self._add_within_seed_depth(parent, page, cash)
        if outside and not flags & GUESSED:
            self._drop_out_of_scope(parent, outside)

    def _add_within_seed_depth(self, parent: Record, page: Record, cash: int) -> None:
        """Adds a link from a page that a seed with a depth of its own reaches, or drops it."""
        own_depth = parent.flags & OWN_DEPTH
        if parent.links_left or not own_depth:
            links_left = max(parent.links_left - 1, NO_LIMIT)
            page = page._replace(flags=page.flags | own_depth, links_left=links_left)
            self._add(page, "page", cash)
        elif not (page.flags & GUESSED or self._crawldb.knows(self._placement.key(page.url))):
            rule = "it is beyond the depth that its seed has in the table"
            self.dropped.add([page.url], parent.url, Reason.SEED_DEPTH, lambda _: rule)

    def _moved_page(self, page: Record, target: Record) -> Record | None:
        """Scopes the target of a page's redirect. Leaving the scope takes one of the extra hops."""
        scope = self.scope
        extension = scope.admit(target.url, page.scope_extension)
        if extension is not None:
            return target._replace(scope_extension=extension, extra_hops=0)
        target = target._replace(extra_hops=max(scope.hops_beyond(page), 1))
        if target.flags & REQUESTED or scope.wants(target):
            return target
        paths = (path_of(split(each.url)[2]) for each in (page, target))
        if page.flags & LINKED_FILE or any(map(_LIKE_A_FILE.search, paths)):
            return target._replace(flags=target.flags | LINKED_FILE)
        return None

    def _shows_folder(self, seed: Record, url: str) -> bool:
        """Whether the seed's redirect to `url` shows that it names a folder, such as /~kim."""
        _, seed_host, seed_target = split(seed.url)
        _, host, target = split(url)
        return (
            self.scope.kind_for(seed.scope_extension) == "prefix"
            and site_of(host) == site_of(seed_host)
            and target.startswith(path_of(seed_target) + "/")
        )

    def _narrow_to_folder(self, seed: Record) -> None:
        """Makes the folder that a seed names its scope, in place of the folder that it is in."""
        own_scope, _ = split_extension(seed.scope_extension)
        origin, host, target = split(seed.url)
        # Earlier redirects may have changed the scheme and the "www." of what the user gave.
        site = site_of(host)
        origins = [origin, *(f"http{s}://{www}{site}" for s in ("", "s") for www in ("", "www."))]
        spellings = [each + target for each in origins]
        if seed.source.endswith(target):
            spellings.append(seed.source)
        for url in spellings:
            if self._seed_set.mark_as_folder(url, own_scope):
                log.info("The seed %s is a folder, so its scope is %s/.", url, path_of(seed.url))

    def _add_hop(self, parent: Record, url: str, kind: Kind, share: int, flags: int) -> None:
        """Adds a redirect's target, a sitemap or a frame. None of these adds depth."""
        if kind is Kind.REDIRECT:
            self.add_redirect(parent, url, 303)  # The page itself moves on, with a GET.
            return
        if kind is Kind.SITEMAP:
            is_page = parent.role in (SEED, PAGE)
            if parent.role == SITEMAP or (is_page and self.seeks_sitemaps(parent)):
                sitemap = _one_hop_from(parent, url, SITEMAP, flags & NOFOLLOW)
                self._add_sitemap(sitemap, share)
            return
        flags &= ~_ONLY_FOR_LINKS
        if self._is_undecided(url, parent):
            link = UndecidedLink(url, Found.FRAME, flags, in_lane(0, share))
            self._crawldb.add_undecided(parent, link)
        elif (extension := self.scope.admit(url, parent.scope_extension)) is not None:
            frame = _one_hop_from(parent, url, PAGE, flags)._replace(scope_extension=extension)
            self._add(frame, "page", share)
        else:  # A frame that is out of scope is only a requisite.
            self._add_requisites(parent, [(url, 0)], flags)

    def _add_requisites(self, parent: Record, links: Iterable[tuple[str, int]], flags: int) -> None:
        """Adds what a page embeds. Each link is a URL and its own flag: `GUESSED` or 0."""
        if not self._shared.settings.requisites:
            return
        excludes = self.scope.excludes
        # The seen cache knows nothing of a seed's own depth.
        distance = _distance(parent.depth, REQUISITE) if parent.links_left == NO_LIMIT else -1
        flags &= ~_ONLY_FOR_LINKS
        for url, guessed in links:
            if not (self._seen.has(_link_hash(url, REQUISITE, guessed), distance) or excludes(url)):
                self._add(_one_hop_from(parent, url, REQUISITE, flags | guessed), "requisite", 0)

    def _add_sitemap(self, record: Record, cash: int) -> None:
        if not self.scope.excludes(record.url):
            self._add(record, "sitemap", cash)

    def _add(self, record: Record, kind: str, cash: int) -> None:
        """Adds a URL that is in scope. `kind` is what the caller's functions are told it is."""
        link_hash = _link_hash(record.url, record.role, record.flags & GUESSED)
        priority = 0
        if self._callers_priority:
            priority = priority_of(self._callers_priority(_hyperlink(record, kind)))
            # Another link to the same URL may be given a higher priority, and must get through.
            link_hash = hash((link_hash, priority))
        if record.request:
            link_hash = hash((link_hash, record.request))
        distance = _distance(record.depth, record.role)
        least_distance, old_cash = self._seen.get(link_hash)
        # The cache holds none of these counts, and each may let the URL lead further.
        is_counted = record.extra_hops or record.link_depth or record.links_left != NO_LIMIT
        is_nearer = distance < least_distance or is_counted
        if (
            is_nearer
            and self._callers_follow
            and not self._callers_follow(_hyperlink(record, kind))
        ):
            return
        new_cash = old_cash + cash
        if is_nearer or new_cash.bit_length() > old_cash.bit_length() or record.modified:
            self._store(record, new_cash, priority)
        # A link with another flag, such as one from a near-duplicate page, is not cached, so that
        # the same link on a normal page still gets through.
        if not (record.flags & ~GUESSED or is_counted):
            self._seen.put(link_hash, min(least_distance, distance), new_cash)

    def _store(self, record: Record, cash: int, priority: int) -> None:
        placement = self._placement
        key = placement.key(record.url, record.request)
        is_ours = partition_in(key) in placement.owned
        if not is_ours and record.url in self._world.popular_urls:
            return
        # The first lane is the owner's, and the other agents share the rest.
        lane = 0 if is_ours else 1 + placement.number % (LANES - 1)
        if cash:
            record = with_cash(record, in_lane(lane, cash))
        if priority:
            record = record._replace(priority=priority)
        self._crawldb.add(key, record)

    def _drop_out_of_scope(self, parent: Record, urls: Sequence[str]) -> None:
        rule = partial(self.scope.refusal, scope_extension=parent.scope_extension)
        self.dropped.add(urls, parent.url, Reason.OUT_OF_SCOPE, rule)


def _link_hash(url: str, role: int, guessed: int) -> int:
    """A link's name in the seen cache. For a real link to a page, it is the hash of the URL.

    A link to a requisite makes it a page, and must get through though it is deeper. So must a real
    link to a guess, which ends the guess.
    """
    link_hash = ~hash(url) if role == REQUISITE else hash(url)
    return hash((link_hash, GUESSED)) if guessed else link_hash


def _hyperlink(record: Record, kind: str) -> Hyperlink:
    return Hyperlink(record.url, record.source, kind, record.depth)


def _one_hop_from(parent: Record, url: str, role: int, flags: int = 0) -> Record:
    flags |= parent.flags & OWN_DEPTH
    hop = Record(
        url, parent.depth, role, parent.hops + 1, parent.scope_extension, parent.url, flags
    )
    return hop if parent.links_left == NO_LIMIT else hop._replace(links_left=parent.links_left)


def _distance(depth: int, role: int) -> int:
    """How far a URL is from a seed. At one depth, a page is nearer than a requisite."""
    return _ROLES * depth + role
