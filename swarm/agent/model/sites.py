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


def domain_prefix(host: str, own_scope: str) -> bytes:
    """How the keys of the seeds in this host's domain start, in the scope index.

    Seeds that have a scope of their own are kept apart by it. For the rest, `own_scope` is empty.
    """
    return keys.scope_domain(_indexed_domain(host, own_scope))


def site_prefix(host: str, own_scope: str) -> bytes:
    """Like `domain_prefix`, for the seeds on this host's site."""
    return keys.scope_site(_indexed_domain(host, own_scope), site_of(host))


def seed_key(url: str, own_scope: str = "", is_folder: bool = False, name: str = "") -> bytes:
    """A seed's key in the scope index. `is_folder` is as in `Seed`.

    `name` tells a program's request from other seeds with its URL.
    """
    _, host, target = split(url)
    folder = path_of(target) + "/" if is_folder else folder_of(target)
    prefix = keys.scope_folder(site_prefix(host, own_scope), folder)
    return keys.scope_seed(prefix, name or duplicate_key(url))


def seed_keys(url: str, own_scope: str) -> tuple[bytes, bytes | None]:
    """A plain seed's `seed_key`, and the one that it has as a folder if that is another."""
    _, host, target = split(url)
    site, name, path = site_prefix(host, own_scope), duplicate_key(url), path_of(target)
    key = keys.scope_seed(keys.scope_folder(site, folder_of(path)), name)
    if path.endswith("/"):
        return key, None
    return key, keys.scope_seed(keys.scope_folder(site, path + "/"), name)


def extension_of(own_scope: str, area: str) -> str:
    """A record's scope extension, from its seed's own scope and the site and path that it adds."""
    return f"{own_scope} {area}" if own_scope else area


def split_extension(scope_extension: str) -> tuple[str, str]:
    """The parts that `extension_of` joined. A normalised URL has no space."""
    own_scope, _, area = scope_extension.rpartition(" ")
    return own_scope, area


def _indexed_domain(host: str, own_scope: str) -> str:
    return f"{own_scope} {domain_of(host)}" if own_scope else domain_of(host)
