"""Writes a request's head twice: as it is sent, and without its secrets for the archive."""

from collections.abc import Sequence

from swarm.web.fetch.options import CONTROL, FetchOptions, as_latin1

REDACTED = "[redacted]"

Fields = list[tuple[str, str]]


class RequestWriter:
    """A writer of GET requests that adds the user's headers and logins for their origins only."""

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
        self, origin: str, target: str, cookies: str, extra: Sequence[tuple[str, str]]
    ) -> tuple[bytes, bytes]:
        """Returns the head to send, and the head to archive.

        The `extra` headers override the defaults, and the user's override both. An extra one with
        a character that no header can hold is left out.
        """
        start = f"GET {target} HTTP/1.1\r\nHost: {origin.partition('://')[2]}\r\n"
        secrets = self._secrets.get(origin, [])
        if not secrets and not cookies and not extra:
            head = f"{start}{self._default_lines}\r\n".encode("latin-1")
            return head, head
        user_cookies = [value for name, value in secrets if name.lower() == "cookie"]
        secrets = [(name, value) for name, value in secrets if name.lower() != "cookie"]
        if cookie := "; ".join(filter(None, [*user_cookies, cookies])):
            secrets.append(("Cookie", cookie))
        valid = [pair for pair in extra if _is_valid("".join(pair))]
        start += _lines(_without(_without(self._defaults, valid) + valid, secrets))
        redacted = [(name, REDACTED) for name, _ in secrets]
        return (
            f"{start}{_lines(secrets)}\r\n".encode("latin-1"),
            f"{start}{_lines(redacted)}\r\n".encode("latin-1"),
        )


def _is_valid(text: str) -> bool:
    return not CONTROL.search(text) and max(text, default="") <= "\xff"


def _without(fields: Fields, overriding: Fields) -> Fields:
    names = {name.lower() for name, _ in overriding}
    return [(name, value) for name, value in fields if name.lower() not in names]


def _lines(fields: Fields) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in fields])
