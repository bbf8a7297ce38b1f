"""The sending side of replication: which peers get an agent's commits, and flow control.

A *stream* is a numbered run of pieces to one replica. It opens with a copy of the whole state,
interleaved with the commits, and is *whole* once the replica has that copy. A stream counts only
when the roster names it, which happens when all the wanted streams are whole.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from swarm.ring.membership import Member

# Pieces on their way to one replica. The bus's own queue is no shorter.
WINDOW = 8
FIRST_RESEND_SECONDS = 1.0
MAX_RESEND_SECONDS = 8.0
# So few pieces cannot have clogged the path, so the first resends do not back off. Linux has the
# same rule for TCP's thin streams.
THIN_PIECES = 4
LINEAR_RESENDS = 4
# Reports of one gap that come within this time are taken to be from before it was filled.
REFILL_SECONDS = 0.5
# One answer that lacks acknowledged pieces may only be late. For this long, the replica lost them.
BEHIND_SECONDS = 4.0


def choose_replicas(
    me: str, machine: str, candidates: Mapping[str, Member], count: int
) -> list[str]:
    """The agents that follow us by name, on as many other machines as there are."""
    names = sorted(candidates, key=lambda name: (name < me, name))
    names = [name for name in names if candidates[name].machine != machine] or names
    first_on: dict[str, str] = {}
    for name in names:
        first_on.setdefault(candidates[name].machine, name)
    return list(dict.fromkeys([*first_on.values(), *names]))[:count]


@dataclass(slots=True)
class ReplicaStream:
    """The progress of one replica. It is stored with each commit, so it survives a restart."""

    number: int
    replica: str
    written: int = 0  # Pieces in our log, or on their way there.
    acknowledged: int = 0  # Pieces on the replica's disk.
    copy_from: bytes | None = b""  # Where the opening copy goes on. None when it is all written.
    whole_at: int = 0  # The number of pieces at which the opening copy ends.

    @property
    def whole(self) -> bool:
        return self.copy_from is None and self.acknowledged >= self.whole_at

    @property
    def wants_copy(self) -> bool:
        return self.copy_from is not None and self.written - self.acknowledged < WINDOW


class Flow:
    """A go-back-N sliding window: sends a stream's pieces in order, and again after a silence."""

    def __init__(self, stream: ReplicaStream) -> None:
        self.stream = stream
        self.logged = stream.written  # Only what is on our own disk may be sent.
        self._sent = stream.acknowledged
        self._timeout = FIRST_RESEND_SECONDS
        self._resends = 0  # Since the last piece was acknowledged.
        self._resend_at = 0.0
        self._behind_since = math.inf
        self._filled_gap = -1  # The last piece that was sent again because the replica missed it.
        self._refill_at = 0.0

    def to_send(self, now: float) -> Sequence[int]:
        """Gives the numbers of the pieces to send now."""
        acknowledged = self.stream.acknowledged
        assert acknowledged <= self.logged <= self.stream.written
        if self._sent <= acknowledged:
            self._sent = acknowledged
            self._resend_at = now + self._timeout
        elif now >= self._resend_at:
            self._resends += 1
            if self._sent - acknowledged > THIN_PIECES or self._resends > LINEAR_RESENDS:
                self._timeout = min(2 * self._timeout, MAX_RESEND_SECONDS)
            self._sent = acknowledged
            self._resend_at = now + self._timeout
        pieces = range(self._sent, min(self.logged, acknowledged + WINDOW))
        self._sent += len(pieces)
        return pieces

    def acknowledge(self, pieces: int, now: float) -> range:
        """Gives the pieces that may now leave our log."""
        done = range(self.stream.acknowledged, min(pieces, self.logged))
        if done:
            self.stream.acknowledged = done.stop
            self._resends = 0
            self._timeout = FIRST_RESEND_SECONDS
            self._resend_at = now + self._timeout
        return done

    def check_answer(self, pieces: int, now: float) -> bool:
        """Gives False if the replica's count shows that either end has come back from a backup."""
        if pieces >= self.stream.acknowledged:
            self._behind_since = math.inf
            return pieces <= self.logged
        self._behind_since = min(self._behind_since, now)
        return now < self._behind_since + BEHIND_SECONDS

    def fill_gap(self, piece: int, now: float) -> None:
        """Goes back at once to a piece that the replica has missed, as TCP's fast retransmit does.

        Every later piece in the window reports the same gap, so only the first report counts,
        until enough time has passed to show that the piece was lost again.
        """
        is_news = piece != self._filled_gap or now >= self._refill_at
        if piece == self.stream.acknowledged and is_news:
            self._refill_at = now + REFILL_SECONDS
            self._filled_gap = piece
            self._sent = piece
