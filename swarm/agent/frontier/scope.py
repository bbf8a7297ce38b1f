"""Which URLs belong to the crawl. The answer depends on the seeds and the settings alone.

A URL is in scope if it passes `--include` and `--exclude`, and lies in a seed's domain, site or
folder, as `--scope` says, or under a `--domain`. A *site* is a host with or without its "www.".

A seed that redirects elsewhere takes the crawl with it. What that adds is a *scope extension*: a
site and a path, such as "example.org/docs/". It travels in the records of the pages found from
there, so no agent has to be told of it.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from swarm.agent.model import keys
from swarm.agent.model.sites import folder_of, path_of, site_of, site_prefix
from swarm.agent.settings import Settings, suffix_of
from swarm.agent.state.tables import ScopeIndex
from swarm.web.domains import domain_of
from swarm.web.urls import split

# More than the frontier holds in memory, so that a link seldom costs a search of the seeds.
_CACHED_HOSTS = 2**15


def covers(scope_extension: str, url: str) -> bool:
    """Whether the URL is at the extension's path or below it."""
    _, host, target = split(url)
    location = site_of(host) + path_of(target)
    folder = scope_extension.removesuffix("/") + "/"
    return location == scope_extension or location.startswith(folder)


class Scope:
    """The scope rules for one set of settings and seeds. Make a new one when either changes."""

    def __init__(self, settings: Settings, seeds: ScopeIndex) -> None:
        self._settings = settings
        self._seeds = seeds
        self._kind = settings.scope
        self._suffixes = tuple("." + suffix_of(text) for text in settings.domain)
        self._include = [re.compile(pattern) for pattern in settings.include]
        self._exclude = [re.compile(pattern) for pattern in settings.exclude]
        self._has_whole_host = lru_cache(_CACHED_HOSTS)(self._judge_host)

    def excludes(self, url: str) -> bool:
        """Whether `--exclude` bars the URL. This rule alone holds for requisites and seeds too."""
        return bool(self._exclude and _first_match(self._exclude, url))

    def admit(self, url: str, scope_extension: str) -> str | None:
        """Judges a link found on a page that has this scope extension.

        Returns None if the link is out of scope. Otherwise it returns the extension that the link's
        record is to carry, which is empty if the link is in scope without one.
        """
        if (self._include and not _first_match(self._include, url)) or self.excludes(url):
            return None
        if self._kind == "all":
            return ""
        _, host, target = split(url)
        whole_host = self._has_whole_host(host)
        if whole_host or (whole_host is None and self._is_below_a_seed(host, target)):
            return ""
        return scope_extension if scope_extension and covers(scope_extension, url) else None

    def refusal(self, url: str) -> str:
        """The rule by which `admit` drops a link, in words for the user. Empty if it does not."""
        settings = self._settings
        if self.admit(url, "") is not None:
            return ""
        if match := _first_match(self._exclude, url):
            return f"it matches --exclude {match.pattern}"
        if self._include and not _first_match(self._include, url):
            return f"it matches no --include ({', '.join(settings.include)})"
        suffixes = "".join(f" and --domain {suffix}" for suffix in settings.domain)
        return f"it is outside --scope {settings.scope}{suffixes}"

    def extension_at(self, url: str, off_domain: bool) -> str:
        """The scope extension that a seed's redirect to `url` gives.

        In another domain it is no more than that path, since the target may be one user's corner
        of a large shared site.
        """
        _, host, target = split(url)
        if off_domain:
            return site_of(host) + path_of(target)
        return site_of(host) + (folder_of(target) if self._kind == "prefix" else "/")

    def _judge_host(self, host: str) -> bool | None:
        """Whether all of a host is in scope or none of it. None if that depends on the path."""
        if ("." + host.rstrip(".")).endswith(self._suffixes):
            return True
        if self._kind == "domain":
            return self._seeds.has_seed_under(keys.scope_domain(domain_of(host)))
        if not self._seeds.has_seed_under(site_prefix(host)):
            return False
        return None if self._kind == "prefix" else True

    def _is_below_a_seed(self, host: str, target: str) -> bool:
        site = site_prefix(host)
        path = path_of(target)
        folders = (path[: slash.end()] for slash in re.finditer("/", path))
        return any(self._seeds.has_seed_under(keys.scope_folder(site, each)) for each in folders)


def _first_match(patterns: Sequence[re.Pattern[str]], url: str) -> re.Pattern[str] | None:
    for pattern in patterns:
        if pattern.search(url):
            return pattern
    return None
