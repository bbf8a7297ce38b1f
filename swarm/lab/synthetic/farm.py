"""A link farm: many worthless pages that link only to each other, added to any graph."""

from swarm.lab.synthetic.chance import Chance
from swarm.lab.synthetic.graphs import HTML, PRIVATE, Graph, NumberedHosts, Page, number_in
from swarm.lab.synthetic.spec import WebSpec

# The pages that link into the farm lie this near a start page, so that a crawl meets it early.
_ENTRANCE_DEPTH = 3


class WithFarm:
    """A `Graph` that adds a link farm to an honest one.

    The farm's hosts are numbered after the honest ones, and its pages are dealt to them in turn.
    """

    def __init__(self, honest: Graph, spec: WebSpec, chance: Chance) -> None:
        self.pages = honest.pages + spec.farm_pages
        self.hosts = honest.hosts + spec.farm_hosts
        self.starts = honest.starts
        self._honest = honest
        self._names = NumberedHosts(spec.farm_hosts, "farm")
        self._spec = spec
        self._chance = chance
        self._entrances: dict[Page, list[Page]] = {}  # Honest pages, and their links into the farm.
        for number in range(spec.farm_links):
            inside = self._page(number % spec.farm_pages)
            self._entrances.setdefault(self._random_walk(number), []).append(inside)

    def origin(self, host: int) -> str:
        if host < self._honest.hosts:
            return self._honest.origin(host)
        return self._names.origin(host - self._honest.hosts)

    def find(self, origin: str) -> int | None:
        host = self._names.find(origin)
        return self._honest.find(origin) if host is None else self._honest.hosts + host

    def find_name(self, name: str) -> int | None:
        host = self._names.find_name(name)
        return self._honest.find_name(name) if host is None else self._honest.hosts + host

    def media_type(self, page: Page) -> str | None:
        if page[0] < self._honest.hosts:
            return self._honest.media_type(page)
        number = self._number(page)
        return HTML if number < self._spec.farm_pages and self._page(number) == page else None

    def links(self, page: Page) -> list[Page]:
        if page[0] < self._honest.hosts:
            return self._honest.links(page) + self._entrances.get(page, [])
        number = self._number(page)
        count = self._spec.farm_pages
        draw = self._chance.stream(f"farm {number}").random
        # The page that the farm promotes, two children that keep every page reachable, and others.
        targets = [0, *range(2 * number + 1, min(2 * number + 3, count))]
        targets += [int(draw() * count) for _ in range(self._spec.links - len(targets))]
        return [self._page(target) for target in targets]

    def _page(self, number: int) -> Page:
        place, host = divmod(number, self._spec.farm_hosts)
        return self._honest.hosts + host, f"/{place}.html" if place else "/"

    def _number(self, page: Page) -> int:
        host, target = page
        return (number_in(target) or 0) * self._spec.farm_hosts + host - self._honest.hosts

    def _random_walk(self, walk: int) -> Page:
        """An honest page that lies a few random links from a start page."""
        draw = self._chance.stream(f"entrance {walk}").random
        page = self.starts[int(draw() * len(self.starts))]
        for _ in range(_ENTRANCE_DEPTH):
            onward = [
                link
                for link in self._honest.links(page)
                if self._honest.media_type(link) == HTML and not link[1].startswith(PRIVATE)
            ]
            page = onward[int(draw() * len(onward))] if onward else page
        return page
