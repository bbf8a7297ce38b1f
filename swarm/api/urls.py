"""Lists what became of each URL, across several agents and in bounded memory.

Each agent lists its URLs in the same order, so this is a k-way merge of sorted streams. The keys
and records in them are opaque here: they are only compared, and handed to `merged_outcome`.
"""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any

from swarm.agent import Outcome, merged_outcome

# Has one agent perform an admin command, given by its name and arguments, and returns the result.
Perform = Callable[[str, dict[str, Any]], Any]


def outcomes(agents: Iterable[Perform]) -> Iterator[Outcome]:
    """Yields each URL once, although one that is on its way to a peer is on two disks."""
    listings = [listing(perform, "records") for perform in agents]
    for _, copies in groupby(merge(*listings), key=itemgetter(0)):
        outcome, _role = merged_outcome(record for _, record in copies)
        yield outcome


def dropped_links(agents: Iterable[Perform]) -> Iterator[Outcome]:
    """Yields each link once that some agent has in its sample of those not followed."""
    listings = [listing(perform, "dropped") for perform in agents]
    for _, copies in groupby(merge(*listings, key=itemgetter(0)), key=itemgetter(0)):
        _, (url, reason, rule, source) = next(copies)
        yield Outcome(url, "dropped", reason, rule, status=0, depth=0, source=source, agent="")


def listing(perform: Perform, command: str, **arguments: Any) -> Iterator[tuple[bytes, Any]]:
    """Yields one agent's rows as pairs of sort key and value, asking for a batch at a time."""
    cursor: bytes | None = b""
    while cursor is not None:
        batch, cursor = perform(command, {"start": cursor, **arguments})
        yield from batch
