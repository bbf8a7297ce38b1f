"""Which URLs belong to the crawl. The answer depends on the seeds and the settings alone."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from xxhash import xxh3_64_digest

from swarm.agent.settings import Settings, suffix_of
from swarm.agent.state.store import Table
from swarm.web.domains import domain_of
from swarm.web.urls import duplicate_key, split

_CACHED_HOSTS = 2**15
_DOMAIN, _SITE = 8, 16  # Lengths of the keys' prefixes.


def site_of(host: str) -> str:
    host = host.rstrip(".")
    return host[4:] if host.startswith("www.") and domain_of(host) != host else host


def folder_of(target: str) -> str:
    path = target.partition("?")[0]
    return path[: path.rindex("/") + 1]


def seed_key(url: str) -> bytes:
    """A seed's key in the scope table. Each kind of scope is a prefix of it."""
    _, host, target = split(url)
    return _site_key(host) + _hash(folder_of(target)) + _hash(duplicate_key(url))


def covers(scope_extension: str, url: str) -> bool:
    """A grant is a site and a path, and covers that path and all below it."""
    _, host, target = split(url)
    place = site_of(host) + target.partition("?")[0]
    return place == scope_extension or place.startswith(
        scope_extension if scope_extension.endswith("/") else scope_extension + "/"
    )


class Scope:
    """Make a new one when the settings or the committed seeds change."""

    def __init__(self, settings: Settings, seeds: Table) -> None:
        self._seeds = seeds
        self._kind = settings.scope
        self._suffixes = tuple("." + suffix_of(text) for text in settings.domain)
        self._included = _any_of(settings.include)
        self._excluded = _any_of(settings.exclude)
        self._whole_host = lru_cache(_CACHED_HOSTS)(self._judge_host)

    def excludes(self, url: str) -> bool:
        return self._excluded is not None and self._excluded(url)

    def admit(self, url: str, scope_extension: str) -> str | None:
        """The grant that a link in scope carries on, which is empty if it needs none."""
        if (self._included and not self._included(url)) or self.excludes(url):
            return None
        if self._kind == "all":
            return ""
        _, host, target = split(url)
        whole = self._whole_host(host)
        if whole or (whole is None and self._below_a_seed(host, target)):
            return ""
        return scope_extension if scope_extension and covers(scope_extension, url) else None

    def extension_at(self, url: str, off_domain: bool) -> str:
        """What a seed's redirect to `url` adds."""
        _, host, target = split(url)
        if off_domain:
            return site_of(host) + target.partition("?")[0]
        return site_of(host) + (folder_of(target) if self._kind == "prefix" else "/")

    def _judge_host(self, host: str) -> bool | None:
        """None if it depends on the path."""
        if ("." + host.rstrip(".")).endswith(self._suffixes):
            return True
        if not self._has(_site_key(host)[: _DOMAIN if self._kind == "domain" else _SITE]):
            return False
        return None if self._kind == "prefix" else True

    def _below_a_seed(self, host: str, target: str) -> bool:
        site, path = _site_key(host), target.partition("?")[0]
        return any(self._has(site + _hash(path[: m.end()])) for m in re.finditer("/", path))

    def _has(self, prefix: bytes) -> bool:
        return next(self._seeds.scan(prefix), None) is not None


def _site_key(host: str) -> bytes:
    return _hash(domain_of(host)) + _hash(site_of(host))


def _hash(text: str) -> bytes:
    return xxh3_64_digest(text.encode())


def _any_of(patterns: Sequence[str]) -> Callable[[str], bool] | None:
    searches = [re.compile(pattern).search for pattern in patterns]

    def found(url: str) -> bool:
        for search in searches:  # noqa: SIM110 (`any` takes twice as long.)
            if search(url):
                return True
        return False

    return found if searches else None
