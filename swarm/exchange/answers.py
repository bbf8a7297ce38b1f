"""Delayed acknowledgements: answers to a peer's batches wait to ride on a batch of ours.

In a large swarm a batch holds only a few links, so two messages in answer would cost more than the
batch did. But its sender pauses before the next one, and says for how long. Within that time we
usually have a batch for that peer too, and the answers go in its envelope: *piggybacking*, as in
TCP. Each answer says how long it was held, as QUIC's do, so the peer still learns the true round
trip.
"""

import math
from dataclasses import replace

from swarm.exchange.messages import Receipt, Safe

# However long the pause between batches, a sender keeps records that have arrived only so long.
MAX_HOLD_SECONDS = 2.0

Answer = Receipt | Safe


class HeldAnswers:
    """The answers that we have yet to send. Those for one peer all leave together, in order."""

    def __init__(self) -> None:
        self._held: dict[
            str, list[tuple[Answer, float]]
        ] = {}  # By peer, each with when it was made.
        self._deadlines: dict[str, float] = {}

    @property
    def next_deadline(self) -> float:
        return min(self._deadlines.values(), default=math.inf)

    def hold(self, peer: str, answer: Answer, seconds: float, now: float) -> float:
        """Keeps an answer for at most so long. Gives when the peer's answers must leave."""
        self._held.setdefault(peer, []).append((answer, now))
        deadline = min(self._deadlines.get(peer, math.inf), now + min(seconds, MAX_HOLD_SECONDS))
        self._deadlines[peer] = deadline
        return deadline

    def due(self, by: float) -> list[str]:
        """The peers whose answers must have left by then."""
        return [peer for peer, deadline in self._deadlines.items() if deadline <= by]

    def take(self, peer: str, now: float) -> tuple[Answer, ...]:
        """Gives the peer's answers, to be sent now."""
        self._deadlines.pop(peer, None)
        held = self._held.pop(peer, ())
        return tuple(replace(answer, held=now - since) for answer, since in held)
