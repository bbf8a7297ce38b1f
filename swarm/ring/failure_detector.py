"""Gossip failure detection: which agents are alive.

See van Renesse, Minsky and Hayden, "A Gossip-Style Failure Detection Service" (1998). Each agent
counts its own heartbeats, and all pass on the highest count that they have heard. An agent whose
count stops rising is first *suspected*, and asked directly, and then *absent*. Silence is measured
on a clock that stops while we ourselves are stalled, so a busy agent takes nobody for dead.

Heartbeats count only if they come from a peer that has lately heard ours too. So a network that
fails in one direction looks like a split to both sides, and each side keeps to its share of every
host's rate.

What counts as lately, and as silence, is longer by the measured round trip to the peer.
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
# A peer that takes longer than this to answer is of no use to the swarm, and counts as absent.
MAX_ROUND_TRIP_SECONDS = 30.0


class Beat(NamedTuple):
    """An agent's heartbeat count. A later one compares greater, across restarts too."""

    incarnation: int  # Rises with each start of the agent. It is about the Unix time of that start.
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
        self._stalled = 0.0  # The seconds for which that clock has stood still.
        self._heard: dict[str, float] = {}  # When each peer's count last rose, on that clock.
        self._credited: dict[str, Beat] = {}  # The count that it then rose to.
        self._round_trips: dict[str, float] = {}  # By peer, that of its last answer, in seconds.
        self._slowest_trip = 0.0

    @property
    def has_met_a_peer(self) -> bool:
        """Whether, in this run, some peer has heard us and we have heard it."""
        return bool(self._credited)

    def stalled_seconds(self, now: float) -> float:
        """For how long in all we have been stalled, with a stall that `judge` has yet to see."""
        return self._stalled + max(0.0, now - self._now - MAX_STEP_SECONDS)

    def beat(self) -> None:
        incarnation, number = self.beats[self._me]
        self.beats[self._me] = Beat(incarnation, number + 1)

    def time_answer(self, sender: str, beats: Mapping[str, Beat]) -> None:
        """Measures a round trip by how many heartbeats ago we sent the one that is answered."""
        if (lag := self._echo_lag(beats)) is not None:
            self._round_trips[sender] = min(max(lag, 0) * BEAT_SECONDS, MAX_ROUND_TRIP_SECONDS)
            self._slowest_trip = max(self._round_trips.values())

    def hear(self, beats: Mapping[str, Beat], sender: str = "") -> None:
        """Takes in the heartbeat counts of one gossip message."""
        lag = self._echo_lag(beats)
        mutual = lag is not None and lag <= _ECHO_BEATS + self._round_trip(sender) / BEAT_SECONDS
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
        self._stalled = self.stalled_seconds(now)
        self._now = now
        silence = {
            name: self._awake - self._heard.setdefault(name, self._awake) - self._round_trip(name)
            for name in members
            if name != self._me
        }
        self.suspected = frozenset(name for name, s in silence.items() if s > SUSPECT_SECONDS)
        self.absent = frozenset(name for name in self.suspected if silence[name] > ABSENT_SECONDS)

    def _echo_lag(self, beats: Mapping[str, Beat]) -> int | None:
        """How many of our heartbeats the sender has not heard. None if it knows of none."""
        ours, echo = self.beats[self._me], beats.get(self._me)
        if echo is None or echo.incarnation != ours.incarnation:
            return None
        return ours.number - echo.number

    def _round_trip(self, name: str) -> float:
        return self._round_trips.get(name, self._slowest_trip)
