"""Takes a body in as it arrives, and says how long it may go on arriving."""

from hashlib import sha1
from pathlib import Path

from swarm.web.http.spool import Spool

# A body earns time as it comes: a second for each of these. A modem of 1995 was faster.
MIN_BYTES_PER_SECOND = 1024
# One with no declared length may be a radio or a camera. Past this many timeouts it earns time
# only at a rate above theirs.
UNSIZED_TIMEOUTS = 10
MIN_UNSIZED_BYTES_PER_SECOND = 256 * 2**10


def allowed_seconds(timeout: float, received: int, *, sized: bool) -> float:
    """How long a body that has brought `received` bytes may take in all."""
    seconds = timeout + received / MIN_BYTES_PER_SECOND
    if sized:
        return seconds
    return min(seconds, UNSIZED_TIMEOUTS * timeout + received / MIN_UNSIZED_BYTES_PER_SECOND)


class Capture:
    """A spool with its digests, so that nothing has to read it again for them."""

    __slots__ = ("__weakref__", "_block", "_payload", "spool")

    def __init__(self, head: bytes, folder: Path | None) -> None:
        self.spool = Spool(folder=folder)
        self._block, self._payload = sha1(head), sha1()

    def write(self, wire: bytes, payload: bytes) -> None:
        self._block.update(wire)
        self._payload.update(payload)
        self.spool.write(wire)

    def digests(self, last_payload: bytes) -> tuple[bytes, bytes]:
        self._payload.update(last_payload)
        return self._block.digest(), self._payload.digest()
