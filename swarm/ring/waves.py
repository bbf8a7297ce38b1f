"""Finds a moment at which the whole swarm stood still.

A wave asks every member how it stands, and each answers once it is idle. The next wave starts only
when the last answer is in. If two waves in a row get the same answers, then nobody did anything
between them, and nothing was on its way: a sender is not idle until its message is acknowledged.
Any agent may run the waves.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

# An answer is pushed as soon as there is one, so asking again only mends a lost message.
ASK_AGAIN_SECONDS = 1.0


class IdleState(NamedTuple):
    """An idle agent's answer."""

    stamp: int  # Of what it knows: its roster and its seeds.
    incarnation: int
    activity: int  # Rises with every change to its records, and every gift of tokens.
    spent: dict[str, int]  # By unit of limit, over the records that it holds.
    tokens: dict[str, int]  # By unit, what it could still spend.
    wants: tuple[str, ...]  # The units that hold back its work.
    deeper: bool  # It has work at a further level.
    cut: bool  # It has work that a limit holds back for good.
    unsure: bool = False  # It is still finding out what work it has, which tokens need not await.


class Outcome(StrEnum):
    WAIT = "wait"  # Tokens are on their way to whoever wants them, or an agent is unsure.
    ALLOT = "allot"  # Tokens are wanted, and the limit leaves room for more.
    DEEPEN = "deepen"
    LIMIT = "limit"
    COMPLETE = "complete"


def conclude(standings: Sequence[IdleState], room: Mapping[str, int]) -> Outcome:
    """What follows from a standstill. `room` is, by unit, how many tokens may be made."""
    wanted = {unit for standing in standings for unit in standing.wants}
    dry = [unit for unit in wanted if all(s.tokens.get(unit, 0) <= 0 for s in standings)]
    if dry and all(room.get(unit, 0) > 0 for unit in dry):
        return Outcome.ALLOT
    if any(standing.unsure for standing in standings):
        return Outcome.WAIT
    if dry:
        return Outcome.LIMIT
    if wanted:
        return Outcome.WAIT
    if any(standing.deeper for standing in standings):
        return Outcome.DEEPEN
    return Outcome.LIMIT if any(standing.cut for standing in standings) else Outcome.COMPLETE


class Waves:
    def __init__(self, incarnation: int) -> None:
        self.number = incarnation << 32  # So no answer to an earlier run can pass for a fresh one.
        self._members: tuple[str, ...] = ()
        self._stamp = 0
        self._previous: dict[str, IdleState] = {}
        self._answers: dict[str, IdleState] = {}
        self._ask_at = 0.0

    def ask(self, members: tuple[str, ...], stamp: int, now: float) -> list[str]:
        """Whom to send this wave's `number` now."""
        if (members, stamp) != (self._members, self._stamp):
            self._members, self._stamp = members, stamp
            self._next({})
        if now < self._ask_at:
            return []
        self._ask_at = now + ASK_AGAIN_SECONDS
        return [name for name in members if name not in self._answers]

    def answer(self, name: str, number: int, standing: IdleState) -> dict[str, IdleState] | None:
        """Takes an answer. Gives them all if this one proves a standstill."""
        if number != self.number or standing.stamp != self._stamp or name not in self._members:
            return None
        self._answers[name] = standing
        if len(self._answers) < len(self._members):
            return None
        answers, still = self._answers, self._answers == self._previous
        ask_at = self._ask_at if still else 0.0  # Do not spin on a standstill that lasts.
        self._next(answers)
        self._ask_at = ask_at
        return answers if still else None

    def _next(self, previous: dict[str, IdleState]) -> None:
        self.number += 1
        self._previous, self._answers, self._ask_at = previous, {}, 0.0
