"""Finds the URLs in CSS, in one linear pass that builds no tree."""

import re
import sys
from collections.abc import Iterator

from swarm.web.extract.html import any_run
from swarm.web.urls import MAX_URL_CHARS

_SPACE = r"\t\n\f\r "
_ESCAPE = rf"\\(?:[0-9a-f]{{1,6}}+(?:\r\n|[{_SPACE}])?|\r\n|.)"
_STRING = "|".join(
    f"{quote}{any_run(body, _ESCAPE)}{quote}?"
    for quote, body in [('"', r'[^"\\\n]++'), ("'", r"[^'\\\n]++")]
)
_COMMENT = r"/\*" + any_run("[^*]++", r"\*(?!/)") + r"(?:\*/)?"
_UNQUOTED = any_run(rf"""[^{_SPACE}"'()\\]++""", _ESCAPE)
_BAD_URL = any_run(r"[^)\\]++", _ESCAPE) + r"\)?"

_PLAIN = any_run(r"""[^/"'\\@ui()]++""", r"u(?!rl\()", r"i(?!mage-set\()")

# This matches at every position, so the engine never scans ahead in search of a match.
_TOKEN = re.compile(
    rf"{_PLAIN}(?:{_COMMENT}|{_ESCAPE}[\w-]*+|@namespace[^;]*+"
    rf"|(?<![\w-])url\([{_SPACE}]*+"
    rf"(?:(?P<quoted>{_STRING})(?:[{_SPACE}]*+\))?|(?P<bare>{_UNQUOTED})[{_SPACE}]*+(?:\)|\Z)"
    rf"|{_BAD_URL})"
    rf"|@import{any_run(f'[{_SPACE}]++', _COMMENT, most=16)}(?P<imported>{_STRING})?"
    rf"|(?P<string>{_STRING})|(?P<images>image-set\()|(?P<open>\()|(?P<close>\))|.|\Z)",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_ESCAPES = re.compile(_ESCAPE, re.IGNORECASE | re.DOTALL | re.ASCII)


def css_references(css: str) -> Iterator[str]:
    """What `url()`, `@import` and `image-set()` name, in a style sheet or a `style` attribute."""
    depth = 0  # Of brackets, within an image-set. A string at depth 1 is an image.
    for token in _TOKEN.finditer(css):
        kind = token.lastgroup
        if kind == "bare":
            yield _ESCAPES.sub(_unescape, token[kind], MAX_URL_CHARS)
        elif kind == "quoted" or kind == "imported" or (kind == "string" and depth == 1):
            string = token[kind]
            if string[1:].endswith(string[0]):
                yield _ESCAPES.sub(_unescape, string[1:-1], MAX_URL_CHARS)
        elif kind == "images":
            depth = 1
        elif depth and kind in ("open", "close"):
            depth += 1 if kind == "open" else -1


def _unescape(escape: re.Match[str]) -> str:
    text = escape[0][1:]
    if text[0] in "\r\n\f":
        return ""
    if text[0] not in "0123456789abcdefABCDEF":
        return text
    code = int(text, 16)
    return chr(code) if 0 < code <= sys.maxunicode and not 0xD800 <= code <= 0xDFFF else "\ufffd"
