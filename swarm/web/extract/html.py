"""Finds the tags and the text of an HTML page, by the HTML Standard's tokenizer rules.

No tree and no stack of open elements is kept, so nesting costs nothing, and every pattern here
takes whatever it starts on to its end, or to the end of the page, so time is linear. A crawl
finds its links with a faster scanner, in `formats.page`.
"""

import html
import re
from collections.abc import Collection, Iterable, Iterator
from html.entities import html5
from itertools import islice

# Read from one tag. Real tags have a few dozen at most.
MAX_ATTRIBUTES = 1000
# Decoded in one attribute, at 70 bytes each. A whole document in `srcdoc` has fewer.
MAX_ENTITIES = 100_000
# No other thread runs during a match, so each loop in a pattern has a bound, and one that holds
# others a smaller one. A tag or a comment in more pieces than this is taken to end there.
MAX_STEPS = 100_000
_FEW_STEPS = 200


def any_run(*choices: str, most: int = MAX_STEPS) -> str:
    """A pattern for up to `most` of `choices`, which never backtracks and needs no memory."""
    # Before Python 3.11.5, such a loop loses its place unless its last choice fails at once.
    return f"(?:{'|'.join(choices)}|(?!)){{0,{most}}}+"


_FLAGS = re.ASCII | re.DOTALL
_SPACE = r"\t\n\f\r "
_NAME_END = rf"(?=[{_SPACE}/>])"
_TAG_NAME = rf"[a-zA-Z][^{_SPACE}/>]*+"
_KEY = rf"[^{_SPACE}/>][^{_SPACE}/>=]*+"
_EQUALS = rf"[{_SPACE}]*+=[{_SPACE}]*+"
_VALUE = rf"""(?:"[^"]*+"?|'[^']*+'?|[^{_SPACE}>]*+)"""
_ATTRIBUTE = rf"{_KEY}(?:{_EQUALS}{_VALUE})?"
_ATTRIBUTES = any_run(rf"[{_SPACE}/]++", _ATTRIBUTE)
_BOGUS_COMMENT = r"<(?:!(?!--)|\?|/(?![a-zA-Z]))[^>]*+>?"
_COMMENT = f"<!--(?:-?>|{any_run('[^-]++', '-(?!-!?>)')}(?:--!?>)?)|{_BOGUS_COMMENT}"
_LONE_BRACKET = r"<(?![a-zA-Z/!?])"

_PAIRS = re.compile(rf"({_KEY})(?:{_EQUALS}({_VALUE}))?", _FLAGS)
_TEXT_THEN_TAG = re.compile(
    rf"({any_run('[^<]++', _LONE_BRACKET)})(?:{_COMMENT}|<(/?{_TAG_NAME})({_ATTRIBUTES})>?|\Z)",
    _FLAGS,
)
_ENTITY = re.compile(r"&(?:#0*([0-9]+);?|#[xX][0-9a-fA-F]+;?|([a-zA-Z0-9]+[;=]?))")

# Inside "<!--", a script may write another whole script, whose end tag does not end the first.
_NOT_SCRIPT_END = rf"<(?!/script{_NAME_END})"
_IN_COMMENT = ("[^<-]++", "-(?!->)")
_INNER_SCRIPT = (
    f"<script{_NAME_END}{any_run(*_IN_COMMENT, _NOT_SCRIPT_END, most=_FEW_STEPS)}(?:</script)?"
)
_SCRIPT_COMMENT = "<!(?=--)" + any_run(
    *_IN_COMMENT, _INNER_SCRIPT, _NOT_SCRIPT_END, most=_FEW_STEPS
)

# Browsers also hide what is in noscript, noframes and iframe, which is meant for clients like us.
_RAW_TEXT = {
    name: re.compile(
        any_run("[^<]++", *extra, rf"<(?!/{name}{_NAME_END})", most=_FEW_STEPS),
        _FLAGS | re.IGNORECASE,
    )
    for name, *extra in [
        ("script", _SCRIPT_COMMENT),
        ("style",),
        ("textarea",),
        ("title",),
        ("xmp",),
    ]
}

# A run of text and tags that opens no raw text, then any one token.
_SOME_MARKUP = re.compile(
    any_run(
        "</[a-z0-9]++>[^<]*+",
        rf"<(?!(?i:{'|'.join(_RAW_TEXT)}){_NAME_END}){_TAG_NAME}"
        + any_run(' [a-z-]++="[^"]*+"', rf"[{_SPACE}/]++", _ATTRIBUTE, most=_FEW_STEPS)
        + ">[^<]*+",
        most=_FEW_STEPS,
    )
    + rf"(?:[^<]++|{_COMMENT}|<(/?{_TAG_NAME})({_ATTRIBUTES})>?|<|\Z)",
    _FLAGS,
)


def split_markup(page: str, most_tags: int) -> Iterator[str]:
    """The page in parts of at most about `most_tags` tags, cut only where a tag may start."""
    if page.count("<") <= most_tags:
        yield page
        return
    start = position = tags = 0
    while position < len(page) and (step := _SOME_MARKUP.match(page, position)):
        tags += page.count("<", position, step.end())
        name, attributes = step.groups("")
        position = step.end() + len(_raw_text(name.lower(), attributes, page, step.end()))
        if tags >= most_tags - _FEW_STEPS:
            # A cut after raw text leaves a stray end tag, which does no harm.
            yield page[start:position]
            start = position
            tags = 0
    yield page[start:]


def text_runs(page: str) -> Iterator[tuple[str, str]]:
    """Each run of text, with the name of the tag after it: "p", "/p", or "" if there is none."""
    return ((text, name) for text, name, _ in text_runs_with_attributes(page))


def text_runs_with_attributes(page: str) -> Iterator[tuple[str, str, str]]:
    """What `text_runs` gives, each with the tag's attributes as they are written."""
    position = 0
    while position < len(page) and (match := _TEXT_THEN_TAG.match(page, position)):
        text, name, source = match.groups("")
        name = name.lower()
        yield _unescape_text(text), name, source
        raw = _raw_text(name, source, page, match.end())
        position = match.end() + len(raw)
        if raw and name not in ("script", "style"):
            yield _unescape_text(raw), "", ""


def start_tags(page: str, names: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The name and the attributes of each start tag that has one of these names."""
    position = 0
    while position < len(page) and (match := _TEXT_THEN_TAG.match(page, position)):
        _, name, source = match.groups("")
        name = name.lower()
        # A tag that the page's end cuts off is no tag.
        if name in names and match.end(3) < len(page):
            yield name, parse_attributes(source)
        position = match.end() + len(_raw_text(name, source, page, match.end()))


def _raw_text(name: str, attributes: str, page: str, start: int) -> str:
    # In XHTML and SVG "<script/>" is a whole element, and must not swallow the page.
    if name not in _RAW_TEXT or attributes.endswith("/"):
        return ""
    end = start
    while (match := _RAW_TEXT[name].match(page, end)) and match.end() > end:
        end = match.end()
    return page[start:end]


def parse_attributes(source: str) -> dict[str, str]:
    """The attributes in what follows a tag's name. Of two with one name the first counts."""
    attributes: dict[str, str] = {}
    source = source.replace("\0", "\ufffd")
    pairs: Iterable[tuple[str, ...]]
    if len(source) <= 2 * MAX_ATTRIBUTES:  # It cannot have too many, and this is quicker.
        pairs = _PAIRS.findall(source)
    else:
        pairs = (pair.groups("") for pair in islice(_PAIRS.finditer(source), MAX_ATTRIBUTES))
    for key, value in pairs:
        if value and value[0] in "\"'":
            value = value[1:-1]
        attributes.setdefault(key.lower(), unescape_attribute(value) if "&" in value else value)
    return attributes


def unescape_attribute(value: str) -> str:
    """Unlike `html.unescape`, which is for text, this leaves `&copy=1` and `&region` alone."""
    if value.count("&") == value.count("&amp;"):
        return value.replace("&amp;", "&")
    return _ENTITY.sub(_character, value, MAX_ENTITIES)


def _unescape_text(text: str) -> str:
    if "&" not in text:
        return text
    return _ENTITY.sub(
        lambda match: html.unescape(match[0]) if match[2] else _character(match), text
    )


def _character(entity: re.Match[str]) -> str:
    decimal, name = entity.groups()
    if name:
        return html5.get(name, entity[0])
    # Eight digits are already past Unicode, and `int` raises an error for thousands.
    return html.unescape(f"&#{decimal[:8]};" if decimal else entity[0])
