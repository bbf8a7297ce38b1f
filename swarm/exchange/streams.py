"""The owner's side of replication: which replicas get its commits, and what is safe.

A stream is a numbered run of pieces to one replica. It opens with a copy of the whole state,
woven in between the commits, and is *whole* once the replica has that. Streams count only when
the roster names them as the agent's keepers, which happens when all the wanted ones are whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from swarm.ring.membership import Member

# Pieces on their way to one replica. The link's own queue is no shorter.
WINDOW = 8
FIRST_RESEND_SECONDS = 1.0
MAX_RESEND_SECONDS = 8.0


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
class Stream:
    number: int
    replica: str
    written: int = 0  # Pieces in our log, or on their way there.
    mirrored: int = 0  # Pieces on the replica's disk.
    copy_from: bytes | None = b""  # Where the opening copy goes on. None when it is all written.
    whole_at: int = 0

    @property
    def whole(self) -> bool:
        return self.copy_from is None and self.mirrored >= self.whole_at

    @property
    def wants_copy(self) -> bool:
        return self.copy_from is not None and self.written - self.mirrored < WINDOW


class Flow:
    """Sends one stream's pieces in order, and goes back when the replica falls silent."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.logged = stream.written  # Only what is on our own disk may be sent.
        self._sent = stream.mirrored
        self._patience = FIRST_RESEND_SECONDS
        self._resend_at = 0.0

    def to_send(self, now: float) -> Sequence[int]:
        mirrored = self.stream.mirrored
        if self._sent <= mirrored:
            self._sent, self._resend_at = mirrored, now + self._patience
        elif now >= self._resend_at:
            self._patience = min(2 * self._patience, MAX_RESEND_SECONDS)
            self._sent, self._resend_at = mirrored, now + self._patience
        pieces = range(self._sent, min(self.logged, mirrored + WINDOW))
        self._sent += len(pieces)
        return pieces

    def acknowledge(self, pieces: int, now: float) -> range:
        """Gives the pieces that may now leave our log."""
        done = range(self.stream.mirrored, min(pieces, self.logged))
        if done:
            self.stream.mirrored = done.stop
            self._patience = FIRST_RESEND_SECONDS
            self._resend_at = now + self._patience
        return done
