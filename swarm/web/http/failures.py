"""Sorts what goes wrong in a fetch by its cause, and by whose fault it is."""

import errno
import os
import socket
import ssl

from swarm.web.http.response import Failure

MAX_DETAIL_CHARS = 200

_OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
_NO_NETWORK = {errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL}
_NO_SUCH_NAME = {socket.EAI_NONAME, socket.EAI_NODATA}


class Fault(Exception):
    """A `Failure` on its way up to the code that knows the URL."""

    def __init__(
        self, reason: str, detail: str, *, transient: bool = True, local: bool = False
    ) -> None:
        # A detail may quote a server, and ends up on a terminal.
        self.detail = "".join(c if c.isprintable() else " " for c in detail[:MAX_DETAIL_CHARS])
        super().__init__(self.detail)
        self.reason, self.transient, self.local = reason, transient, local

    def failure(self, url: str) -> Failure:
        return Failure(url, self.reason, self.detail, self.transient, self.local)


def describe(error: BaseException) -> str:
    if isinstance(error, ssl.SSLError):
        words = (getattr(error, "reason", None) or "handshake failed").lower().replace("_", " ")
        return getattr(error, "verify_message", None) or words
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__


def connect_fault(error: OSError, address: str) -> Fault:
    # Many sound networks have no route to any IPv6 address.
    local = error.errno in _OUT_OF_RESOURCES or (error.errno in _NO_NETWORK and ":" not in address)
    words = os.strerror(error.errno) if error.errno else describe(error)
    return Fault("connect", f"{address}: {words}" if address else words, local=local)


def tls_fault(error: Exception) -> Fault:
    """A bad certificate or a protocol mismatch will be the same next time; a hang-up may not."""
    return Fault("tls", describe(error), transient=isinstance(error, ssl.SSLEOFError))


def dns_fault(error: OSError) -> Fault:
    if isinstance(error, socket.gaierror):
        if error.errno in _NO_SUCH_NAME:
            return Fault("dns", describe(error), transient=False)
        return Fault("dns", describe(error), local=error.errno == socket.EAI_AGAIN)
    return Fault("dns", describe(error), local=error.errno in _OUT_OF_RESOURCES | _NO_NETWORK)
