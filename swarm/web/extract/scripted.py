"""What a page's markup shows of its scripts: whether it needs them, and which routes they serve."""

import re
from html import unescape
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from swarm.web.urls import route_at

# A page with less text than this has about a title, a menu and "Loading".
MAX_SHELL_CHARS = 200
# Routes that are taken from one page. A large manual's menu has a few hundred.
MAX_ROUTES = 5000

# No shell has more markup, once its scripts and styles are taken out.
_MAX_SHELL_BYTES = 2**15
# The start of an inline script tells it from others, and its data comes later.
_INLINE_BYTES = 400
_SCRIPT_TAG = re.compile(rb"<script\b([^<>]*+)>")
_SOURCE = re.compile(rb"""\bsrc\s*+=\s*+["']?([^"'\s?]++)""")
_DATA_TYPE = re.compile(rb"""\btype\s*+=\s*+["']?+(?!module|[a-z/-]*(?:script|babel))[a-z]""")
_LITERAL = re.compile(rb""""[^"]*+"?|'[^']*+'?|[\d\s]++""")
_EMPTY_CONTAINER = re.compile(
    rb"<(div|main|section|article|[uo]l|tbody|[a-z]++-[a-z-]++)(\s[^<>]*+)?>"
    rb"\s*+(?:(?:loading|please wait)[^<]{0,20}+)?</\1>"
)
_NAME = re.compile(rb"""\b(?:id|class)\s*+=\s*+["']?[a-z_-]*+|\bdata-[a-z-]++""")
_UNSHOWN = re.compile(rb"<(style|noscript|svg|template)\b.*?(?:</\1>|\Z)|<[^<>]*+>", re.DOTALL)
# A browser writes every attribute in double quotes.
_ROUTE_LINK = re.compile(r'<a(?:\s[^<>]{0,2000}?)?\shref="([^"#]*+#[/!][^"]*+)"')
_ELEMENT_ID = re.compile(r'\sid="([^"]++)"')


class Outline(NamedTuple):
    """What can be told of a page with scripts, without running them."""

    # Pages share this if they have the same scripts, and the same empty places for them to fill.
    template: int
    is_shell: bool  # It shows next to nothing by itself.


def outline_of(html: bytes) -> Outline | None:
    """None if the page has no script that a browser would run."""
    html = html.lower()
    scripts = set()
    markup = []
    end = 0
    while tag := _SCRIPT_TAG.search(html, end):
        markup.append(html[end : tag.start()])
        end = html.find(b"</script", tag.end())
        if end < 0:
            end = len(html)
        if _DATA_TYPE.search(tag[1]):
            continue
        if source := _SOURCE.search(tag[1]):
            scripts.add(source[1].rpartition(b"/")[2])
        else:
            scripts.add(_LITERAL.sub(b"", html[tag.end() : min(end, tag.end() + _INLINE_BYTES)]))
    if not scripts:
        return None
    rest = b"".join([*markup, html[end:]])
    containers = {
        b" ".join([name, *_NAME.findall(attributes)])
        for name, attributes in set(_EMPTY_CONTAINER.findall(rest))
    }
    is_shell = (bool(containers) or b"<a " not in rest) and _has_little_text(rest)
    template = b"\n".join([*sorted(scripts), *sorted(containers)])
    return Outline(xxh3_64_intdigest(template), is_shell)


def _has_little_text(markup: bytes) -> bool:
    if len(markup) > _MAX_SHELL_BYTES:
        return False
    return len(b" ".join(_UNSHOWN.sub(b" ", markup).split())) < MAX_SHELL_CHARS


def routes_in(dom: str, base: str) -> list[tuple[str, str]]:
    """The routes that a rendered page links to, each as a URL and a fragment such as "#/about"."""
    references = list(dict.fromkeys(_ROUTE_LINK.findall(dom)))
    ids = set(_ELEMENT_ID.findall(dom)) if references else set()
    routes = (route_at(unescape(reference), base, ids) for reference in references[:MAX_ROUTES])
    return list(dict.fromkeys(filter(None, routes)))


def route_as_path(url: str, route: str) -> str:
    """The URL that a route would have on a site with no scripts, for the rules that read paths."""
    return f"{url.partition('?')[0].rstrip('/')}/{route.lstrip('#!/')}"
