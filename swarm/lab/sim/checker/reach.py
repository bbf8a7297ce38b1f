"""The pages that a crawl must fetch, and those that it may, given all that the script has done.

The two differ where the answer depends on luck. If a robots.txt has changed, an agent may have read
either version. If a filter has changed, a page may have been reached before that or not.
"""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable

from swarm.agent.settings import Settings
from swarm.exchange.modes import Mode
from swarm.lab.sim.sites import Rules, Sites
from swarm.lab.synthetic.web import SyntheticWeb
from swarm.web.urls import split


class Reach:
    """A breadth-first search of the synthetic web, under the crawl's seeds, filters and depth."""

    def __init__(self, web: SyntheticWeb, sites: Sites, settings: Settings) -> None:
        self._web = web
        self._sites = sites
        self._added: list[str] = []
        self._history = [settings]
        self._depths: dict[str, int] | None = None
        # Each agent's summary asks for `required`, so its last answer is kept with its inputs.
        self._required: tuple[object, frozenset[str]] = (None, frozenset())

    @property
    def settings(self) -> Settings:
        return self._history[-1]

    @property
    def is_known(self) -> bool:
        """Whether `required` holds. A narrow scope and the firewall mode drop links by design."""
        return self.settings.scope == "all" and self.settings.mode != Mode.FIREWALL

    def add_seeds(self, urls: Iterable[str]) -> None:
        self._added += urls
        self._depths = None

    def change_settings(self, settings: Settings) -> None:
        self._history.append(settings)
        self._depths = None

    def required(self, without_hosts: Collection[str]) -> set[str]:
        """The URLs that a complete crawl has fetched, broken links included."""

        def is_required(url: str) -> bool:
            return (
                split(url)[1] not in without_hosts
                and self._passes_filters(url, self.settings)
                and all(self._verdicts(url))
            )

        inputs = self.seeds, self.settings, set(without_hosts), self._sites.robots_so_far()
        if inputs != self._required[0]:
            self._required = inputs, frozenset(self._search(is_required, self.settings.max_depth))
        return set(self._required[1])

    def linked_from(self, urls: Iterable[str]) -> set[str]:
        """The seeds, and the links on these URLs."""
        return set(self.seeds).union(*map(self._web.links, filter(self._web.has_page, urls)))

    def objection(self, url: str) -> str:
        """Why the crawl must not fetch this URL. Empty if it may."""
        if self.settings.robots == "obey" and not any(self._verdicts(url)):
            return "robots.txt disallows it"
        if not any(self._passes_filters(url, settings) for settings in self._history):
            return "a filter excludes it"
        limits = [each.max_depth for each in self._history if each.max_depth is not None]
        if len(limits) == len(self._history):
            if self._depths is None:
                self._depths = self._search(lambda url: True, max(limits))
            if url not in self._depths:
                return "it is too deep"
        return ""

    def crawl_delay(self, host: str) -> float:
        """The least `Crawl-delay` in any robots.txt that an agent may be obeying for the host."""
        if self.settings.robots != "obey":
            return 0.0
        return min(
            self._web.crawl_delay(rules) if isinstance(rules, str) else rules.crawl_delay
            for rules in self._sites.rules_read(host)
        )

    @property
    def seeds(self) -> list[str]:
        return [*self._web.seeds, *self._added]

    def _verdicts(self, url: str) -> list[bool]:
        """Whether the URL is allowed, by each robots.txt that an agent may be obeying."""
        _, host, target = split(url)
        return [self._allows(rules, target) for rules in self._sites.rules_read(host)]

    def _allows(self, rules: Rules | str, target: str) -> bool:
        return self._web.allows(rules, target) if isinstance(rules, str) else rules.allows(target)

    def _passes_filters(self, url: str, settings: Settings) -> bool:
        if any(re.search(pattern, url) for pattern in settings.exclude):
            return False
        if not settings.include or url in self.seeds:
            return True
        return any(re.search(pattern, url) for pattern in settings.include)

    def _search(self, admits: Callable[[str], bool], max_depth: int | None) -> dict[str, int]:
        depths = {}
        seen = set(self.seeds)
        queue = deque((url, 0) for url in self.seeds)
        while queue:
            url, depth = queue.popleft()
            if not admits(url):
                continue
            depths[url] = depth
            if depth != max_depth and self._web.has_page(url):
                links = [link for link in dict.fromkeys(self._web.links(url)) if link not in seen]
                seen.update(links)
                queue.extend((link, depth + 1) for link in links)
        return depths
