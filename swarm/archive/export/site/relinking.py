"""Rewrites the links in HTML and CSS, and leaves all other text as it is.

A link to an archived URL becomes what `local` gives for it. Any other becomes absolute, so that it
leads to the live web. Every pattern takes what it starts on to its end, so time is linear.
"""

import re
from collections.abc import Callable
from html import escape

import ada_url

from swarm.web.extract.html import any_run, unescape_attribute

# Takes an absolute URL with no fragment. Gives the link to its local copy, or None if it has none.
Local = Callable[[str], str | None]

_SPACE = r"[\t\n\f\r ]"
_QUOTED = r""""[^"]*+"?|'[^']*+'?"""
_MARKUP = re.compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))|<([a-zA-Z][^\t\n\f\r />]*+)("
    + any_run("[^>=]++", f"={_SPACE}*+(?:{_QUOTED}|[^\\t\\n\\f\\r >]*+)")
    + ")",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(
    rf"([^\t\n\f\r />=]++)(?:{_SPACE}*+={_SPACE}*+({_QUOTED}|[^\t\n\f\r >]*+))?"
)
_RAW_TEXT_ENDS = {
    name: re.compile(rf"</{name}[\t\n\f\r />]|\Z", re.I)
    for name in ("script", "style", "textarea", "title", "xmp")
}
_URL_ATTRIBUTES = {"href", "xlink:href", "src", "poster", "data", "background", "action"}
# A rewritten style sheet has another hash, and a browser refuses a file under CORS.
_DROPPED_ATTRIBUTES = {"integrity", "crossorigin"}
_SRCSET_CANDIDATE = re.compile(r"([^\s,](?:\S*[^\s,])?)((?:\s[^,]*+)?)")
_REFRESH = re.compile(r"""([\d.\s]*+[;,]\s*+(?:url\s*+=\s*+)?)['"]?([^'"]*+)['"]?\s*+""", re.I)

_CSS_STRING = "|".join(
    mark + any_run(rf"[^{mark}\\\n]++", r"\\.") + mark + "?" for mark in ('"', "'")
)
_CSS_BARE = any_run(r"[^\s)\\]++", r"\\.")
_CSS = re.compile(
    r"/\*.*?(?:\*/|\Z)"
    rf"|url\(\s*+(?P<url>{_CSS_STRING}|{_CSS_BARE})\s*+\)?"
    rf"|(?P<import>@import\s*+)?(?P<string>{_CSS_STRING})(?P<density>\s*+[\d.]++(?:x|dppx)\b)?",
    re.DOTALL | re.IGNORECASE,
)
_CSS_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|(.))", re.DOTALL)


def html(page: str, url: str, local: Local) -> str:
    pieces = []
    base = url
    has_base = False
    position = 0
    while found := _MARKUP.search(page, position):
        name = (found[1] or "").lower()
        pieces.append(page[position : found.start(2) if name else found.end()])
        position = found.end()
        if not name:
            continue
        attributes = _attributes(found[2])
        if name == "base" and "href" in attributes and not has_base:
            has_base = True
            base = _absolute(url, attributes["href"]) or url
        pieces.append(_ATTRIBUTE.sub(_Tag(name, attributes, base, local).rewrite, found[2]))
        ends = None if found[2].endswith("/") else _RAW_TEXT_ENDS.get(name)
        if ends and (end := ends.search(page, position)):
            text = page[position : end.start()]
            pieces.append(css(text, base, local) if name == "style" else text)
            position = end.start()
    return "".join(pieces) + page[position:]


def css(sheet: str, url: str, local: Local) -> str:
    def rewrite(found: re.Match[str]) -> str:
        written = found["url"] or (found["string"] if found["import"] or found["density"] else "")
        reference = _CSS_ESCAPE.sub(_css_character, _unquoted(written))
        link = _link(url, reference, local)
        if link == reference:
            return found[0]
        string = '"' + re.sub(r'["\\<\n]', lambda char: f"%{ord(char[0]):02X}", link) + '"'
        if found["url"]:
            return f"url({string})"
        return f"{found['import'] or ''}{string}{found['density'] or ''}"

    return _CSS.sub(rewrite, sheet)


class _Tag:
    """One start tag, whose attributes are being rewritten."""

    def __init__(self, name: str, attributes: dict[str, str], base: str, local: Local) -> None:
        self._name = name
        self._pragma = attributes.get("http-equiv", "").lower() if name == "meta" else ""
        self._base = base
        self._local = local

    def rewrite(self, attribute: re.Match[str]) -> str:
        key = attribute[1].lower()
        if key in _DROPPED_ATTRIBUTES or (self._name, key) == ("base", "href"):
            return ""
        # A policy that names the site's hosts would bar its own files on disk.
        if key == "http-equiv" and self._pragma == "content-security-policy":
            return ""
        value = unescape_attribute(_unquoted(attribute[2] or ""))
        new = self._new_value(key, value)
        return attribute[0] if new == value else f'{attribute[1]}="{escape(new)}"'

    def _new_value(self, key: str, value: str) -> str:
        base, local = self._base, self._local
        if key in _URL_ATTRIBUTES:
            return _link(base, value, local)
        if key.endswith("srcset"):
            return _SRCSET_CANDIDATE.sub(lambda each: _link(base, each[1], local) + each[2], value)
        if key == "style":
            return css(value, base, local)
        if (
            key == "content"
            and self._pragma == "refresh"
            and (refresh := _REFRESH.fullmatch(value))
        ):
            return refresh[1] + _link(base, refresh[2], local)
        if key.startswith("data-") and ("/" in value or "." in value):
            # Lazy loaders keep URLs here. What is not archived may be no URL at all.
            return _link(base, value, local, only_archived=True)
        return value


def _link(base: str, reference: str, local: Local, only_archived: bool = False) -> str:
    if not reference.strip() or reference.lstrip().startswith("#"):
        return reference
    absolute = _absolute(base, reference)
    if absolute is None:
        return reference
    url, mark, fragment = absolute.partition("#")
    if copy := local(url):
        return copy + mark + fragment
    return reference if only_archived else absolute


def _absolute(base: str, reference: str) -> str | None:
    """The web URL that a reference means. None for `data:`, `mailto:` and what is no URL."""
    try:
        url = ada_url.join_url(base, reference)
    except ValueError:
        return None
    return url if url.startswith(("http:", "https:")) else None


def _attributes(source: str) -> dict[str, str]:
    pairs = reversed(_ATTRIBUTE.findall(source))
    return {key.lower(): unescape_attribute(_unquoted(value)) for key, value in pairs}


def _unquoted(value: str) -> str:
    return value[1:].removesuffix(value[0]) if value.startswith(('"', "'")) else value


def _css_character(escaped: re.Match[str]) -> str:
    if not escaped[1]:
        return escaped[2]
    code = int(escaped[1], 16)
    return chr(code) if 0 < code < 0xD800 or 0xDFFF < code < 0x110000 else "\ufffd"
