"""Classifies what goes wrong in a fetch: its cause, whose fault it is, and whether to try again.

Inside the HTTP client an error is raised as a `Fault`. `Fetcher` returns it as a `Failure`, which
is a value. `trouble_in` then says of a failure, or of a response such as a 503, what kind of retry
it calls for.
"""

import errno
import os
import re
import socket
import ssl
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto

from swarm.web.http.response import Failure, Response

# A detail is stored with its URL, and shown on one line.
MAX_DETAIL_CHARS = 200
# A longer wait is likelier a mistake, such as a Unix time given as seconds, than a wish.
MAX_RETRY_AFTER_SECONDS = 86_400.0

_OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
_NO_NETWORK = {errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL}
_NO_SUCH_NAME = {socket.EAI_NONAME, socket.EAI_NODATA}


class Fault(Exception):
    """The exception that carries a `Failure` up to the code that knows the URL."""

    def __init__(
        self,
        reason: str,
        detail: str,
        *,
        transient: bool = True,
        local: bool = False,
        refused: bool = False,
        issuer_url: str = "",
    ) -> None:
        # A detail may quote a server, and ends up on a terminal.
        self.detail = "".join(c if c.isprintable() else " " for c in detail[:MAX_DETAIL_CHARS])
        super().__init__(self.detail)
        self.reason = reason
        self.transient = transient
        self.local = local
        self.refused = refused
        self.issuer_url = issuer_url

    def failure(self, url: str) -> Failure:
        return Failure(
            url, self.reason, self.detail, self.transient, self.local, self.refused, self.issuer_url
        )


def describe(error: BaseException) -> str:
    """The error in a few words, without its number or its place in OpenSSL's source."""
    if isinstance(error, ssl.SSLError):
        words = (getattr(error, "reason", None) or "handshake failed").lower().replace("_", " ")
        return getattr(error, "verify_message", None) or words
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__


def connect_fault(error: OSError, address: str) -> Fault:
    """A failure to connect. It is local if we lack descriptors, memory or a route."""
    # Many healthy networks have no route to any IPv6 address, so only IPv4 routes count.
    local = error.errno in _OUT_OF_RESOURCES or (error.errno in _NO_NETWORK and ":" not in address)
    words = os.strerror(error.errno) if error.errno else describe(error)
    detail = f"{address}: {words}" if address else words
    return Fault("connect", detail, local=local, refused=error.errno == errno.ECONNREFUSED)


def tls_fault(error: Exception) -> Fault:
    """A bad certificate or a protocol mismatch will be the same next time; a hang-up may not."""
    return Fault("tls", describe(error), transient=isinstance(error, ssl.SSLEOFError))


def dns_fault(error: OSError) -> Fault:
    """A failed look-up. Only "no such name" is final; a resolver that is silent is local."""
    if isinstance(error, socket.gaierror):
        if error.errno in _NO_SUCH_NAME:
            return Fault("dns", describe(error), transient=False)
        return Fault("dns", describe(error), local=error.errno == socket.EAI_AGAIN)
    return Fault("dns", describe(error), local=error.errno in _OUT_OF_RESOURCES | _NO_NETWORK)


class Trouble(Enum):
    """What seems to be at fault in a fetch that is worth trying again."""

    PAGE = auto()  # The server is up, and failed at this one URL.
    SERVER = auto()  # It took the request and gave no answer, or its gateway got none.
    BUSY = auto()  # It asks us to slow down.
    UNREACHABLE = auto()  # No request was sent, so the URL cannot be to blame.


_BY_STATUS = {
    **dict.fromkeys([408, 500], Trouble.PAGE),
    **dict.fromkeys([429, 503, 529], Trouble.BUSY),
    # From 520 up, they are how the large CDNs say that the origin is down.
    **dict.fromkeys([502, 504, *range(520, 528), 530], Trouble.SERVER),
}


def trouble_in(result: Response | Failure) -> Trouble | None:
    """Why to try again, or None if the fetch succeeded or another try would end the same way."""
    if isinstance(result, Response):
        # Some sites, GitHub for one, answer 403 when they limit our rate.
        if result.status == 403 and result.header("retry-after"):
            return Trouble.BUSY
        otherwise = Trouble.PAGE if result.truncated == "disconnect" else None
        return _BY_STATUS.get(result.status, otherwise)
    if not result.transient:
        return None
    return Trouble.UNREACHABLE if result.reason in ("connect", "dns") else Trouble.SERVER


def retry_after(response: Response, wall_time: float) -> float:
    """The seconds that `Retry-After` asks us to wait, or 0 if it is missing or malformed."""
    value = (response.header("retry-after") or "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", value):
        return min(float(value), MAX_RETRY_AFTER_SECONDS)
    then = _date(value)
    if then is None:
        return 0.0
    # A date is measured against the server's own clock, which may differ from ours.
    now = _date(response.header("date") or "") or wall_time
    return min(then - now, MAX_RETRY_AFTER_SECONDS)


def _date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz((*parts[:9], parts[9] or 0)) if parts else None
    except (ValueError, OverflowError):
        return None
