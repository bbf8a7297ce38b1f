"""Who is on the ring: a function of the roster alone, never of who answers just now.

An agent is *accountable* while it may hold state that nobody else has, and the crawl cannot end
without it. It becomes so when it first names its replicas, the peers that hold copies of its state.
It ceases to be when a replica has taken that state over, when it has handed everything over and
left, or when the user forgets it and no replica remains. An agent that is merely absent keeps its
partitions.

The titles of the sections are stored on disk, and so must not change.
"""

import re
from typing import NamedTuple

from swarm.ring.partitions import MAX_WEIGHT, Ring
from swarm.ring.roster import Roster, Section, digest_of

NAME = re.compile(r"[0-9a-f]{8}")


class Member(NamedTuple):
    """Where an agent is: the address that peers dial, and the name of its machine."""

    address: str
    machine: str


class Replicas(NamedTuple):
    """The replicas that an agent names. Each of them has all that the agent has called safe.

    A *stream* is the numbered feed of the agent's commits to one replica.
    """

    streams: dict[str, int] | None  # By replica. None: the agent has left, and holds nothing.
    issued: int  # The agent's streams up to this number are dead, unless named here.


class Rollback(NamedTuple):
    """What an agent lost when its folder was put back from a backup.

    That is the captures of `run` from this place in its WARC files on, and all those of the runs
    between `run` and `next_run`. Later ones are new, though they take the same places. A run is
    known by its `Run.stamp`.
    """

    serial: int
    offset: int
    run: int  # The last that the folder knew of.
    next_run: int

    def covers(self, run: int, serial: int, offset: int) -> bool:
        if run == self.run:
            return (serial, offset) >= (self.serial, self.offset)
        return self.run < run < self.next_run


def _named(name: str, value: object) -> bool:
    return NAME.fullmatch(name) is not None


# Written by the agent that the entry is named for.
MEMBERS = Section("member", Member, _named)
WEIGHTS = Section("weight", float, lambda name, weight: 0 < weight <= MAX_WEIGHT)
REPLICAS = Section("keepers", Replicas, _named)
COUNTED = Section("counted", bool)  # Every member has heard of it. See `View.share`.
# Its WARC files with a lower serial number have been uploaded.
UPLOADED = Section("uploaded", int, _named)
ROLLBACKS = Section("rollbacks", tuple[Rollback, ...], _named)
# Written by anyone.
TAKEN_OVER = Section("adopted", bool)  # Named by `stream_name`.
LEAVING = Section("leaving", bool)
FORGOTTEN = Section("forgotten", bool)
STARTED = Section("started", bool)  # One entry, once the expected agents have gathered.
# One entry: the weights of the last ring under which every hand-over was seen to end.
SETTLED = Section(
    "settled", dict[str, float], lambda _, ring: all(0 < w <= MAX_WEIGHT for w in ring.values())
)

SECTIONS = (
    MEMBERS,
    WEIGHTS,
    REPLICAS,
    COUNTED,
    UPLOADED,
    ROLLBACKS,
    TAKEN_OVER,
    LEAVING,
    FORGOTTEN,
    STARTED,
    SETTLED,
)


def stream_name(agent: str, stream: int) -> str:
    """The name of a replication stream in the `TAKEN_OVER` section."""
    return f"{agent}/{stream}"


class View:
    """The membership that one roster describes. Every collection is in order of name."""

    def __init__(self, roster: Roster) -> None:
        replicas = roster[REPLICAS]
        taken_over = roster[TAKEN_OVER]
        self.members = dict(sorted(roster[MEMBERS].items()))
        self.forgotten = frozenset(roster[FORGOTTEN])
        self.uploaded = dict(roster[UPLOADED])
        self.rollbacks = dict(sorted(roster[ROLLBACKS].items()))
        self.leaving = frozenset(name for name, asked in roster[LEAVING].items() if asked)
        self.left = frozenset(
            name for name in self.leaving if name in replicas and replicas[name].streams is None
        )
        gone = self.forgotten | self.left
        # The members that should be running, whether or not they answer.
        self.expected = tuple(name for name in self.members if name not in gone)

        self.accountable: dict[str, dict[str, int]] = {}  # Each one's streams, by replica.
        self.lost: list[str] = []  # Forgotten, and their state went with them.
        for name in self.members:
            streams = replicas[name].streams if name in replicas else None
            if streams is None or any(stream_name(name, s) in taken_over for s in streams.values()):
                continue
            if name in self.forgotten and gone.issuperset(streams):
                self.lost.append(name)
            else:
                self.accountable[name] = streams

        staying = [name for name in self.accountable if name not in self.leaving]
        self.weights = {
            name: roster[WEIGHTS].get(name, 1.0) for name in staying or self.accountable
        }
        self.started = bool(roster[STARTED])
        self._counted = frozenset(roster[COUNTED])
        self._settled = roster[SETTLED].get("", self.weights)
        # Agents with the same version have the same ring. The entries' own versions are included so
        # that a ring that comes about a second time is not mistaken for the first.
        self.version = 1 + digest_of(
            [
                self.started,
                [(name, roster.version(WEIGHTS, name)) for name in self.weights],
                [*self.accountable],
                sorted(taken_over),
                sorted((name, roster.version(LEAVING, name)) for name in roster[LEAVING]),
            ]
        )

    def held_by(self, missing: frozenset[str]) -> frozenset[int]:
        """The partitions whose state these agents may have, though the ring has changed since.

        That is all that they would own with every change of weight counted in their favour.
        """
        old = self._settled
        new = self.weights
        weights = {name: min(old[name], new[name]) for name in old.keys() & new.keys()}
        weights |= {name: max(old.get(name, 0), new.get(name, 0)) or 1.0 for name in missing}
        return frozenset[int]().union(*map(Ring(weights).owned_by, missing))

    def share(self, absent: frozenset[str]) -> float:
        """The part of a host's rate that our side may use, were the absent agents crawling too.

        Only members that everyone has heard of count for us, so the shares of the two sides of a
        split add up to one at most.
        """
        theirs = sum(name in absent for name in self.expected)
        ours = max(1, sum(name in self._counted and name not in absent for name in self.expected))
        return ours / (ours + theirs)
