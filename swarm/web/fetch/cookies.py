"""Cookies as in RFC 6265, in bounded memory. A request looks only at its own domain's."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from math import inf

from swarm.web.domains import domain_of
from swarm.web.net.dns import fixed_addresses
from swarm.web.net.guard import is_loopback

# A name and value, as in browsers.
MAX_COOKIE_BYTES = 4096
# Counted with `_OVERHEAD_BYTES` a cookie. A domain's oldest go first, and then whole domains,
# those unused for longest. Cookies from the user's file are never put out.
MAX_DOMAIN_BYTES = 32 * 2**10
MAX_JAR_BYTES = 16 * 2**20
# nginx and Apache refuse a longer header line, which would lock us out. The oldest stay home.
MAX_HEADER_BYTES = 8000
# Set-Cookie headers read in one response. Browsers keep about as many for a domain.
MAX_COOKIES_PER_RESPONSE = 150

_OVERHEAD_BYTES = 400
_CONTROL = re.compile(r"[\0-\x08\x0a-\x1f\x7f]")
_SECONDS = re.compile(r"-?[0-9]+")


@dataclass(frozen=True, slots=True)
class Cookie:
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
    def __init__(self, given: Iterable[Cookie], wall_clock: Callable[[], float]) -> None:
        self._now = wall_clock
        self._given: dict[str, _Cookies] = {}
        self._learnt: OrderedDict[str, _Cookies] = OrderedDict()
        self._bytes = 0
        for cookie in given:
            self._given.setdefault(domain_of(cookie.domain), {})[_key(cookie)] = cookie

    def header(self, origin: str, host: str, target: str) -> str:
        """The value of the Cookie header, or "" for none."""
        if not self._learnt and not self._given:
            return ""
        domain = domain_of(host)
        given, learnt = self._given.get(domain), self._learnt.get(domain)
        if not given and not learnt:
            return ""
        if learnt:
            self._learnt.move_to_end(domain)
        path, now, secure = target.partition("?")[0], self._now(), _is_secure(origin, host)
        chosen = [
            cookie
            for cookie in (*(given or {}).values(), *(learnt or {}).values())
            if cookie.expires > now and (secure or not cookie.secure) and cookie.matches(host, path)
        ]
        size = sum(len(cookie.pair) + 2 for cookie in chosen)
        while size > MAX_HEADER_BYTES and (old := next((c for c in chosen if not c.given), None)):
            chosen.remove(old)
            size -= len(old.pair) + 2
        chosen.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(cookie.pair for cookie in chosen)

    def learn(self, origin: str, host: str, target: str, set_cookies: list[str]) -> None:
        domain, now, secure = domain_of(host), self._now(), _is_secure(origin, host)
        given, learnt = self._given.get(domain, {}), self._learnt.pop(domain, {})
        self._bytes -= _cost(learnt)
        for line in set_cookies[:MAX_COOKIES_PER_RESPONSE]:
            cookie = _parse(line, host, target, now)
            if cookie is None or (cookie.secure and not secure):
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
            cost -= learnt.pop(next(iter(learnt))).cost
        if learnt:
            self._learnt[domain] = learnt
            self._bytes += cost
        while self._bytes > MAX_JAR_BYTES:
            self._bytes -= _cost(self._learnt.popitem(last=False)[1])


def _key(cookie: Cookie) -> tuple[str, str, str]:
    return cookie.domain, cookie.path, cookie.name


def _cost(cookies: _Cookies) -> int:
    return sum(cookie.cost for cookie in cookies.values())


def _is_secure(origin: str, host: str) -> bool:
    return origin.startswith("https") or any(map(is_loopback, fixed_addresses(host) or ()))


def _parse(line: str, host: str, target: str, now: float) -> Cookie | None:
    pair, *parts = line.split(";")
    name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
    if not pair.strip(" \t=") or len(pair) > MAX_COOKIE_BYTES + 1 or _CONTROL.search(line):
        return None
    attributes = {
        key.strip().lower(): text.strip() for key, _, text in (p.partition("=") for p in parts)
    }
    domain = attributes.get("domain", "").lower().removeprefix(".")
    # Shorter than the host's registrable domain, it would be a public suffix.
    if domain and not (f".{host}".endswith(f".{domain}") and len(domain) >= len(domain_of(host))):
        return None
    path = attributes.get("path", "")
    if not path.startswith("/"):
        path = target.partition("?")[0].rpartition("/")[0] or "/"
    expires = _expiry(attributes, now)
    name, value = name.strip(" \t"), value.strip(" \t")
    return Cookie(domain or host, bool(domain), path, "secure" in attributes, expires, name, value)


def _expiry(attributes: dict[str, str], now: float) -> float:
    if _SECONDS.fullmatch(attributes.get("max-age", "")):
        return now + float(attributes["max-age"])
    try:
        date = parsedate_tz(attributes.get("expires", "")[:64])
        return mktime_tz(date) if date else inf
    except (ValueError, OverflowError):
        return inf
