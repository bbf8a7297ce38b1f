"""Reads XML as a stream of tags and text, forgiving what sitemaps and feeds get wrong.

A bare "&", a missing root or an unclosed tag loses nothing else, where an XML parser stops or,
told to recover, drops part of a URL. Declared entities are never expanded or fetched.
"""

import re
from collections.abc import Iterable, Iterator
from html.entities import html5

from swarm.web.extract.html import any_run, unescape_attribute

# One tag, comment, CDATA section or run of text. A feed may hold a whole article in one.
MAX_TOKEN_CHARS = 2**20
# The protocol's 50,000 URLs have about three million if each names thirty translations.
MAX_TOKENS = 8_000_000
# About a millisecond of work.
TOKENS_AT_ONCE = 500

# Stands where a declared entity was used, and so marks text that is not known in full.
UNKNOWN = "\0"

# Two events with names that no tag can have.
PAUSE = "?pause"  # The caller may let other tasks run now.
OVERFLOW = "?overflow"  # A limit was reached, and the scan ends.

_ATTRIBUTES = any_run("""[^<>"']++""", '"[^<"]*+"?', "'[^<']*+'?")
_TOKEN = re.compile(
    rf"([^<]++)|<(/?[^\s<>/!?]++)({_ATTRIBUTES})>?"
    r"|<!\[CDATA\[(.*?)(?:]]>|\Z)|<!--.*?(?:-->|\Z)|<[^<>]*+>?",
    re.DOTALL,
)
_REFERENCE = re.compile(r"&(#?[\w.:-]++;)")


def scan(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields (name, attributes) for a start tag, ("/name", "") for an end tag and ("", text).

    A `PAUSE` comes after every millisecond or so of work. At a limit the last event is `OVERFLOW`,
    with the limit in words. An unfinished token is scanned again with each chunk, so chunks should
    be large.
    """
    rest = ""  # The last token so far, which the next chunk may continue.
    count = 0
    for chunk in chunks:
        text = rest + chunk
        for token in _TOKEN.finditer(text):
            if token.end() == len(text):
                rest = token[0]
                break
            if (count := count + 1) > MAX_TOKENS:
                yield OVERFLOW, f"over {MAX_TOKENS:,} tags and texts"
                return
            yield from _events(token)
            if not count % TOKENS_AT_ONCE:
                yield PAUSE, ""
        if len(rest) > MAX_TOKEN_CHARS:
            yield OVERFLOW, f"a tag or text of over {MAX_TOKEN_CHARS >> 20} MB"
            return
        yield PAUSE, ""
    if rest.endswith(">") and (last := _TOKEN.match(rest)):
        yield from _events(last)


def _events(token: re.Match[str]) -> tuple[tuple[str, str], ...]:
    text, name, attributes, literal = token.groups()
    if text:
        return (("", _REFERENCE.sub(_character, text) if "&" in text else text),)
    if not name:
        return (("", literal),) if literal else ()
    if attributes.endswith("/"):
        return (name, attributes), ("/" + name, "")
    return ((name, attributes),)


def _character(reference: re.Match[str]) -> str:
    if reference[1].startswith("#"):
        return unescape_attribute(reference[0])
    return html5.get(reference[1], UNKNOWN)
