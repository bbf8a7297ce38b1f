"""What a visit asks for, and the fingerprint by which the crawl asks for it only once."""

from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from swarm.agent.model import keys
from swarm.agent.model.placement import Placement
from swarm.web.urls import duplicate_key


class Request(NamedTuple):
    """An HTTP request as the crawl wants it, before cookies and the usual headers are added."""

    url: str  # Normalised.
    method: str = "GET"
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()
    data: bytes = b""  # The caller's own, packed. It is never sent.

    @property
    def is_plain_get(self) -> bool:
        return self.method == "GET" and not self.body

    @property
    def fingerprint(self) -> str:
        """What two requests share if they are the same: the URL, the method and the body.

        As in Scrapy, the headers and the caller's data make no difference.
        """
        url = duplicate_key(self.url)
        if self.is_plain_get:
            return url
        # A normalised URL has no space, so this is never the fingerprint of a plain GET.
        return f"{url} {self.method} {xxh3_128_hexdigest(self.body)}"

    def key(self, placement: Placement) -> bytes:
        """The key of its record: the partition and the host of its URL, then its fingerprint."""
        url_key = placement.key(self.url)
        partition = keys.partition_prefix(keys.partition_in(url_key))
        return keys.url_key(partition, keys.host_id_in(url_key), self.fingerprint)
