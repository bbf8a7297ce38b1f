"""SURT, the Sort-friendly URI Reordering Transform, which gives a URL its key in an index.

`https://www.a.org/B/?y&x` becomes `org,a)/b?x&y`. Replay tools work the key out for themselves from
the URL that they are asked for, so ours must equal theirs, oddities included. Different URLs can
share a key.
"""

import re
from functools import lru_cache
from urllib.parse import quote_from_bytes, unquote_to_bytes

import ada_url

# Real URLs are escaped two or three times over; each round is a pass over the URL.
MAX_UNESCAPE_ROUNDS = 32

_URL = re.compile(r"([a-z][a-z0-9+.-]*)://([^/?#]*)([^?#]*)\??([^#]*)", re.I | re.A)
_HOST_AND_PORT = re.compile(r"(?:\[(.*)\]|([^:]*))(?::0*([0-9]*))?")
_WWW = re.compile(r"\Awww[0-9]*\.")
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_PLAIN = bytes(byte for byte in range(0x21, 0x7F) if byte not in b"#%")
_NOT_PLAIN = re.compile(r"[^!\"$&-~]")
_PATH_SESSIONS = [
    re.compile(r"(?<=/)\((?:[a-z]\([0-9a-z]{24}\))+\)/"),
    re.compile(r"(?<=/)\([0-9a-z]{24}\)/"),
]
_QUERY_SESSIONS = [
    re.compile(session + "(?:&|$)")
    for session in (
        "jsessionid=[0-9a-z]{32}",
        "phpsessid=[0-9a-z]{32}",
        "sid=[0-9a-z]{32}",
        "aspsessionid[a-z]{8}=[a-z]{24}",
        "cfid=[^&]{1,256}&cftoken=[^&]+",
    )
]


def surt(url: str) -> str:
    """Returns a URL's key, which is printable ASCII without a space, whatever the URL holds."""
    parts = _URL.match(url)
    if parts is None or parts[1] == "filedesc":
        return _escape(url)
    scheme, authority, path, query = parts.groups()
    site = _site(scheme.lower(), authority) if authority else scheme.lower() + ":"
    key = site + _path(_escape(path))
    if query and (query := _query(_escape(query))):
        return f"{key}?{query}"
    return key


def _escape(text: str) -> str:
    """Lower case, with just those bytes escaped that must be."""
    if _NOT_PLAIN.search(text) is None:
        return text.lower()
    data = text.encode("utf-8", "surrogateescape")
    for _ in range(MAX_UNESCAPE_ROUNDS):
        data, before = unquote_to_bytes(data), data
        if data == before:
            break
    return quote_from_bytes(data, _PLAIN).lower()


@lru_cache(maxsize=1024)
def _site(scheme: str, authority: str) -> str:
    parts = _HOST_AND_PORT.fullmatch(authority.rpartition("@")[2])
    if parts is None:
        return _escape(authority) + ")"
    bracketed_host, plain_host, port = parts.groups()
    host = bracketed_host or plain_host or ""
    if not host.isascii():
        host = ada_url.idna_to_ascii(host.encode("utf-8", "replace")).decode() or host
    host = _WWW.sub("", _escape(host).replace("..", ".").strip("."))
    site = ",".join(reversed(host.split(".")))
    return f"{site}:{port})" if port and port != _DEFAULT_PORTS.get(scheme) else f"{site})"


def _path(path: str) -> str:
    """Resolves dot segments, and drops empty segments and ASP.NET session ids."""
    if path and "/." not in path and "//" not in path and "/(" not in path:
        return path.removesuffix("/") or "/"
    kept: list[str] = []
    for segment in path.split("/")[1:]:
        if segment == ".." and kept:
            kept.pop()
        elif segment != ".":
            kept.append(segment)
    path = "/" + "/".join(filter(None, kept))
    if "/(" in path:
        for session in _PATH_SESSIONS:
            page = path.rfind(".aspx")
            path = _without_last(session, path, max(page - 1, 0))
    return path


def _query(query: str) -> str:
    """Drops session ids, and sorts the arguments."""
    if "id" in query:
        for session in _QUERY_SESSIONS:
            query = _without_last(session, query, len(query))
    return "&".join(sorted(query.split("&"), key=lambda argument: argument.split("=", 1)))


def _without_last(pattern: re.Pattern[str], text: str, end: int) -> str:
    found = list(pattern.finditer(text, 0, end))
    return text[: found[-1].start()] + text[found[-1].end() :] if found else text
