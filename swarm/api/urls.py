"""What became of each URL, gathered from several agents in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any

from swarm.agent.admin.commands import Outcome, outcome_of
from swarm.agent.model import records
from swarm.agent.state.store import Row

# Has one agent perform one of its controls.
Perform = Callable[[str, dict[str, Any]], Any]


def outcomes(agents: Iterable[Perform]) -> Iterator[Outcome]:
    """Each URL once, though one on its way to a peer is on two disks."""
    for _, rows in groupby(merge(*map(_rows, agents)), key=itemgetter(0)):
        yield outcome_of(reduce(records.merge, (records.load(value) for _, value in rows)))


def _rows(perform: Perform) -> Iterator[Row]:
    start: bytes | None = b""
    while start is not None:
        rows, start = perform("records", {"start": start})
        yield from rows
