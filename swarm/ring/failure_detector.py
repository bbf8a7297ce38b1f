"""Gossip failure detection: which agents are alive.

See van Renesse, Minsky and Hayden, "A Gossip-Style Failure Detection Service" (1998). Each agent
counts its own heartbeats, and all pass on the highest count that they have heard. An agent whose
count stops rising is first *suspected*, and asked directly, and then *absent*. Silence is measured
on a clock that stops while we ourselves are stalled, so a busy agent takes nobody for dead.

Heartbeats count only if they come from a peer that has lately heard ours too. So a network that
fails in one direction looks like a split to both sides, and each side keeps to its share of every
host's rate.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

BEAT_SECONDS = 0.5
SUSPECT_SECONDS = 3.0
# Long enough for ten direct questions to go unanswered, short enough to take over within 15 s.
ABSENT_SECONDS = 8.0
# A longer pause between two looks at the clock was our own stall, and not a peer's silence.
MAX_STEP_SECONDS = 1.0
# A peer has heard us lately if it knows one of this many of our latest heartbeats.
_ECHO_BEATS = round(SUSPECT_SECONDS / BEAT_SECONDS)


class Beat(NamedTuple):
    """An agent's heartbeat count. A later one compares greater, across restarts too."""

    incarnation: int  # Rises with each start of the agent.
    number: int


class FailureDetector:
    """One agent's opinion of which peers are alive. `hear` feeds it, and `judge` updates it."""

    def __init__(self, me: str, incarnation: int, now: float) -> None:
        self.beats = {me: Beat(incarnation, 0)}  # The highest that we know of each agent.
        self.absent: frozenset[str] = frozenset()
        self.suspected: frozenset[str] = frozenset()  # It includes the absent.
        self._me = me
        self._now = now
        self._awake = 0.0  # The clock that stops while we are stalled.
        self._heard: dict[str, float] = {}  # When each peer's count last rose, on that clock.
        self._credited: dict[str, Beat] = {}  # The count that it then rose to.

    def beat(self) -> None:
        incarnation, number = self.beats[self._me]
        self.beats[self._me] = Beat(incarnation, number + 1)

    def hear(self, beats: Mapping[str, Beat]) -> None:
        """Takes in the heartbeat counts of one gossip message."""
        incarnation, number = self.beats[self._me]
        mutual = beats.get(self._me, (0, 0)) >= (incarnation, number - _ECHO_BEATS)
        for name, beat in beats.items():
            if name == self._me:
                continue
            if beat > self.beats.get(name, (0, 0)):
                self.beats[name] = beat
            if mutual and beat > self._credited.get(name, (0, 0)):
                self._credited[name] = beat
                self._heard[name] = self._awake

    def judge(self, members: Iterable[str], now: float) -> None:
        """Updates `suspected` and `absent`. A new member's silence is timed from now."""
        self._awake += min(now - self._now, MAX_STEP_SECONDS)
        self._now = now
        silence = {
            name: self._awake - self._heard.setdefault(name, self._awake)
            for name in members
            if name != self._me
        }
        self.suspected = frozenset(name for name, s in silence.items() if s > SUSPECT_SECONDS)
        self.absent = frozenset(name for name in self.suspected if silence[name] > ABSENT_SECONDS)
