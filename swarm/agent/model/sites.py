"""The parts of a URL by which a seed sets the scope: its domain, its site and its folder.

A *site* is a host with or without its "www.". A *folder* is a path up to its last slash.
"""

from swarm.agent.model import keys
from swarm.web.domains import domain_of
from swarm.web.urls import duplicate_key, split


def site_of(host: str) -> str:
    host = host.rstrip(".")
    if host.startswith("www.") and domain_of(host) != host:
        return host.removeprefix("www.")
    return host


def path_of(target: str) -> str:
    """`target` is a URL's path and query."""
    return target.partition("?")[0]


def folder_of(target: str) -> str:
    path = path_of(target)
    return path[: path.rindex("/") + 1]


def site_prefix(host: str) -> bytes:
    """How the keys of all the seeds on this host's site start, in the scope index."""
    return keys.scope_site(domain_of(host), site_of(host))


def seed_key(url: str) -> bytes:
    """A seed's key in the scope index."""
    _, host, target = split(url)
    folder = keys.scope_folder(site_prefix(host), folder_of(target))
    return keys.scope_seed(folder, duplicate_key(url))
