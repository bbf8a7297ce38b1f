"""What a URL's earlier visits found: the last body, how to ask whether it has changed, and how
often it did.

A record carries it packed, through every round and hand-over. It starts with the time, so of two
packed histories the greater is the later.
"""

from hashlib import sha1
from typing import NamedTuple

import msgpack

from swarm.web.extract.text import MAX_PARSED_BYTES
from swarm.web.http.response import Response

NEW, CHANGED, UNCHANGED, GONE = CHANGES = ("new", "changed", "unchanged", "gone")

# Any other answer may be a passing fault, and says nothing of the page.
_GONE_STATUSES = (301, 308, 404, 410)
# Past this the counts are halved, so that a page that changes its ways is noticed.
MAX_VISITS = 64
# Real ones have under 100. A page with a longer one is downloaded and compared.
MAX_VALIDATOR_CHARS = 256


class Place(NamedTuple):
    """Where a capture is."""

    agent: str
    serial: int
    offset: int


class History(NamedTuple):
    at: float = 0.0  # Wall time of the last visit.
    visits: int = 0  # After the first.
    changes: int = 0  # Visits that found one.
    span: float = 0.0  # Seconds that those visits cover.
    status: int = 0
    page: bool = False  # Whether the last body counted as a page.
    digest: bytes = b""  # Of its payload. Empty if there has been none, or it is gone.
    content: bytes = b""  # The digest of its content, if that is not the payload.
    # Its capture, if that is whole.
    depth: int = 0  # At which its links were read.
    when: float = 0.0
    agent: str = ""
    serial: int = 0
    offset: int = 0
    etag: str = ""
    last_modified: str = ""

    @property
    def place(self) -> Place:
        return Place(self.agent, self.serial, self.offset)

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """The request headers that ask for the body only if it has changed."""
        pairs = ("If-None-Match", self.etag), ("If-Modified-Since", self.last_modified)
        return [(name, value) for name, value in pairs if value]

    def change_in(self, response: Response, content: bytes) -> str:
        """`content` is the response's `content_digest`."""
        status = response.status
        if status == 304 and self.conditions:
            return UNCHANGED
        if 200 <= status < 300:
            if not self.digest:
                return NEW
            same = (content or response.payload_digest) == (self.content or self.digest)
            return UNCHANGED if same else CHANGED
        if self.digest and status in _GONE_STATUSES:
            return GONE
        return NEW if not self.status else UNCHANGED if status == self.status else CHANGED

    def missed(self, now: float) -> "History":
        """After a visit that got no answer. It counts as no change, so a dead URL is asked less."""
        return History._make((*self._counted(now, changed=False), *self[4:]))

    def confirmed(self, now: float, response: Response) -> "History":
        """After a visit that found the body that we have."""
        etag, modified = _validators(response)
        return self.missed(now)._replace(
            status=200, etag=etag or self.etag, last_modified=modified or self.last_modified
        )

    def captured(
        self,
        when: float,
        response: Response,
        content: bytes,
        change: str,
        page: bool,
        depth: int,
        place: Place,
    ) -> "History":
        """After a visit whose answer is archived in full, with the date `when`."""
        status = response.status
        if change == GONE:
            return History(*self._counted(when, changed=True), status)
        if not 200 <= status < 300:
            return self.missed(when)._replace(status=status)
        seen = (*self._counted(when, change != UNCHANGED), status, page, response.payload_digest)
        if response.truncated:
            return History(*seen, content)
        return History(*seen, content, depth, when, *place, *_validators(response))

    def without_capture(self) -> "History":
        """The next visit downloads the body and archives it, whether it has changed or not."""
        return History(self.at + 0.001, *self[1:8])

    def _counted(self, now: float, changed: bool) -> tuple[float, int, int, float]:
        if not self.at:
            return now, 0, 0, 0.0
        now = max(now, self.at + 0.001)  # Another agent's clock may be ahead of ours.
        visits, changes, span = self.visits + 1, self.changes + changed, self.span + now - self.at
        if visits == MAX_VISITS:
            return now, visits // 2, changes // 2, span / 2
        return now, visits, changes, span


NEVER = History()


def history_in(packed: bytes) -> History:
    return History._make(msgpack.unpackb(packed)) if packed else NEVER


def content_digest(response: Response) -> bytes:
    """Of a compressed body, decoded: many servers put the time or random padding in each gzip.

    It is empty where the payload's digest has to do.
    """
    content = response.content(MAX_PARSED_BYTES + 1)
    return sha1(content).digest() if 0 < len(content) <= MAX_PARSED_BYTES else b""


def is_sound(history: History) -> bool:
    """Whether what a peer sent could have come from visits."""
    return (
        0 <= history.changes <= history.visits < MAX_VISITS
        and min(history.at, history.when, history.span, history.serial, history.offset) >= 0
        and max(history.at, history.when, history.span) < 2**35
        and (history.span > 0 or not history.visits)
        and {len(history.digest), len(history.content)} <= {0, 20}
    )


def _validators(response: Response) -> tuple[str, str]:
    etag, modified = response.header("etag") or "", response.header("last-modified") or ""
    return (
        etag if len(etag) <= MAX_VALIDATOR_CHARS else "",
        modified if len(modified) <= MAX_VALIDATOR_CHARS else "",
    )
