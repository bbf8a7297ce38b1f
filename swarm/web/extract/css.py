"""Finds the URLs in CSS, in one linear pass that builds no tree.

The patterns follow the tokens of CSS Syntax Level 3, so that a `url(` in a comment or a string is
not taken for a link. Each match skips text that can hold no URL, and then takes one token, whose
named group says what it is. `any_run(a, b)` is a bounded `(?:a|b)*` that never backtracks.
"""

import re
import sys
from collections.abc import Iterator

from swarm.web.extract.html import any_run
from swarm.web.urls import MAX_URL_CHARS

_SPACE = r"\t\n\f\r "
_ESCAPE = rf"\\(?:[0-9a-fA-F]{{1,6}}+(?:\r\n|[{_SPACE}])?|\r\n|.)"
_STRING = "|".join(
    f"{quote}{any_run(body, _ESCAPE)}{quote}?"
    for quote, body in [('"', r'[^"\\\n]++'), ("'", r"[^'\\\n]++")]
)
_COMMENT = r"/\*" + any_run("[^*]++", r"\*(?!/)") + r"(?:\*/)?"
_UNQUOTED = any_run(rf"""[^{_SPACE}"'()\\]++""", _ESCAPE)
# The rest of a malformed `url(`, which a browser skips up to the closing bracket.
_BAD_URL = any_run(r"[^)\\]++", _ESCAPE) + r"\)?"

# Ignoring case throughout would make every run of characters several times slower.
_FLAGS = re.DOTALL | re.ASCII
# This matches at the bracket and looks back for `url`, so that plain letters can be skipped fast.
_URL = (
    rf"(?<=(?<![\w-])(?i:url))\([{_SPACE}]*+"
    rf"(?:(?P<quoted>{_STRING})(?:[{_SPACE}]*+\))?|(?P<bare>{_UNQUOTED})[{_SPACE}]*+(?:\)|\Z)"
    rf"|{_BAD_URL})"
)
_IMPORT = rf"@(?i:import){any_run(f'[{_SPACE}]++', _COMMENT, most=16)}(?P<imported>{_STRING})?"
# Tokens that may look like a link and are none. The URL of `@namespace` is only a name.
_IGNORED = rf"{_COMMENT}|{_ESCAPE}[\w-]*+\(?|@(?i:namespace)[^;]*+"
# Text that can be skipped: it starts no URL, comment, escape, `@import` or `@namespace`.
_NO_URL = any_run(
    r"""[^/"'\\@(]++""",
    r"(?<!(?i:url))(?<!(?i:image-set))\(",
    r"""(?:"[^"\\\n]*+"|'[^'\\\n]*+')""",
    r"/(?!\*)|@(?![inIN])",
)
# These match at every position, so the engine never scans ahead in search of a match.
_TOKEN = re.compile(
    rf"{_NO_URL}(?:{_IGNORED}|{_URL}|{_IMPORT}|{_STRING}|(?P<open>(?<=(?i:image-set))\()|.|\Z)",
    _FLAGS,
)
_TOKEN_IN_IMAGE_SET = re.compile(
    rf"""[^/"'\\()]*+(?:{_IGNORED}|{_URL}|(?P<string>{_STRING})|(?P<open>\()|(?P<close>\))|.|\Z)""",
    _FLAGS,
)
_URL_BRACKET = re.compile(r"\((?<=(?i:url|set)\()")
_IMPORT_MARK = re.compile("@[iI]")
_ESCAPES = re.compile(_ESCAPE, _FLAGS)


def css_references(css: str) -> Iterator[str]:
    """What `url()`, `@import` and `image-set()` name, in a style sheet or a `style` attribute."""
    depth = 0  # Of brackets, within an image-set. A string at depth 1 is an image.
    position = 0
    # The rest is read only while it may still have a URL, and looking for one is far quicker.
    next_mark = -1
    while position < len(css):
        if not depth and next_mark < position:
            next_mark = _next_mark(css, position)
            if next_mark == len(css):
                return
        token = (_TOKEN_IN_IMAGE_SET if depth else _TOKEN).match(css, position)
        assert token is not None
        position = token.end()
        kind = token.lastgroup
        if kind == "bare":
            yield _ESCAPES.sub(_unescape, token[kind], MAX_URL_CHARS)
        elif kind == "quoted" or kind == "imported" or (kind == "string" and depth == 1):
            string = token[kind]
            if string[1:].endswith(string[0]):
                yield _ESCAPES.sub(_unescape, string[1:-1], MAX_URL_CHARS)
        elif kind == "open":
            depth += 1
        elif kind == "close":
            depth -= 1


def _next_mark(css: str, start: int) -> int:
    """A later place at which a URL may begin, or the length of `css` if there is none."""
    if bracket := _URL_BRACKET.search(css, start):
        return bracket.start()
    # Only `@import "..."` can remain. Giving the last one saves repeating the search for each.
    return max((mark.start() for mark in _IMPORT_MARK.finditer(css, start)), default=len(css))


def _unescape(escape: re.Match[str]) -> str:
    text = escape[0][1:]
    if text[0] in "\r\n\f":
        return ""
    if text[0] not in "0123456789abcdefABCDEF":
        return text
    code = int(text, 16)
    return chr(code) if 0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF else "\ufffd"
