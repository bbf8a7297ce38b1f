"""A response as text: its decoded source, and what a reader of the page would see."""

import re
from collections import Counter

from w3lib.encoding import html_to_unicode

from swarm.web.extract.html import parse_attributes, text_runs_with_attributes
from swarm.web.http.response import Response

# Counted after decoding, since a small gzip body can expand a thousandfold. The HTML Standard on
# one page, among the largest that people read, is about 15 MB.
MAX_PARSED_BYTES = 16 * 2**20

_HTML_TYPES = frozenset({"text/html", "application/xhtml+xml"})
_UNKNOWN_TYPES = frozenset({"", "unknown/unknown", "application/unknown", "*/*"})
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+<[!?a-zA-Z]")
_XML_TYPES = frozenset({"application/xml", "text/xml"})
_XHTML_START = re.compile(rb"(?:[^<]++|<!--.*?-->|<[?!][^>]*+>|(?!))*+<html[\s>]", re.DOTALL)
# As many as a browser looks at when the server names no type.
_SNIFFED_BYTES = 1445

# Browsers nest no deeper either. Elements below this still part words, but cannot hide text.
MAX_OPEN_ELEMENTS = 512

_BLOCK_NAMES = """address article aside blockquote body br button caption center dd details dialog
dir div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li
listing main menu nav ol optgroup option p pre search section select summary table tbody textarea
tfoot thead title tr ul xmp"""
_BLOCKS = frozenset(_BLOCK_NAMES.split())
_PREFORMATTED = ("pre", "listing", "textarea", "xmp")
_VOID_NAMES = "area base br col embed hr img input link meta param source track wbr"
# A page that hides its whole body does so only until a script has run.
_NOT_TRACKED = frozenset([*_VOID_NAMES.split(), "html", "body", ""])
# The open elements that each start tag ends, since their end tags may be left out.
_ENDS = {
    **{name: {"p"} for name in _BLOCKS - {"br", "button", "select", "textarea"}},
    "li": {"p", "li"},
    "dd": {"p", "dd", "dt"},
    "dt": {"p", "dd", "dt"},
    "option": {"option"},
    "td": {"p", "td", "th"},
    "th": {"p", "td", "th"},
    "tr": {"p", "td", "th", "tr"},
    "tbody": {"p", "td", "th", "tr", "thead", "tbody"},
}


def is_html(response: Response) -> bool:
    """Whether a browser would show the response as a web page."""
    if response.media_type in _HTML_TYPES:
        return True
    if response.media_type in _XML_TYPES:
        return bool(_XHTML_START.match(response.content(_SNIFFED_BYTES)))
    return response.media_type in _UNKNOWN_TYPES and bool(
        _HTML_START.match(response.content(_SNIFFED_BYTES))
    )


def text_of(response: Response) -> str:
    """The first `MAX_PARSED_BYTES` of the source, decoded as a browser would decode it."""
    return decode(response)[1]


def decode(response: Response) -> tuple[str, str]:
    """The name of the source's codec, and what `text_of` gives."""
    body = response.content(MAX_PARSED_BYTES)
    return html_to_unicode(response.header("content-type"), body, url=response.url)


def plain_text_of(response: Response) -> str:
    """The title and visible text of a page, a line for each block, with tabs between cells.

    Plain text comes back as it is, and any other type as "".
    """
    if not is_html(response):
        return text_of(response) if response.media_type == "text/plain" else ""
    visible = _VisibleText()
    for text, tag, attributes in text_runs_with_attributes(text_of(response)):
        visible.add_text(text)
        visible.add_tag(tag, attributes)
    return visible.finish()


class _VisibleText:
    """The lines of a page, built from its runs of text and its tags in order."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._cells: list[list[str]] = [[]]  # The runs of the current line, by table cell.
        self._row_has_cell = False
        self._open: list[str] = []  # The names of the open elements, outermost first.
        self._open_count: Counter[str] = Counter()
        self._hidden_from: int | None = None  # The place in `_open` of the outermost hidden one.

    def add_text(self, text: str) -> None:
        if text and self._hidden_from is None:
            self._cells[-1].append(text)

    def add_tag(self, tag: str, attributes: str) -> None:
        if tag.startswith("/"):
            name = tag[1:]
            while self._open_count[name] and self._open[-1] != name:
                self._close_innermost()
            self._part_text(name, is_start=False)
            if self._open_count[name]:
                self._close_innermost()
            return
        while self._open and self._open[-1] in _ENDS.get(tag, ()):
            self._close_innermost()
        is_hidden = _is_inert_template(tag, attributes) or _has_hidden_attribute(attributes)
        is_tracked = tag not in _NOT_TRACKED and len(self._open) < MAX_OPEN_ELEMENTS
        if not is_hidden:
            self._part_text(tag, is_start=True)
        elif is_tracked and self._hidden_from is None:
            self._hidden_from = len(self._open)
        if is_tracked:
            self._open.append(tag)
            self._open_count[tag] += 1

    def finish(self) -> str:
        self._end_line()
        return "\n".join(self._lines)

    def _close_innermost(self) -> None:
        self._open_count[self._open.pop()] -= 1
        if self._hidden_from == len(self._open):
            self._hidden_from = None

    def _part_text(self, name: str, is_start: bool) -> None:
        """Keeps the text on the two sides of a tag apart, if a browser would."""
        if self._hidden_from is not None:
            return
        if name in _BLOCKS:
            self._end_line()
            if name == "tr":
                self._row_has_cell = False
        elif name in ("td", "th") and is_start:
            if self._row_has_cell:
                self._cells.append([])
            self._row_has_cell = True
        elif name in ("img", "input"):
            self.add_text(" ")

    def _end_line(self) -> None:
        cells = ["".join(runs).replace("\0", "") for runs in self._cells]
        self._cells = [[]]
        if not any(map(str.strip, cells)):
            return
        if any(self._open_count[name] for name in _PREFORMATTED):
            self._lines.append("\n".join("\t".join(cells).splitlines()).lstrip("\n").rstrip())
        else:
            self._lines.append("\t".join(" ".join(cell.split()) for cell in cells))


def _is_inert_template(tag: str, attributes: str) -> bool:
    """A browser shows a template only if it declares a shadow root."""
    return tag == "template" and "shadowrootmode" not in parse_attributes(attributes)


def _has_hidden_attribute(source: str) -> bool:
    """What is hidden "until-found" is only folded away, and a browser's search finds it."""
    if "hidden" not in source.lower():
        return False
    return parse_attributes(source).get("hidden", "until-found").lower() != "until-found"
