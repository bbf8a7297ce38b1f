"""Two-wave termination detection: finds a moment of *quiescence*, when every agent was idle.

See Mattern, "Algorithms for Distributed Termination Detection" (1987). A wave asks every member for
its state, and each answers once it is idle. The next wave starts only when the last answer is in.
If two waves in a row get the same answers, then nobody did anything between them, and nothing was
on its way: a sender is not idle until its message is acknowledged. Any agent may run the waves.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

# An answer is pushed as soon as there is one, so asking again only mends a lost message.
ASK_AGAIN_SECONDS = 1.0


class Unfinished(NamedTuple):
    """Work that an idle agent cannot do now, and that a later run may."""

    cause: str
    amount: int
    names: tuple[str, ...] = ()  # Of a few of the things that it concerns.
    units: tuple[str, ...] = ()  # Those of the crawl budget in which it needs tokens.


class IdleState(NamedTuple):
    """An idle agent's answer."""

    stamp: int  # A digest of its roster and its seeds, which must equal the asker's.
    incarnation: int
    activity: int  # Rises with every change to its records, and every transfer of tokens.
    spent: dict[str, int]  # By unit of limit, over the records that it holds.
    tokens: dict[str, int]  # By unit, what it could still spend.
    wants: tuple[str, ...]  # The units that hold back its work.
    deeper: bool  # It has work at a depth that the swarm has not opened yet.
    held_back: bool  # It has work that a limit holds back for good.
    unsure: bool = False  # It is still finding out what work it has, which tokens need not await.
    unfinished: tuple[Unfinished, ...] = ()
    pages_held: int = 0  # Those from which its program may still follow links.
    tally: dict[str, int] = {}  # noqa: RUF012  Its counts over the records that it holds.


class NextStep(StrEnum):
    """What the swarm does next, once it is quiescent."""

    WAIT = "wait"  # Tokens are on their way to whoever wants them, or an agent is unsure.
    ALLOT = "allot"  # Tokens are wanted, and the limit leaves room for more.
    DEEPEN = "deepen"  # Under a depth limit the crawl goes one depth at a time.
    LIMIT = "limit"  # The crawl ends with work that a limit holds back.
    INCOMPLETE = "incomplete"  # It ends with work that a plain resume may finish.
    COMPLETE = "complete"


def conclude(states: Sequence[IdleState], room: Mapping[str, int]) -> NextStep:
    """What follows from quiescence. `room` is, by unit, how many tokens may be made."""
    wanted = {unit for state in states for unit in state.wants}
    exhausted = [unit for unit in wanted if all(s.tokens.get(unit, 0) <= 0 for s in states)]
    if exhausted and all(room.get(unit, 0) > 0 for unit in exhausted):
        return NextStep.ALLOT
    if any(state.unsure for state in states):
        return NextStep.WAIT
    unfinished = any(state.unfinished for state in states)
    if exhausted:
        return NextStep.INCOMPLETE if unfinished else NextStep.LIMIT
    if wanted:
        return NextStep.WAIT
    if any(state.deeper for state in states):
        return NextStep.DEEPEN
    if unfinished:
        return NextStep.INCOMPLETE
    return NextStep.LIMIT if any(state.held_back for state in states) else NextStep.COMPLETE


class Waves:
    """The asking side: sends out one wave after another, and compares their answers."""

    def __init__(self, incarnation: int) -> None:
        self.number = incarnation << 28  # So no answer to an earlier run can pass for a fresh one.
        self._members: tuple[str, ...] = ()
        self._stamp = 0
        self._previous: dict[str, IdleState] = {}
        self._answers: dict[str, IdleState] = {}
        self._ask_at = 0.0

    def ask(self, members: tuple[str, ...], stamp: int, now: float) -> list[str]:
        """Gives the members to poll now. If `members` or `stamp` has changed, it starts afresh."""
        if (members, stamp) != (self._members, self._stamp):
            self._members = members
            self._stamp = stamp
            self._next({})
        if now < self._ask_at:
            return []
        self._ask_at = now + ASK_AGAIN_SECONDS
        return [name for name in members if name not in self._answers]

    def hurry(self) -> None:
        """Has the next `ask` poll at once, since a lasting quiescence has come to an end."""
        self._ask_at = 0.0

    def answer(self, name: str, number: int, state: IdleState) -> dict[str, IdleState] | None:
        """Takes an answer. Gives all of the wave's answers if this one proves quiescence."""
        if number != self.number or state.stamp != self._stamp or name not in self._members:
            return None
        self._answers[name] = state
        if len(self._answers) < len(self._members):
            return None
        answers = self._answers
        quiescent = self._answers == self._previous
        # The next wave starts at once, except that a lasting quiescence must not make us spin.
        ask_at = self._ask_at if quiescent else 0.0
        self._next(answers)
        self._ask_at = ask_at
        return answers if quiescent else None

    def _next(self, previous: dict[str, IdleState]) -> None:
        self.number += 1
        self._previous = previous
        self._answers = {}
        self._ask_at = 0.0
