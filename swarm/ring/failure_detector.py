"""Which agents are alive, by gossip.

Each agent counts its own beats, and all pass on the highest count that they have heard. One whose
count stands still is first suspected, and asked directly, and then absent. Silence is measured on
a clock that stops while we ourselves are stalled, so a busy agent takes nobody for dead.

News counts only from a peer that has lately heard of us too. So a cut in one direction looks like a
split to both sides, and each keeps to its share of the hosts' rates.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

BEAT_SECONDS = 0.5
SUSPECT_SECONDS = 3.0
# Long enough for ten direct questions to go unanswered, short enough to take over within 15 s.
ABSENT_SECONDS = 8.0
# A longer pause between two looks at the clock was our own stall, and not a peer's silence.
MAX_STEP_SECONDS = 1.0
_ECHO_BEATS = round(SUSPECT_SECONDS / BEAT_SECONDS)


class Beat(NamedTuple):
    incarnation: int  # Rises with each start of the agent.
    number: int


class FailureDetector:
    def __init__(self, me: str, incarnation: int, now: float) -> None:
        self.beats = {me: Beat(incarnation, 0)}
        self.absent: frozenset[str] = frozenset()
        self.suspected: frozenset[str] = frozenset()  # The absent too.
        self._me = me
        self._now = now
        self._awake = 0.0
        self._heard: dict[str, float] = {}
        self._credited: dict[str, Beat] = {}

    def beat(self) -> None:
        incarnation, number = self.beats[self._me]
        self.beats[self._me] = Beat(incarnation, number + 1)

    def hear(self, beats: Mapping[str, Beat]) -> None:
        incarnation, number = self.beats[self._me]
        mutual = beats.get(self._me, (0, 0)) >= (incarnation, number - _ECHO_BEATS)
        for name, beat in beats.items():
            if name == self._me:
                continue
            if beat > self.beats.get(name, (0, 0)):
                self.beats[name] = beat
            if mutual and beat > self._credited.get(name, (0, 0)):
                self._credited[name], self._heard[name] = beat, self._awake

    def judge(self, members: Iterable[str], now: float) -> None:
        """A member that we have not heard of yet gets the same time to speak as any other."""
        self._awake += min(now - self._now, MAX_STEP_SECONDS)
        self._now = now
        silence = {
            name: self._awake - self._heard.setdefault(name, self._awake)
            for name in members
            if name != self._me
        }
        self.suspected = frozenset(name for name, s in silence.items() if s > SUSPECT_SECONDS)
        self.absent = frozenset(name for name in self.suspected if silence[name] > ABSENT_SECONDS)
