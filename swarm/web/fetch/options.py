"""How to fetch, and the forms in which users write it. No message here quotes a secret."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from urllib.parse import unquote_to_bytes

import webencodings  # type: ignore[import-untyped,unused-ignore]

from swarm.errors import UsageError
from swarm.userfiles import read_small
from swarm.web import urls
from swarm.web.fetch.cookies import Cookie
from swarm.web.fetch.proxies import basic, port_of
from swarm.web.net.dns import fixed_addresses
from swarm.web.net.guard import is_loopback

# A DVD image fits.
DEFAULT_MAX_SIZE = 5 * 2**30
DEFAULT_TIMEOUT = 30.0
# A browser's whole store is about 1 MB.
MAX_COOKIE_FILE_BYTES = 16 * 2**20

# A program's cookies travel as the text of a cookie file, which begins so. No absolute path does.
COOKIE_TEXT_START = "# Netscape HTTP Cookie File\n"
CONTROL = re.compile(r"[\0-\x08\x0a-\x1f\x7f]")
_SITE = r"(?:https?://)?(?:[^:=/@]+|\[[^]]+\])(?::\d+)?/?"
_HEADER = re.compile(rf"(?:({_SITE})=\s*)?([A-Za-z0-9_!#$%&'*+.^`|~-]+) *:(?!//)(.*)", re.I | re.S)
_LOGIN = re.compile(rf"(?:({_SITE})=)?(?!https?://)([^:]*:.*)", re.IGNORECASE)
_LOGIN_IN_URL = re.compile(rf"(?!{_SITE}=)(https?://)(.*:.*)@([^@]+)", re.IGNORECASE)
CONNECTION_HEADERS = {
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "proxy-authorization",
}


@dataclass(frozen=True, slots=True)
class Header:
    """A header from the user. It is sent only to `origins`, and is redacted in the archive."""

    origins: frozenset[str]
    name: str
    value: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class FetchOptions:
    """The settings of a `Fetcher`."""

    user_agent: str = "Swarm"
    headers: tuple[Header, ...] = ()  # From `parse_header`.
    auth: tuple[Header, ...] = ()  # From `parse_auth`.
    cookie_file: Path | None = None
    cookie_text: str = field(default="", repr=False)  # What such a file would hold.
    login_url: str | None = None  # Where a form is filled in, so that cookies are credentials.
    # The domains at which the cookie file's cookies are never sent over plain http.
    https_only: frozenset[str] = frozenset()
    proxy: str | None = field(default=None, repr=False)  # None: the environment's. "none": none.
    ca_file: Path | None = None  # Trusted beside the system's.
    insecure: tuple[str, ...] = ()  # Hosts whose TLS is not checked, or "*". They get no secret.
    max_bandwidth: float | None = None  # Bytes a second.
    max_size: int = DEFAULT_MAX_SIZE  # Bytes of one body, on the wire.
    timeout: float = DEFAULT_TIMEOUT  # Seconds for the head, and for any silence after it.
    spool_folder: Path | None = None  # For large bodies. None: the system's.

    def __post_init__(self) -> None:
        if not self.user_agent.strip() or CONTROL.search(self.user_agent):
            raise UsageError("the user agent must be one line of text")
        for name in ("max_bandwidth", "max_size", "timeout"):
            value = getattr(self, name)
            if value is not None and not 0 < value < inf:
                raise UsageError(f"{name.replace('_', '-')} must be more than 0, not {value}")


def parse_header(text: str, seeds: Iterable[str] = ()) -> Header:
    """Reads `[SITE=]Name: value`. With no site it is for the origins of `seeds`."""
    match = _HEADER.fullmatch(text.strip())
    if match is None or CONTROL.search(match[0]):
        raise UsageError("write a header on one line, as 'Name: value' or 'HOST=Name: value'")
    site, name, value = match.groups()
    if name.lower() in CONNECTION_HEADERS:
        raise UsageError(f"the {name} header belongs to the connection, and cannot be set")
    origins = _origins(site, seeds)
    if not origins:
        raise UsageError(f"say which host the {name} header is for: 'HOST={name}: value'")
    return Header(origins, name, value.strip())


def parse_auth(text: str, seeds: Iterable[str] = ()) -> Header:
    """Reads `[SITE=]USER:PASSWORD` or a URL with a login. With no site it is for the one seed."""
    if url := _LOGIN_IN_URL.fullmatch(text.strip()):
        origins = _origins(url[1] + url[3], seeds)
        return Header(origins, "Authorization", basic(unquote_to_bytes(url[2])))
    match = _LOGIN.fullmatch(text)
    if match is None:
        raise UsageError("write a login as 'USER:PASSWORD' or 'HOST=USER:PASSWORD'")
    site, login = match.groups()
    origins = _origins(site, seeds)
    if len({urls.split(origin + "/")[1] for origin in origins}) != 1:
        raise UsageError("say which host the login is for: 'HOST=USER:PASSWORD'")
    return Header(origins, "Authorization", basic(login.encode(errors="surrogateescape")))


def _origins(site: str | None, seeds: Iterable[str]) -> frozenset[str]:
    """The origins that a header or login for `site` goes to; with no site, those of `seeds`.

    A secret travels unencrypted only on loopback, or where the user wrote http:// in the site or
    in a seed. What is allowed for an http origin is allowed for its https twin too.
    """
    known = [urls.split(seed)[:2] for seed in seeds]
    if site is None:
        origins = {origin for origin, _ in known}
    else:
        site = site.strip()
        url = urls.normalise(site if "://" in site else f"https://{site}")
        if url is None or "*" in site:
            raise UsageError("a header or a login is for one host, like example.org=...")
        origin, host, _ = urls.split(url)
        origins = {origin}
        if "://" not in site:
            port = port_of(origin) if re.search(r":\d+/?$", site) else None
            origins |= {o for o, name in known if name == host and port in (None, port_of(o))}
            if any(map(is_loopback, fixed_addresses(host) or ())):
                origins.add(urls.split(urls.normalise(f"http://{site}") or url)[0])
    return frozenset(origins | {origin.replace("http://", "https://") for origin in origins})


def read_cookie_file(path: Path) -> list[Cookie]:
    """Reads the Netscape format, as curl, Wget and browser extensions write it."""
    data = read_small(path, "the cookie file", MAX_COOKIE_FILE_BYTES, "export fewer cookies")
    return parse_cookies(webencodings.decode(data, "utf-8")[0], path)


def parse_cookies(text: str, path: Path | str) -> list[Cookie]:
    """Reads the text of a cookie file. `path` is what a message calls it."""
    cookies = []
    for number, raw in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = raw.strip().removeprefix("#HttpOnly_")
        if line and not line.startswith("#"):
            try:
                cookies.append(_cookie(line))
            except ValueError:
                raise UsageError(
                    f"{path}, line {number}: not a Netscape cookie line (domain, TRUE or FALSE,"
                    " path, TRUE or FALSE, expiry, name, value); export the cookies as cookies.txt"
                ) from None
    if not cookies:
        raise UsageError(f"{path} holds no cookies: export them again as cookies.txt")
    return cookies


def _cookie(line: str) -> Cookie:
    """Reads one line of a cookie file. Raises ValueError if it is malformed."""
    # Pasting turns tabs into spaces, and an empty value leaves the last field out.
    fields = line.split("\t", 6) if "\t" in line else line.split(None, 6)
    domain, subdomains, path, secure, expires, name, *value = (part.strip() for part in fields)
    host = domain.lstrip(".")
    if "::" in host and "[" not in host:  # An IPv6 address.
        host = f"[{host}]"
    url = urls.normalise(f"http://{host}")
    flags = {subdomains.upper(), secure.upper()}
    if url is None or not flags <= {"TRUE", "FALSE"} or CONTROL.search(line):
        raise ValueError
    if "\N{REPLACEMENT CHARACTER}" in line:
        raise ValueError
    seconds = float(expires or 0)
    return Cookie(
        domain=urls.split(url)[1],
        subdomains=subdomains.upper() == "TRUE",
        path=path or "/",
        secure=secure.upper() == "TRUE",
        expires=seconds if seconds > 0 else inf,
        name=as_latin1(name),
        value=as_latin1("".join(value)),
        given=True,
    )


def as_latin1(text: str) -> str:
    """A user's text as headers are held: one character for each byte of its UTF-8."""
    return text.encode(errors="surrogateescape").decode("latin-1")
