"""Which URLs belong to the crawl. The answer depends on the seeds and the settings alone.

A URL is in scope if it passes `--include` and `--exclude`, and lies under a `--domain` or in some
seed's domain, site or folder. Which of those it is, `--scope` says, unless the seed has a scope of
its own. A *site* is a host with or without its "www.".

A seed that redirects elsewhere takes the crawl with it. What that adds is a *scope extension*: a
site and a path, such as "example.org/docs/". It travels in the records of the pages found from
there, so no agent has to be told of it. A seed's own scope travels at its start, as in
"prefix example.org/docs/", since "all" has no place by which it could be looked up.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from swarm.agent.model import keys
from swarm.agent.model.records import LINKED_FILE, Record
from swarm.agent.model.sites import (
    domain_prefix,
    extension_of,
    folder_of,
    path_of,
    site_of,
    site_prefix,
    split_extension,
)
from swarm.agent.settings import Settings, suffix_of
from swarm.agent.state.tables import ScopeIndex
from swarm.web.urls import split

# More than the frontier holds in memory, so that a link seldom costs a search of the seeds.
_CACHED_HOSTS = 2**15
# The scopes that are a place around a seed.
_PLACES = ("prefix", "site", "domain")
# The end of a URL that is one page of its folder, and cannot be the root of a user's corner.
_PAGE_OF_FOLDER = re.compile(
    r"(?:/(?:index|default|home|start|main|main_page|welcome)(?:\.\w+)?(?:\?.*)?"
    r"|\.(?:[sx]?html?|php|aspx?|jsp))$",
    re.IGNORECASE,
)


def covers(scope_extension: str, url: str) -> bool:
    """Whether the URL is at the extension's path or below it."""
    _, area = split_extension(scope_extension)
    if not area:
        return False
    _, host, target = split(url)
    location = site_of(host) + path_of(target)
    return location == area or location.startswith(area.removesuffix("/") + "/")


class Scope:
    """The scope rules for one set of settings and seeds. Make a new one when either changes."""

    def __init__(self, settings: Settings, seeds: ScopeIndex) -> None:
        self._settings = settings
        self._seeds = seeds
        self._kind = settings.scope
        self._suffixes = tuple("." + suffix_of(text) for text in settings.domain)
        self._include = [re.compile(pattern) for pattern in settings.include]
        self._exclude = [re.compile(pattern) for pattern in settings.exclude]
        self._scope_on_host = lru_cache(_CACHED_HOSTS)(self._judge_host)

    def kind_for(self, scope_extension: str) -> str:
        """The scope of the seed from which a record with this extension was reached."""
        own_scope, _ = split_extension(scope_extension)
        return own_scope or self._kind

    def excludes(self, url: str) -> bool:
        """Whether `--exclude` bars the URL. This rule alone holds for requisites and seeds too."""
        for pattern in self._exclude:  # noqa: SIM110 - `any` would take three times as long.
            if pattern.search(url):
                return True
        return False

    def filters_out(self, url: str) -> bool:
        """Whether `--include` or `--exclude` bars a link to the URL."""
        return bool(self._include and not _first_match(self._include, url)) or self.excludes(url)

    def admit(self, url: str, scope_extension: str) -> str | None:
        """Judges a link found on a page that has this scope extension.

        Returns None if the link is out of scope. Otherwise it returns the extension that the link's
        record is to carry, which has no site and path if the link is in scope without them.
        """
        if self._exclude and self.excludes(url):
            return None
        if self._include and not _first_match(self._include, url):
            return None
        if not scope_extension:
            return "" if self._kind == "all" or self._is_near_a_seed(url) else None
        if self.kind_for(scope_extension) == "all" or self._is_near_a_seed(url):
            own_scope, _ = split_extension(scope_extension)
            return extension_of(own_scope, "")
        return scope_extension if covers(scope_extension, url) else None

    def hops_beyond(self, page: Record) -> int:
        """How many links the page is from the nearest that is in scope: 0 if it is in scope."""
        if self.admit(page.url, page.scope_extension) is not None:
            return 0
        return max(page.extra_hops, 1)

    def wants(self, page: Record) -> bool:
        """Whether a queued page is still to be fetched, in scope or within `--extra-hops` of it."""
        hops = self.hops_beyond(page)
        if not hops or page.flags & LINKED_FILE:
            return True
        return hops <= self._settings.extra_hops and not self.filters_out(page.url)

    def refusal(self, url: str, scope_extension: str = "") -> str:
        """The rule by which `admit` drops a link, in words for the user. Empty if it does not."""
        settings = self._settings
        if self.admit(url, scope_extension) is not None:
            return ""
        if match := _first_match(self._exclude, url):
            return f"it matches --exclude {match.pattern}"
        if self._include and not _first_match(self._include, url):
            return f"it matches no --include ({', '.join(settings.include)})"
        own_scope, _ = split_extension(scope_extension)
        rule = f"its seed's scope, {own_scope}" if own_scope else f"--scope {settings.scope}"
        rule += "".join(f" and --domain {suffix}" for suffix in settings.domain)
        if settings.extra_hops:
            rule += f" and --extra-hops {settings.extra_hops}"
        return f"it is outside {rule}"

    def extension_at(self, url: str, seed: Record, off_domain: bool) -> str:
        """The scope extension that the redirect of `seed` to `url` gives.

        In another domain it is no more than that path, or the folder of that page, since the target
        may be one user's corner of a large shared site.
        """
        own_scope, _ = split_extension(seed.scope_extension)
        kind = own_scope or self._kind
        _, host, target = split(url)
        if kind == "page" or (kind == "prefix" and self._is_near_a_seed(url)):
            return extension_of(own_scope, "")
        if off_domain:
            path = folder_of(target) if _PAGE_OF_FOLDER.search(target) else path_of(target)
        else:
            path = folder_of(target) if kind == "prefix" else "/"
        return extension_of(own_scope, site_of(host) + path)

    def _is_near_a_seed(self, url: str) -> bool:
        _, host, target = split(url)
        whole_host, folder_prefixes = self._scope_on_host(host)
        if whole_host or not folder_prefixes:
            return whole_host
        path = path_of(target)
        return any(
            self._seeds.has_seed_under(keys.scope_folder(site, path[: slash.end()]))
            for site in folder_prefixes
            for slash in re.finditer("/", path)
        )

    def _judge_host(self, host: str) -> tuple[bool, tuple[bytes, ...]]:
        """Whether all of a host is in scope. If not, the prefixes of the folders there that are."""
        if ("." + host.rstrip(".")).endswith(self._suffixes):
            return True, ()
        folder_prefixes = []
        for own_scope in ("", *_PLACES):
            kind = own_scope or self._kind
            if kind not in _PLACES:
                continue
            prefix = (domain_prefix if kind == "domain" else site_prefix)(host, own_scope)
            if self._seeds.has_seed_under(prefix):
                if kind != "prefix":
                    return True, ()
                folder_prefixes.append(prefix)
        return False, tuple(folder_prefixes)


def _first_match(patterns: Sequence[re.Pattern[str]], url: str) -> re.Pattern[str] | None:
    for pattern in patterns:
        if pattern.search(url):
            return pattern
    return None
