"""A bare seed is one typed with no scheme. It is tried over https, and failing that over http."""

from swarm.web.seeds.lists import Seed
from swarm.web.urls import normalise


def http_twin(url: str) -> str:
    """The normalised http URL that stands in for a bare seed's https one."""
    return normalise("http" + url.removeprefix("https")) or url


def urls_of(seed: Seed) -> list[str]:
    """The URLs at which a seed may be fetched, in the order in which they are tried."""
    return [seed.url, http_twin(seed.url)] if seed.bare else [seed.url]
