"""A response as text: its decoded source, and what a reader of the page would see."""

import re

from w3lib.encoding import html_to_unicode

from swarm.web.extract.html import text_runs
from swarm.web.http.response import Response

# Counted after decoding, since a small gzip body can expand a thousandfold. The HTML Standard on
# one page, among the largest that people read, is about 15 MB.
MAX_PARSED_BYTES = 16 * 2**20

_HTML_TYPES = frozenset({"text/html", "application/xhtml+xml"})
_UNKNOWN_TYPES = frozenset({"", "unknown/unknown", "application/unknown", "*/*"})
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+<[!?a-zA-Z]")
# As many as a browser looks at when the server names no type.
_SNIFFED_BYTES = 1445

_BLOCKS = """address article aside blockquote body br button caption dd details div dl dt fieldset
figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre
section summary table textarea title tr ul"""
_SEPARATORS = {
    slash + name: separator
    for separator, names in [("\n", _BLOCKS), (" ", "td th img input")]
    for name in names.split()
    for slash in ("", "/")
}


def is_html(response: Response) -> bool:
    """Whether a browser would show the response as a web page."""
    if response.media_type in _HTML_TYPES:
        return True
    return response.media_type in _UNKNOWN_TYPES and bool(
        _HTML_START.match(response.content(_SNIFFED_BYTES))
    )


def decode(response: Response) -> tuple[str, str, bool]:
    """The body's codec, the text of its first `MAX_PARSED_BYTES`, and whether there is more."""
    body = response.content(MAX_PARSED_BYTES + 1)
    declared = response.header("content-type")
    codec, text = html_to_unicode(declared, body[:MAX_PARSED_BYTES], url=response.url)
    return codec, text, len(body) > MAX_PARSED_BYTES


def text_of(response: Response) -> str:
    """The source, decoded as a browser would decode it."""
    return decode(response)[1]


def plain_text_of(response: Response) -> str:
    """The title and visible text of a page, a line for each block.

    Plain text comes back as it is, and any other type as "".
    """
    if not is_html(response):
        return text_of(response) if response.media_type == "text/plain" else ""
    parts = []
    templates = 0  # How many <template> elements are open. Their text is not shown.
    for text, tag in text_runs(text_of(response)):
        if not templates:
            parts.append(text.replace("\n", " ") + _SEPARATORS.get(tag, ""))
        if tag == "template":
            templates += 1
        elif tag == "/template" and templates:
            templates -= 1
    lines = (" ".join(line.split()) for line in "".join(parts).replace("\0", "").split("\n"))
    return "\n".join(filter(None, lines))
