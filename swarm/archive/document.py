"""A page that is read from an archive, which may be anyone's."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from swarm.archive.page.page import Page
from swarm.errors import SwarmError

if TYPE_CHECKING:
    from swarm.web.extract.anchors import Link
    from swarm.web.extract.references import Kind

# A compressed body may expand to the larger of these. Real text shrinks tenfold, a bomb by 1,000.
MAX_DECODED_BYTES = 256 * 2**20
MAX_EXPANSION = 100


class TooLarge(SwarmError):
    """A body that expands like a decompression bomb. A job skips the record and goes on."""


class Document(Page):
    """A `Page` from an archive. It refuses a decompression bomb, and its links are also strings."""

    def __repr__(self) -> str:
        return f"<Document {self.timestamp} {self.url}>"

    def chunks(self) -> Iterator[bytes]:
        """The content, less chunk framing and compression, in bounded pieces."""
        room = limit = max(MAX_DECODED_BYTES, MAX_EXPANSION * len(self.original.body))
        for piece in self.original.response.decoded(limit + 1):
            room -= len(piece)
            if room < 0:
                raise TooLarge(f"The body expands past {limit:,} bytes, as only a bomb does.")
            yield piece

    @cached_property
    def content(self) -> bytes:
        return b"".join(self.chunks())

    @property
    def followed(self) -> dict[str, "Kind"]:
        """The URLs that a crawl would follow from here, each with its kind."""
        return self.found.followed() if self.status < 400 else {}

    def _link_type(self) -> "type[Link]":
        from swarm.archive.page.links import ArchivedLink

        return ArchivedLink
