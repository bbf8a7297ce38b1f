"""What a URL's earlier visits found: the last body, how to ask whether it has changed, and how
often it did.

A record carries its history packed, through every recrawl and hand-over. The time is packed first,
so of two packed histories the greater is the later, and a merge need not unpack them.
"""

from collections.abc import Callable
from hashlib import sha1
from typing import NamedTuple

import msgpack

from swarm.codec import extensible
from swarm.web.extract.text import MAX_PARSED_BYTES
from swarm.web.http.response import Response
from swarm.web.urls import duplicate_key, normalise

# What a visit can find, compared with the one before.
CHANGES = ("new", "changed", "unchanged", "gone", "unavailable")
NEW, CHANGED, UNCHANGED, GONE, UNAVAILABLE = CHANGES
# After these there is no body to compare with, so a page that comes back is new.
WITHDRAWN = (GONE, UNAVAILABLE)

# Any other answer may be a passing fault, and says nothing of the page.
_GONE_STATUSES = (301, 308, 404, 410)
_FORBIDDEN_STATUSES = (401, 403, 451)
_TEMPORARY_REDIRECTS = (302, 303, 307)
# At this many visits the counts are halved, so that we notice when a page's rate of change shifts.
MAX_VISITS = 64
# Real ETags and dates have under 100. A page with a longer one is downloaded and compared.
MAX_VALIDATOR_CHARS = 256
# Each history is at least this much later than the one that it replaces, so that it wins a merge.
_TICK_SECONDS = 0.001
# About the year 3000. No sound time is later.
MAX_SECONDS = 2**35
# Clocks may differ by this much. A visit that lies further in the future was dated by a wrong one.
CLOCK_SLACK_SECONDS = 60.0
_DIGEST_BYTES = 20

# `msgpack.packb` makes a packer for each call. Threads can share this one, as it runs no Python.
_pack: Callable[[object], bytes] = msgpack.Packer().pack


class Place(NamedTuple):
    """Where a capture is: an agent's WARC file, by its serial number, and the offset in it."""

    agent: str
    serial: int
    offset: int


@extensible
class History(NamedTuple):
    """A summary of one URL's visits. The order of the fields is part of the stored format."""

    at: float = 0.0  # The wall time of the last visit, plus `ahead`. It never goes back.
    visits: int = 0  # Not counting the first.
    changes: int = 0  # How many of those visits found a change.
    span: float = 0.0  # The seconds that those visits cover.
    status: int = 0  # Of the last answer.

    # The last body.
    page: bool = False  # Whether it counted as a page.
    digest: bytes = b""  # Of its payload. Empty if there has been no body, or the page is gone.
    content: bytes = b""  # Its `content_digest`, if it was compressed.

    # The capture of that body, if it is whole. A revisit record may refer to it.
    depth: int = 0  # The depth at which its links were extracted.
    when: float = 0.0  # Its WARC-Date.
    agent: str = ""
    serial: int = 0
    offset: int = 0
    etag: str = ""
    last_modified: str = ""

    # Not 0 while `at` has to stay past the time that a wrong clock gave to an earlier visit.
    ahead: float = 0.0

    @property
    def visited_at(self) -> float:
        return self.at - self.ahead

    def is_in_future(self, now: float) -> bool:
        """Whether the last visit was dated by a clock that was ahead."""
        return self.visited_at > now + CLOCK_SLACK_SECONDS

    # A digest of the last body's text and links. Empty until a page's bytes first change.
    gist: bytes = b""
    run: int = 0  # The stamp of the agent's run that made the capture.

    @property
    def place(self) -> Place:
        return Place(self.agent, self.serial, self.offset)

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """The request headers that ask for the body only if it has changed."""
        if not (self.etag or self.last_modified):
            return []
        pairs = ("If-None-Match", self.etag), ("If-Modified-Since", self.last_modified)
        return [(name, value) for name, value in pairs if value]

    def packed(self) -> bytes:
        """The form that a record carries, and that `history_in` reads."""
        return _pack(self)

    def change_in(self, response: Response, content: bytes) -> str:
        """One of `CHANGES`. `content` is the response's `content_digest`."""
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
        if self.digest and (status in _FORBIDDEN_STATUSES or _sends_elsewhere(response)):
            return UNAVAILABLE
        if not self.status:
            return NEW
        return UNCHANGED if status == self.status else CHANGED

    def missed(self, now: float) -> "History":
        """After a visit that got no answer. It counts as no change, so a dead URL is asked less."""
        return self._visited(now, changed=False)

    def confirmed(self, now: float, response: Response) -> "History":
        """After a visit that found the body that we have."""
        etag, last_modified = _validators(response)
        return self._visited(now, changed=False)._replace(
            status=200, etag=etag or self.etag, last_modified=last_modified or self.last_modified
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
        run: int,
    ) -> "History":
        """After a visit whose answer is archived in full at `place`, with the date `when`."""
        status = response.status
        if change not in WITHDRAWN and not 200 <= status < 300:
            return self._visited(when, changed=False)._replace(status=status)
        visited = self._visited(when, changed=change != UNCHANGED)
        if change in WITHDRAWN:
            return visited.without_body()._replace(status=status)
        etag, last_modified = _validators(response)
        history = History(
            at=visited.at,
            visits=visited.visits,
            changes=visited.changes,
            span=visited.span,
            status=status,
            page=page,
            digest=response.payload_digest,
            content=content,
            depth=depth,
            when=when,
            agent=place.agent,
            serial=place.serial,
            offset=place.offset,
            etag=etag,
            last_modified=last_modified,
            ahead=visited.ahead,
            run=run,
        )
        return history._less_capture() if response.truncated else history

    def read_again(self, depth: int, page: bool) -> "History":
        """A later history, after the links of its capture were extracted again at this depth."""
        return self._replace(at=self.at + _TICK_SECONDS, depth=depth, page=page)

    @property
    def last_change(self) -> str:
        """Which of `CHANGES` the last visit found, given that it found a body."""
        if not self.visits:
            return NEW
        # A visit that finds a change makes a new capture, so its time is that of the capture.
        return (
            UNCHANGED
            if self.agent and self.visited_at - self.when > 10 * _TICK_SECONDS
            else CHANGED
        )

    def without_capture(self) -> "History":
        """A later history, with which the next visit archives the body even if it is unchanged."""
        return self._less_capture()._replace(at=self.at + _TICK_SECONDS)

    def without_body(self) -> "History":
        """The times and counts alone, with which the next body is new."""
        return History(self.at, self.visits, self.changes, self.span, ahead=self.ahead)

    def _less_capture(self) -> "History":
        return self._replace(
            depth=0, when=0.0, agent="", serial=0, offset=0, etag="", last_modified="", run=0
        )

    def _visited(self, now: float, changed: bool) -> "History":
        """The history with the time and the counts of one more visit."""
        if not self.at:
            return History(now) if self is NEVER else self._replace(at=now)
        at = max(now, self.at + _TICK_SECONDS)
        if self.is_in_future(now):  # The span rests on the wrong time too, so the counts restart.
            return self._replace(at=at, visits=0, changes=0, span=0.0, ahead=at - now)
        # Another agent's clock may be a little ahead of ours.
        now = max(now, self.visited_at + _TICK_SECONDS)
        visits = self.visits + 1
        changes = self.changes + 1 if changed else self.changes
        span = self.span + now - self.visited_at
        if visits == MAX_VISITS:
            visits, changes, span = visits // 2, changes // 2, span / 2
        ahead = max(0.0, at - now)
        return self._replace(at=at, visits=visits, changes=changes, span=span, ahead=ahead)


# The history of a URL that has never been visited.
NEVER = History()


def history_in(packed: bytes) -> History:
    return History(*msgpack.unpackb(packed)) if packed else NEVER


def content_digest(response: Response) -> bytes:
    """The digest of a compressed body, decoded. Many servers put the time or padding in each gzip.

    It is empty if the content is empty or too large to decode. The payload's digest is then used.
    """
    content = response.content(MAX_PARSED_BYTES + 1)
    return sha1(content).digest() if 0 < len(content) <= MAX_PARSED_BYTES else b""


def is_sound(history: History) -> bool:
    """Whether a history that a peer sent could have come from real visits."""
    return (
        0 <= history.changes <= history.visits < MAX_VISITS
        and min(history.at, history.when, history.span, history.serial, history.offset) >= 0
        and max(history.at, history.when, history.span) < MAX_SECONDS
        and 0 <= history.ahead <= history.at
        and (history.span > 0 or not history.visits)
        and {len(history.digest), len(history.content), len(history.gist)} <= {0, _DIGEST_BYTES}
    )


def _sends_elsewhere(response: Response) -> bool:
    """Whether it redirects for now, as to a login. One to itself only sets a cookie."""
    location = response.header("location")
    if response.status not in _TEMPORARY_REDIRECTS or not location:
        return False
    target = normalise(location, response.url)
    return target is None or duplicate_key(target) != duplicate_key(response.url)


def _validators(response: Response) -> tuple[str, str]:
    """The ETag and the Last-Modified date, each empty if it is missing or too long to keep."""
    etag = response.header("etag") or ""
    last_modified = response.header("last-modified") or ""
    return (
        etag if len(etag) <= MAX_VALIDATOR_CHARS else "",
        last_modified if len(last_modified) <= MAX_VALIDATOR_CHARS else "",
    )
