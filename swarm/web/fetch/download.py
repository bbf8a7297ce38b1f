"""Stores and hashes a body as it arrives, and says how long it may take to arrive."""

from hashlib import sha1
from pathlib import Path

from swarm.web.http.spool import Spool

# The slowest average rate that a body may arrive at. A modem of 1995 was faster.
MIN_BYTES_PER_SECOND = 1024
# A body with no declared length may be an endless stream, such as a radio or a camera. Once it has
# run for this many timeouts, it must arrive faster than such streams do.
UNSIZED_TIMEOUTS = 10
MIN_UNSIZED_BYTES_PER_SECOND = 256 * 2**10


def allowed_seconds(timeout: float, received: int, *, sized: bool) -> float:
    """How long a body that has brought `received` bytes may take in all."""
    seconds = timeout + received / MIN_BYTES_PER_SECOND
    if sized:
        return seconds
    return min(seconds, UNSIZED_TIMEOUTS * timeout + received / MIN_UNSIZED_BYTES_PER_SECOND)


class BodyWriter:
    """A spool that computes WARC's two digests as it is written, so it need not be read again."""

    __slots__ = ("__weakref__", "_block", "_payload", "spool")

    def __init__(self, head: bytes, folder: Path | None) -> None:
        self.spool = Spool(folder=folder)
        self._block = sha1(head)
        self._payload = sha1()

    def write(self, wire: bytes, payload: bytes) -> None:
        self._block.update(wire)
        self._payload.update(payload)
        self.spool.write(wire)

    def digests(self, last_payload: bytes) -> tuple[bytes, bytes]:
        """Takes the end of the payload, and returns the block digest and the payload digest."""
        self._payload.update(last_payload)
        return self._block.digest(), self._payload.digest()
