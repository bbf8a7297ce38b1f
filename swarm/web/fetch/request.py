"""Writes a request's head twice: as it is sent, and without its secrets for the archive."""

import re
from collections.abc import Sequence

from swarm.errors import UsageError
from swarm.web import urls
from swarm.web.fetch.options import CONNECTION_HEADERS, CONTROL, FetchOptions, as_latin1
from swarm.web.http.head import Head
from swarm.web.http.request import METHOD, REDACTED, is_secret_header

Fields = list[tuple[str, str]]

_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
# The crawler adds these to most requests. None is secret, and none overrides a default.
_USUAL_EXTRAS = ("Referer", "If-None-Match", "If-Modified-Since")
# A cookie's name, if it has one, and then its value, which may run on over folded lines.
_SET_COOKIE = re.compile(
    rb"^(set-cookie2?[ \t]*:[ \t]*(?:[^=;\r\n]*=)?)(?:[^;\r\n]|\r?\n[ \t])*+", re.I | re.M
)


class RequestWriter:
    """A writer of requests that adds the user's headers and logins for their origins only."""

    def __init__(self, options: FetchOptions) -> None:
        self._defaults: Fields = [
            ("User-Agent", as_latin1(options.user_agent.strip())),
            ("Accept", "text/html,application/xhtml+xml,*/*;q=0.8"),
            # We read brotli and zstd too, but every reader of archives knows gzip.
            ("Accept-Encoding", "gzip"),
        ]
        self._default_lines = _lines(self._defaults)
        self._secrets: dict[str, Fields] = {}
        for header in (*options.headers, *options.auth):
            for origin in header.origins:
                self._secrets.setdefault(origin, []).append((header.name, as_latin1(header.value)))

    def write(
        self,
        origin: str,
        target: str,
        cookies: str,
        extra: Sequence[tuple[str, str]],
        *,
        method: str = "GET",
        body_bytes: int = 0,
        with_secrets: bool = True,
    ) -> tuple[bytes, bytes]:
        """Returns the head to send, and the head to archive.

        The `extra` headers override the defaults, and the user's override both. An extra one that
        belongs to the connection, or has a character that no header can hold, is left out.
        """
        if method != "GET" and not METHOD.fullmatch(method):
            raise UsageError(f"{method!r} is not an HTTP method, such as POST")
        start = f"{method} {target} HTTP/1.1\r\nHost: {origin.partition('://')[2]}\r\n"
        if body_bytes or method in _METHODS_WITH_BODY:
            start += f"Content-Length: {body_bytes}\r\n"
        secrets = self._secrets.get(origin, []) if with_secrets else []
        if not secrets and not cookies and (lines := _usual_lines(extra)) is not None:
            head = f"{start}{self._default_lines}{lines}\r\n".encode("latin-1")
            return head, head
        valid = [pair for pair in extra if _is_valid(*pair)]
        if hidden := [pair for pair in valid if is_secret_header(pair[0])]:
            valid = _without(valid, hidden)
            secrets = _without(hidden, secrets) + secrets if with_secrets else []
        user_cookies = [value for name, value in secrets if name.lower() == "cookie"]
        secrets = [(name, value) for name, value in secrets if name.lower() != "cookie"]
        if cookie := "; ".join(filter(None, [*user_cookies, cookies])):
            secrets.append(("Cookie", cookie))
        start += _lines(_without(_without(self._defaults, valid) + valid, secrets))
        redacted = [(name, REDACTED) for name, _ in secrets]
        return (
            f"{start}{_lines(secrets)}\r\n".encode("latin-1"),
            f"{start}{_lines(redacted)}\r\n".encode("latin-1"),
        )


def referer(source: str, url: str) -> str:
    """What a browser on the page `source` sends for `url`: `strict-origin-when-cross-origin`."""
    origin, _, _ = urls.split(source)
    if url.startswith(origin + "/"):
        return source
    return "" if origin.startswith("https") and not url.startswith("https") else origin + "/"


def without_cookie_values(head: Head) -> Head:
    """A response's head with the value of each cookie that it sets redacted."""
    return Head(_SET_COOKIE.sub(rb"\1" + REDACTED.encode(), head.raw))


def _usual_lines(extra: Sequence[tuple[str, str]]) -> str | None:
    """The lines of these headers, or None unless they are all among those that need no care."""
    lines = ""
    for name, value in extra:
        if name not in _USUAL_EXTRAS or not (value.isascii() and value.isprintable()):
            return None
        lines += f"{name}: {value}\r\n"
    return lines


def _is_valid(name: str, value: str) -> bool:
    text = name + value
    if name.lower() in CONNECTION_HEADERS or CONTROL.search(text):
        return False
    return text.isascii() or max(text) <= "\xff"


def _without(fields: Fields, overriding: Fields) -> Fields:
    names = {name.lower() for name, _ in overriding}
    return [(name, value) for name, value in fields if name.lower() not in names]


def _lines(fields: Fields) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in fields])
