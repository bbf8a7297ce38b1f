"""A link as a program sees it, and what the element that makes it says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

if TYPE_CHECKING:
    from lxml.etree import _Element

# An anchor that is left open runs to the end of its page. A card's whole text is shorter than this.
MAX_ANCHOR_CHARS = 1000


@dataclass(frozen=True)
class Link:
    """A URL that a page leads to."""

    url: str
    """Absolute, and without its fragment."""
    source: str
    """The URL of the page that has the link."""
    kind: str
    """One of "page", "requisite", "redirect" and "sitemap"."""
    depth: int
    """The links that a crawl follows from a seed to get there."""
    text: str = field(default="", compare=False)
    """The words of the anchor, or else the `alt` text of its picture."""
    rel: str = field(default="", compare=False)
    """The `rel` attribute in lower case, such as "nofollow noopener"."""
    fragment: str = ""
    """What follows the "#", with its escapes decoded."""

    if not TYPE_CHECKING:  # A type checker then refuses `in` as well.

        def __contains__(self, part):
            raise TypeError(f"a link is no string: write `{part!r} in link.url`")


class Anchor(NamedTuple):
    """What an `a`, `area` or `link` element says beside its URL."""

    text: str = ""
    rel: str = ""


def anchors_in(
    root: "_Element", resolve: Callable[[str], str | None]
) -> dict[str, dict[str, Anchor]]:
    """A page's anchors by URL and then by fragment. Of repeats, the first with words counts."""
    found: dict[str, dict[str, Anchor]] = {}
    for element in root.iter("a", "area", "link"):
        if (href := element.get("href")) is None or (url := resolve(href)) is None:
            continue
        fragment = unquote(href.strip().partition("#")[2])
        by_fragment = found.setdefault(url, {})
        earlier = by_fragment.get(fragment)
        if earlier is None or not earlier.text:
            rel = " ".join(element.get("rel", "").lower().split())
            text = _words_of(element)
            if earlier is None or text:
                by_fragment[fragment] = Anchor(text, rel or (earlier.rel if earlier else ""))
    return found


def _words_of(anchor: "_Element") -> str:
    text = ""
    for run in anchor.itertext():
        text += run
        if len(text) > 10 * MAX_ANCHOR_CHARS:  # Most of it may be white space.
            break
    if not text.strip():
        text = next(anchor.iter("img"), anchor).get("alt", "")
    return " ".join(text.split())[:MAX_ANCHOR_CHARS]
