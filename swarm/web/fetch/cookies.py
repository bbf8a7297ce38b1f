"""Cookies as in RFC 6265, in bounded memory. A request looks only at its own domain's."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from math import inf
from urllib.parse import parse_qsl

from swarm.lru import LruCache
from swarm.web.domains import domain_of
from swarm.web.net.dns import fixed_addresses
from swarm.web.net.guard import is_loopback

# For a cookie's name and value together, as in browsers.
MAX_COOKIE_BYTES = 4096
# Counted with `_OVERHEAD_BYTES` a cookie. A domain's oldest go first, and then whole domains,
# those unused for longest. Cookies from the user's file are never evicted.
MAX_DOMAIN_BYTES = 32 * 2**10
MAX_JAR_BYTES = 16 * 2**20
# nginx and Apache refuse a longer header line, which would lock us out. To fit, the oldest cookies
# are not sent.
MAX_HEADER_BYTES = 8000
# Set-Cookie headers read in one response. Browsers keep about as many for a domain.
MAX_COOKIES_PER_RESPONSE = 150

_OVERHEAD_BYTES = 400
_CONTROL = re.compile(r"[\0-\x08\x0a-\x1f\x7f]")
_SECONDS = re.compile(r"-?[0-9]+")
# A preference is a short word, such as "fi_FI" or "dark". A session's token is longer.
_MAX_PREFERENCE_CHARS = 15
_PREFERENCE_PARAMETER = re.compile(r"lang|locale|^hl$|^lng$|theme|skin|currency|mobile", re.I)
_CONSENT = re.compile(r"1|y|yes|true|on|ok|all|(?:accept|agree|allow|confirm)\w*")


@dataclass(frozen=True, slots=True)
class Cookie:
    """One cookie, set by a server or read from the user's cookie file."""

    domain: str
    subdomains: bool
    path: str
    secure: bool
    expires: float  # Wall time.
    name: str
    value: str = field(repr=False)
    given: bool = False  # By the user.

    @property
    def pair(self) -> str:
        return f"{self.name}={self.value}" if self.name else self.value

    @property
    def cost(self) -> int:
        size = len(self.domain) + len(self.path) + len(self.name) + len(self.value)
        return _OVERHEAD_BYTES + size

    def matches(self, host: str, path: str) -> bool:
        if host != self.domain and not (self.subdomains and host.endswith("." + self.domain)):
            return False
        if not path.startswith(self.path):
            return False
        return self.path.endswith("/") or path[len(self.path) :][:1] in ("", "/")


_Cookies = dict[tuple[str, str, str], Cookie]


class CookieJar:
    """The cookies that the user gave and those that servers have set, by registrable domain."""

    def __init__(self, given: Iterable[Cookie], wall_clock: Callable[[], float]) -> None:
        self._now = wall_clock
        self._given: dict[str, _Cookies] = {}
        self._learnt: LruCache[str, _Cookies] = LruCache(max_weight=MAX_JAR_BYTES, weigh=_cost)
        for cookie in given:
            self._given.setdefault(domain_of(cookie.domain), {})[_key(cookie)] = cookie

    @property
    def given_domains(self) -> Iterable[str]:
        return self._given.keys()

    def header(self, origin: str, host: str, target: str, *, with_given: bool = True) -> str:
        """The value of the Cookie header, or "" for none."""
        if not self._learnt.weight and not self._given:
            return ""
        domain = domain_of(host)
        given = self._given.get(domain, {}) if with_given else {}
        learnt = self._learnt.get(domain) or {}
        if not given and not learnt:
            return ""
        path = target.partition("?")[0]
        now = self._now()
        secure = _is_secure(origin, host)
        chosen = [
            cookie
            for cookie in (*given.values(), *learnt.values())
            if cookie.expires > now and (secure or not cookie.secure) and cookie.matches(host, path)
        ]
        size = sum(len(cookie.pair) + 2 for cookie in chosen)
        while size > MAX_HEADER_BYTES and (old := next((c for c in chosen if not c.given), None)):
            chosen.remove(old)
            size -= len(old.pair) + 2
        chosen.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(cookie.pair for cookie in chosen)

    def learn(
        self,
        origin: str,
        host: str,
        target: str,
        set_cookies: list[str],
        *,
        keep_preferences: bool = True,
    ) -> None:
        """Stores the cookies in a response's Set-Cookie headers, and drops those it expires.

        A *preference* is a cookie that the URL itself chooses, as `?lang=fi` does. A crawler
        follows every such link, and keeping one would change all the pages that come after it.
        """
        domain = domain_of(host)
        now = self._now()
        secure = _is_secure(origin, host)
        given = self._given.get(domain, {})
        learnt = self._learnt.pop(domain) or {}  # Out of the cache while its weight changes.
        for line in set_cookies[:MAX_COOKIES_PER_RESPONSE]:
            cookie = _parse(line, host, target, now)
            if cookie is None or (cookie.secure and not secure):
                continue
            if not keep_preferences and _is_preference(cookie, target):
                continue
            key = _key(cookie)
            if key in given:  # A renewed session is still the user's.
                if secure or not given[key].secure:
                    given[key] = replace(cookie, given=True)
            elif cookie.expires > now:
                learnt[key] = cookie
            else:
                learnt.pop(key, None)
        cost = _cost(learnt)
        while cost > MAX_DOMAIN_BYTES:
            oldest = next(iter(learnt))
            cost -= learnt.pop(oldest).cost
        if learnt:
            self._learnt[domain] = learnt


def _key(cookie: Cookie) -> tuple[str, str, str]:
    return cookie.domain, cookie.path, cookie.name


def _cost(cookies: _Cookies) -> int:
    return sum(cookie.cost for cookie in cookies.values())


def _is_secure(origin: str, host: str) -> bool:
    return origin.startswith("https") or any(map(is_loopback, fixed_addresses(host) or ()))


def _is_preference(cookie: Cookie, target: str) -> bool:
    value = cookie.value.strip('"').lower()
    if not 0 < len(value) <= _MAX_PREFERENCE_CHARS:
        return False
    path, _, query = target.lower().partition("?")
    parameters = parse_qsl(query)
    if cookie.expires < inf and any(_PREFERENCE_PARAMETER.search(name) for name, _ in parameters):
        return True
    if _CONSENT.fullmatch(value):  # This opens a gate, and chooses nothing.
        return False
    words = {*path.split("/"), *(word for _, word in parameters)} - {""}
    return value in words or re.split("[_-]", value)[0] in words


def _parse(line: str, host: str, target: str, now: float) -> Cookie | None:
    """Reads one Set-Cookie header. None if it is malformed, or is for a domain not the host's."""
    pair, *parts = line.split(";")
    name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
    if not pair.strip(" \t=") or len(pair) > MAX_COOKIE_BYTES + 1 or _CONTROL.search(line):
        return None
    attributes = {
        key.strip().lower(): text.strip() for key, _, text in (p.partition("=") for p in parts)
    }
    domain = attributes.get("domain", "").lower().removeprefix(".")
    # A domain that is shorter than the host's registrable domain would be a public suffix.
    if domain and not (f".{host}".endswith(f".{domain}") and len(domain) >= len(domain_of(host))):
        return None
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = target.partition("?")[0].rpartition("/")[0] or "/"
    return Cookie(
        domain=domain or host,
        subdomains=bool(domain),
        path=path,
        secure="secure" in attributes,
        expires=_expiry(attributes, now),
        name=name.strip(" \t"),
        value=value.strip(" \t"),
    )


def _expiry(attributes: dict[str, str], now: float) -> float:
    if _SECONDS.fullmatch(attributes.get("max-age", "")):
        return now + float(attributes["max-age"])
    try:
        date = parsedate_tz(attributes.get("expires", "")[:64])
        return mktime_tz(date) if date else inf
    except (ValueError, OverflowError):
        return inf
