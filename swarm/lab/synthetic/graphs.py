"""Link graphs that are worked out page by page, and so take no memory.

Every page is reachable from the first start page through a spanning tree, whose inner pages are
always HTML that robots.txt allows. Only its leaves may be media, broken or disallowed.
"""

import math
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

from swarm.lab.synthetic.chance import Chance, around, zipf_below, zipf_rank
from swarm.lab.synthetic.spec import WebSpec

Page = tuple[int, str]
"""A host's number and a request target. It names a page wherever the web is served."""

HTML, PDF, PNG = "text/html", "application/pdf", "image/png"
PRIVATE = "/private/"

# Popularity falls with rank at this power, which gives in-degrees the exponent of the real
# web, 2.1.
_POPULARITY = 1 / (2.1 - 1)
# Children of a page, and of a host, in the spanning tree.
_FANOUT = 4
# A few megabytes when full.
_CACHED_HOSTS = 2**13
_PAGE_NUMBER = re.compile(r"(?:/[a-z]+)?/([0-9]{1,13})\.[a-z]+")


class Graph(Protocol):
    """A web's hosts, pages and links. `pages` and `hosts` are counts, and a host is a number."""

    pages: int
    hosts: int
    starts: list[Page]

    def origin(self, host: int) -> str: ...

    def find(self, origin: str) -> int | None:
        """The host with this origin."""

    def find_name(self, name: str) -> int | None:
        """A host whose origin has this name."""

    def media_type(self, page: Page) -> str | None:
        """None if there is no such page."""

    def links(self, page: Page) -> list[Page]:
        """The links on an HTML page."""


def has_robots(spec: WebSpec, chance: Chance, host: int) -> bool:
    return chance.share(f"robots {host}") < spec.robots


def number_in(target: str) -> int | None:
    """7 for `/7.html`, and 0 for the home page."""
    if target == "/":
        return 0
    match = _PAGE_NUMBER.fullmatch(target)
    return int(match[1]) if match else None


class NumberedHosts:
    """The names `site0.test`, `site1.test` and so on, each a registrable domain of its own."""

    def __init__(self, hosts: int, label: str = "site") -> None:
        self.hosts = hosts
        self._label = label
        self._name = re.compile(rf"{label}(0|[1-9][0-9]{{0,9}})\.test")

    def origin(self, host: int) -> str:
        return f"http://{self._label}{host}.test"

    def find(self, origin: str) -> int | None:
        return self.find_name(origin.removeprefix("http://"))

    def find_name(self, name: str) -> int | None:
        match = self._name.fullmatch(name)
        return int(match[1]) if match and int(match[1]) < self.hosts else None


class HostSizes:
    """A division of the page numbers into one run a host, with sizes that follow a Zipf law.

    The largest host comes first, and none is empty. `first` gives the number of a host's first
    page.
    """

    def __init__(self, pages: int, hosts: int, skew: float) -> None:
        @lru_cache(maxsize=_CACHED_HOSTS)
        def first(host: int) -> int:
            return host + int((pages - hosts) * zipf_below(host, hosts, skew))

        self.first: Callable[[int], int] = first
        self._hosts = range(hosts)

    def size(self, host: int) -> int:
        return self.first(host + 1) - self.first(host)

    def locate(self, number: int) -> tuple[int, int]:
        """The host of a page, and the page's number there."""
        host = bisect_right(self._hosts, number, key=self.first) - 1
        return host, number - self.first(host)


class _Generated(NumberedHosts, ABC):
    """The base of the generated graphs, which names their pages and draws each one's kind.

    A subclass says which pages are leaves, and what each page links to.
    """

    def __init__(self, spec: WebSpec, chance: Chance) -> None:
        super().__init__(spec.host_count(spec.pages))
        self.pages = spec.pages
        count = spec.start_count
        self.starts = [(n * self.hosts // count, "/") for n in range(count)]
        self._spec = spec
        self._chance = chance
        self._sizes = HostSizes(self.pages, self.hosts, spec.skew)
        self._special_share = spec.pdf + spec.images + spec.broken + spec.disallowed

    def media_type(self, page: Page) -> str | None:
        host, target = page
        number = number_in(target)
        if number is None or number >= self._sizes.size(host) or self._page(host, number) != page:
            return None
        if target.startswith("/gone/"):
            return None
        return PDF if target.endswith(".pdf") else PNG if target.endswith(".png") else HTML

    def links(self, page: Page) -> list[Page]:
        host, target = page
        return [self._page(*link) for link in self._links(host, number_in(target) or 0)]

    def _page(self, host: int, number: int) -> Page:
        if number == 0:
            return host, "/"
        spec = self._spec
        # Only leaves may be of a special kind, so the draw is scaled for them to make up that
        # kind's share of all pages.
        leaves = self._leaf_share(host, number)
        draw = self._chance.share(f"kind {host} {number}") * leaves if leaves else 1.0
        if draw < self._special_share:
            if draw < spec.pdf:
                return host, f"/{number}.pdf"
            if draw < spec.pdf + spec.images:
                return host, f"/{number}.png"
            if draw < spec.pdf + spec.images + spec.broken:
                return host, f"/gone/{number}.html"
            if has_robots(spec, self._chance, host):
                return host, f"{PRIVATE}{number}.html"
        return host, f"/{number}.html"

    @abstractmethod
    def _leaf_share(self, host: int, number: int) -> float:
        """0 for an inner page; for a leaf, the share of the pages around it that are leaves."""

    @abstractmethod
    def _links(self, host: int, number: int) -> list[tuple[int, int]]: ...


class Tree(_Generated):
    """A graph that is one tree over all pages. With one child a page it is a chain."""

    def __init__(self, spec: WebSpec, chance: Chance, children: int) -> None:
        super().__init__(spec, chance)
        self._children = children
        self._inner = math.ceil((self.pages - 1) / children)

    def _leaf_share(self, host: int, number: int) -> float:
        return 0 if self._sizes.first(host) + number < self._inner else 1 - self._inner / self.pages

    def _links(self, host: int, number: int) -> list[tuple[int, int]]:
        first_child = (self._sizes.first(host) + number) * self._children + 1
        children = range(first_child, min(first_child + self._children, self.pages))
        return [self._sizes.locate(child) for child in children]


class _Site:
    """One host of a random graph: its size, its inner pages, and the hosts below it."""

    __slots__ = ("children", "inner", "size", "stride")

    def __init__(self, size: int, fanout: int, children: range, chance: Chance) -> None:
        self.size = size
        self.inner = max(1, math.ceil((size - 1) / fanout))
        # Each host below this one in the spanning tree, with the page that links to it.
        self.children = [
            (child, zipf_rank(chance.share(f"door {child}"), self.inner, _POPULARITY))
            for child in children
        ]
        # Ranks times this, modulo the size, visit every page. It scatters the popular pages, so
        # that a page's depth in the spanning tree does not give its importance away.
        self.stride = int(size * 0.618) + 1
        while math.gcd(self.stride, size) > 1:
            self.stride += 1


class RandomGraph(_Generated):
    """A graph of random links, over a spanning tree in each host and one across the hosts."""

    def __init__(self, spec: WebSpec, chance: Chance, *, power_law: bool) -> None:
        super().__init__(spec, chance)
        self._power_law = power_law
        # The tree is wider when most pages must be leaves, to hold the special kinds.
        self._fanout = max(min(_FANOUT, spec.links), math.ceil(1 / (1 - self._special_share)))
        self._site = lru_cache(maxsize=_CACHED_HOSTS)(self._make_site)

    def _make_site(self, host: int) -> _Site:
        first_child = host * _FANOUT + 1
        children = range(first_child, min(first_child + _FANOUT, self.hosts))
        return _Site(self._sizes.size(host), self._fanout, children, self._chance)

    def _leaf_share(self, host: int, number: int) -> float:
        site = self._site(host)
        return 0 if number < site.inner else 1 - site.inner / site.size

    def _links(self, host: int, number: int) -> list[tuple[int, int]]:
        spec = self._spec
        site = self._site(host)
        draw = self._chance.stream(f"links {host} {number}").random
        # Adding a draw before cutting the fraction off rounds at random, which keeps the mean.
        count = int(around(spec.links, spec.spread, draw()) + draw())
        foreign_count = int(count * spec.foreign + draw()) if self.hosts > 1 else 0

        first_child = number * self._fanout + 1
        local = [
            (host, child)
            for child in range(first_child, min(first_child + self._fanout, site.size))
        ]
        local += [
            (host, self._pick(site, draw())) for _ in range(count - foreign_count - len(local))
        ]
        foreign = [(child, 0) for child, linking_page in site.children if linking_page == number]
        foreign += [self._pick_foreign(host, draw) for _ in range(foreign_count - len(foreign))]
        # Rotated, so that a crawler that takes links in order is not led along the spanning tree.
        links = local + foreign
        rotation = int(draw() * len(links))
        return links[rotation:] + links[:rotation]

    def _pick(self, site: _Site, share: float) -> int:
        if self._power_law:
            return zipf_rank(share, site.size, _POPULARITY) * site.stride % site.size
        return int(share * site.size)

    def _pick_foreign(self, host: int, draw: Callable[[], float]) -> tuple[int, int]:
        if self._power_law:
            other = zipf_rank(draw(), self.hosts - 1, _POPULARITY)
            if other >= host:  # Skip the page's own host.
                other += 1
            return other, self._pick(self._site(other), draw())
        size = self._sizes.size(host)
        number = int(draw() * (self.pages - size))
        return self._sizes.locate(number if number < self._sizes.first(host) else number + size)
