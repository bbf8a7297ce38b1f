"""What an extractor is given."""

from collections.abc import Callable
from typing import NamedTuple

from w3lib.encoding import html_to_unicode

from swarm.web.extract.references import References


class Purpose(NamedTuple):
    """Why a response was wanted, which decides how much is guessed from it."""

    guesses: bool = False  # Whether to guess at all.
    # Whether a page uses it, or the user named it. A script that is only linked to, as in a
    # repository's listing, never runs, so the files that it mentions are not needed.
    is_used: bool = False
    referrer: str = ""  # The URL that led to it. A script's relative URLs start at its page.


class Source(NamedTuple):
    """A body to be read for links."""

    url: str
    content: bytes  # Without its content coding, and at most `MAX_PARSED_BYTES`.
    content_type: str | None
    token: str  # Our name in robots directives.
    purpose: Purpose

    def decode(self) -> tuple[str, str]:
        """The codec and the text, as a browser would decode it."""
        return html_to_unicode(self.content_type, self.content, url=self.url)

    def utf8(self) -> str:
        """The text of a format that is always UTF-8."""
        return self.content.decode("utf-8-sig", "replace")


Extractor = Callable[[Source, References], None]
