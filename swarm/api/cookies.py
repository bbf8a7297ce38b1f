"""Turns the cookies that a program gives into the text of a cookie file, which is never written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from swarm.errors import UsageError
from swarm.web.fetch.options import COOKIE_TEXT_START
from swarm.web.seeds.lists import Seed
from swarm.web.urls import split

if TYPE_CHECKING:
    from http.cookiejar import CookieJar

_SEPARATOR = re.compile(r"[;\0-\x1f\x7f]")
_Row = tuple[str, bool, str, bool, int, str, str]


def holds_cookies(value: object) -> bool:
    """Whether `cookies=` was given the cookies themselves, and not the name of their file."""
    if value is None:
        return False
    from http.cookiejar import CookieJar  # It imports the whole of urllib's client.

    return isinstance(value, Mapping | CookieJar)


def cookie_text(cookies: "Mapping[str, str] | CookieJar", seeds: Sequence[Seed]) -> str | None:
    """A mapping's cookies go to the hosts of these seeds. Returns None if there is no cookie."""
    from http.cookiejar import CookieJar

    # The jars of httpx and requests are mappings too, but know where each cookie belongs.
    jar = getattr(cookies, "jar", cookies)
    rows = _from_jar(jar) if isinstance(jar, CookieJar) else _from_mapping(jar, seeds)
    lines = []
    for domain, subdomains, path, secure, expires, name, value in rows:
        is_text = isinstance(name, str) and isinstance(value, str)
        if not is_text or "=" in name or _SEPARATOR.search(name + value):
            raise UsageError(f"cookies= takes one line of text with no ';' for {name!r}")
        fields = (domain, str(subdomains), path, str(secure), str(expires), name, value)
        lines.append("\t".join(fields))
    return COOKIE_TEXT_START + "\n".join(lines) if lines else None


def _from_jar(jar: "CookieJar") -> Iterator[_Row]:
    for each in jar:
        if not each.domain:
            raise UsageError(f"the cookie {each.name!r} names no domain: give cookies= as a dict")
        # Python's jar writes the host "localhost" as "localhost.local".
        domain = "localhost" if each.domain == "localhost.local" else each.domain
        place = (domain, domain.startswith("."), each.path, each.secure)
        yield *place, each.expires or 0, each.name, each.value or ""


def _from_mapping(cookies: Mapping[str, str], seeds: Sequence[Seed]) -> Iterator[_Row]:
    if cookies and not seeds:
        raise UsageError("cookies= as a mapping goes to the seeds' hosts: name a URL as a seed")
    # A host that was named only with https never gets them in the clear.
    is_secure: dict[str, bool] = {}
    for seed in seeds:
        origin, host, _ = split(seed.url)
        is_secure[host] = is_secure.get(host, True) and origin.startswith("https")
    for host, secure in is_secure.items():
        for name, value in cookies.items():
            yield host, False, "/", secure, 0, name, value
