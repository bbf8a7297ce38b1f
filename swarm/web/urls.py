"""URLs as a browser reads them (the WHATWG URL Standard), in the one spelling that we store.

A normalised URL is ASCII and http(s), has no fragment and no userinfo, and is at most
`MAX_URL_CHARS` long. Normalising it again changes nothing.
"""

import re
from collections.abc import Callable, Container
from functools import lru_cache
from urllib.parse import unquote

from ada_url import join_url

# nginx and Apache refuse a longer request line by default.
MAX_URL_CHARS = 8192
# The longest name that DNS can hold, with its final dot.
MAX_HOST_CHARS = 254

# A reference that the standard copies as it stands, unless it has a dot segment. Most links are
# such, and this match costs a fifth of a parse. "%" is let through only if it spells no dot.
_PLAIN = re.compile(
    r"((?:https?:)?//[a-z0-9.:-]++(?=/))?+"
    r"((?:[a-zA-Z0-9_/.?=&~!$()*+,;:@-]++|%(?!2[eE]))++)(?:#|\Z)"
)

# Names that mean a session and nothing else. "sid" is as often a story or a shop, so it and its
# like count only with a value that looks like a token.
_SESSION_PARAMETER = re.compile(
    r"(?:phpsessid|jsessionid|aspsessionid[a-z]*|oscsid|zenid|cfid|cftoken)=.*"
    r"|(?:sid|sessid|session_?id)=[a-z0-9]{24,}",
    re.IGNORECASE,
)
_SESSION_IN_PATH = re.compile(r";jsessionid=[^/;]*|/\(S\([a-z0-9]{24}\)\)(?=/)", re.IGNORECASE)
# Names that tell the site where a visitor came from, and change nothing on the page.
_TRACKING_PARAMETER = re.compile(
    r"(?:utm_\w+|(?:fb|g|d|y|ms|tw|tt)cl(?:k?id|src)|[gw]braid|igshid|mc_[ce]id|_gl|_ga|_hs\w+"
    r"|mkt_tok|(?:pk|mtm)_(?:campaign|source|medium|content|kwd|keyword))(?:=.*)?",
    re.IGNORECASE,
)


def normalise(reference: str, base: str | None = None) -> str | None:
    """The URL that `reference` names on the page at `base`, or None if we cannot fetch it."""
    try:
        url = join_url(base or "about:blank", reference)
    except ValueError:
        return None
    if not url.startswith(("https://", "http://")):
        return None
    url = url.partition("#")[0]
    if "@" in url:
        scheme, _, authority, path = url.split("/", 3)
        url = f"{scheme}//{authority.rpartition('@')[2]}/{path}"
    if len(url) > MAX_HOST_CHARS and (
        len(url) > MAX_URL_CHARS or len(split(url)[1]) > MAX_HOST_CHARS
    ):
        return None
    return url


def resolver(base: str) -> Callable[[str], str | None]:
    """A quicker `normalise` for many references on one page. `base` is normalised."""
    own_origin = split(base)[0]
    scheme = base[: base.index("/")]
    folder = folder_url(base)
    match = _PLAIN.match

    def resolve(reference: str) -> str | None:
        plain = match(reference)
        if plain is None:
            return base if reference.startswith("#") else normalise(reference, base)
        origin, rest = plain.groups()
        if "/." in rest:
            return normalise(reference, base)
        if origin:
            root = _normal_origin(scheme + origin if origin[0] == "/" else origin)
            if root is None:
                return None
            url = root + rest
        elif rest[0] == "/" and rest[:2] != "//":
            url = own_origin + rest
        elif rest[0] not in "/.?" and ":" not in rest:
            url = folder + rest
        else:
            return normalise(reference, base)
        return url if len(url) <= MAX_URL_CHARS else None

    return resolve


def _normal_origin(origin: str) -> str | None:
    # A page may name an origin of megabytes, which the cache must not keep.
    parse = _parse_origin if len(origin) <= MAX_HOST_CHARS else _parse_origin.__wrapped__
    return parse(origin)


@lru_cache(maxsize=4096)
def _parse_origin(origin: str) -> str | None:
    url = normalise(origin)
    return url and url[:-1]


# A visit asks a dozen times for its own URL, and up to 1,024 visits are under way.
@lru_cache(maxsize=2048)
def split(url: str) -> tuple[str, str, str]:
    """The origin, host and request target of a normalised URL. An IPv6 host keeps its brackets."""
    # This runs for every link, so it counts: "http://" has 7 characters, and "https://" has 8.
    slash = url.index("/", 8)
    host = url[8 if url[4] == "s" else 7 : slash]
    if ":" in host and host[-1] != "]":
        host = host.rpartition(":")[0]
    return url[:slash], host, url[slash:]


def folder_url(url: str) -> str:
    """A normalised URL up to the last slash of its path."""
    return url[: url.partition("?")[0].rindex("/") + 1]


def without_tracking(url: str) -> str:
    """A normalised URL without its campaign tags and click ids."""
    if "?" not in url:
        return url
    path, _, query = url.partition("?")
    kept = [part for part in query.split("&") if not _TRACKING_PARAMETER.fullmatch(part)]
    return f"{path}?{'&'.join(kept)}" if kept else path


def duplicate_key(url: str) -> str:
    """A normalised URL without its session ids. One that has none is returned itself."""
    # Two quick tests rule out most URLs before any pattern runs.
    if "=" not in url and "(" not in url:
        return url
    lower = url.lower()
    if "id" not in lower and "cftoken" not in lower and "(s(" not in lower:
        return url
    path, mark, query = url.partition("?")
    slash = path.index("/", 8)
    kept = [part for part in query.split("&") if not _SESSION_PARAMETER.fullmatch(part)]
    key = path[:slash] + _SESSION_IN_PATH.sub("", path[slash:])
    if kept:
        key += mark + "&".join(kept)
    return url if key == url else key


def route_at(reference: str, base: str, ids: Container[str] = ()) -> tuple[str, str] | None:
    """The URL and the route that a reference names, if it has a route but the home page's.

    A route has no fragment of its own, so applications name a place in it as in `#/guide?id=usage`.
    That is dropped if the place is among the `ids` of the page's elements.
    """
    url = normalise(reference, base)
    if url is None:
        return None
    _, _, fragment = join_url(base, reference).partition("#")
    route, _, _ = fragment.partition("#")
    path, _, query = route.partition("?")
    if unquote(query.partition("=")[2]) in ids:
        route = path
    if not route.startswith(("/", "!")) or not route.strip("/!") or len(route) > MAX_URL_CHARS:
        return None
    return url, "#" + route
