"""What each fault excuses, and no more: one agent's ignorance of what happened at one time.

A page is fetched twice, or a `Retry-After` is not kept, when an agent acts without knowing of an
earlier response. A fault excuses that only for the responses that it could have kept from the
agent: those to the agents that it struck, and so in their partitions, around the time of the fault.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

import trio

from swarm.lab.sim.result import WebRequest
from swarm.ring.failure_detector import ABSENT_SECONDS, SUSPECT_SECONDS

# After a fault has begun or ended, the agents get this long to notice.
DETECTION_SECONDS = ABSENT_SECONDS + 2 * SUSPECT_SECONDS
# A response is committed within this time, which is twice the longest pause between commits.
COMMIT_SECONDS = 1.0
# It is on the replicas within this time, which allows for two messages in a row to be lost.
REPLICATION_SECONDS = 4.0


class Kind(Enum):
    """The kinds of fault, by what they keep from whom."""

    DOWN = auto()  # An agent is killed, stopped or frozen. Its latest work may be unknown.
    CUT = auto()  # Agents cannot hear each other, so each may do the other's work.
    SLOW = auto()  # The network or a disk is slow, so replicas may be far behind.
    GUEST = auto()  # An agent has crossed over, and fetches from its peer's hosts.
    ERASED = auto()  # All that an agent did in this time is gone from its disk.
    WRONG_CLOCK = auto()  # The times that an agent stores and reads are wrong.


@dataclass
class Fault:
    """One fault, with the agents that it struck. It has no end until it is mended."""

    kind: Kind
    agents: tuple[int, ...]
    start: float
    end: float = math.inf


class Excuses:
    """The faults of one run so far, and the questions that the checker asks of them."""

    def __init__(self) -> None:
        self._faults: list[Fault] = []

    def begin(self, kind: Kind, *agents: int) -> None:
        if not self._open(kind, agents):
            self._faults.append(Fault(kind, agents, _now()))

    def end(self, kind: Kind, *agents: int) -> None:
        """Ends the faults of this kind that involve these agents, or all of them."""
        for fault in self._open(kind, agents):
            fault.end = _now()

    def erase(self, agent: int, since: float) -> None:
        self._faults.append(Fault(Kind.ERASED, (agent,), since, trio.current_time()))

    def may_not_know(self, agent: int, earlier: WebRequest) -> bool:
        """Whether `agent` may now be ignorant of how an earlier request ended."""
        if self.may_be_lost(earlier, by_its_agent=agent == earlier.agent):
            return True
        if agent == earlier.agent:
            return False
        now = trio.current_time()
        for fault in self._faults:
            # The second agent of a cross-over is the owner, which does nothing amiss.
            struck = fault.agents[:1] if fault.kind is Kind.GUEST else fault.agents
            if agent not in struck and earlier.agent not in struck:
                continue
            until = fault.end + DETECTION_SECONDS
            if fault.kind is Kind.CUT and self._replicated_until(fault) <= earlier.end <= until:
                return True
            if fault.kind is Kind.GUEST:
                # A guest does not know what the owner has ever fetched, nor the owner what it does.
                guest_acted_at = now if agent in struck else earlier.end
                if fault.start <= guest_acted_at <= until:
                    return True
        return False

    def may_be_lost(self, request: WebRequest, by_its_agent: bool = False) -> bool:
        """Whether a fault may have struck its agent before its replicas, or its disk, had it."""
        for fault in self._faults:
            if fault.kind not in (Kind.DOWN, Kind.ERASED) or request.agent not in fault.agents:
                continue
            if by_its_agent and fault.kind is Kind.DOWN:
                safe_until = fault.start - COMMIT_SECONDS
            else:
                safe_until = self._replicated_until(fault)
            if safe_until <= request.end <= fault.end:
                return True
        return False

    def may_be_erased(self, request: WebRequest) -> bool:
        """Whether its capture may have gone with its agent's disk, or in a restore."""
        return any(
            fault.kind is Kind.ERASED
            and request.agent in fault.agents
            and fault.start - COMMIT_SECONDS <= request.end <= fault.end
            for fault in self._faults
        )

    def is_recent(self, *kinds: Kind) -> bool:
        """Whether such a fault goes on, or may not yet be known to be over."""
        since = trio.current_time() - DETECTION_SECONDS
        return any(fault.kind in kinds and fault.end >= since for fault in self._faults)

    def is_detecting_cut(self) -> bool:
        """Whether the network was cut or mended too lately for the agents to have noticed."""
        since = trio.current_time() - DETECTION_SECONDS
        return any(
            fault.kind is Kind.CUT and (fault.start >= since or since <= fault.end < math.inf)
            for fault in self._faults
        )

    def had_wrong_clock(self, agents: Collection[int], since: float) -> bool:
        return any(
            fault.kind is Kind.WRONG_CLOCK and fault.agents[0] in agents and fault.end >= since
            for fault in self._faults
        )

    def _replicated_until(self, fault: Fault) -> float:
        """The time up to which work had surely reached the replicas when the fault struck.

        Replication can lag for as long as one trouble in the swarm follows on another.
        """
        since = fault.start
        troubles = (Kind.DOWN, Kind.CUT, Kind.SLOW)
        for other in reversed(self._faults):
            if other.kind in troubles and other.start < since <= other.end + DETECTION_SECONDS:
                since = other.start
        return since - REPLICATION_SECONDS

    def _open(self, kind: Kind, agents: tuple[int, ...]) -> list[Fault]:
        return [
            fault
            for fault in self._faults
            if fault.kind is kind and fault.end == math.inf and agents in ((), fault.agents)
        ]


def _now() -> float:
    """The simulated time. A script may change the network before the run has begun."""
    try:
        return trio.current_time()
    except RuntimeError:
        return 0.0
