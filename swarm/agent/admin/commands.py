"""What a user can ask of a swarm, through any one agent, running or stopped.

An order is an entry in the roster, so it reaches every agent and survives a restart. Arguments and
results are plain data, since they may cross the link.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

from swarm.agent.admin.orders import Orders
from swarm.agent.admin.statistics import Statistics
from swarm.agent.admin.why import Tracer
from swarm.agent.model.records import (
    CAPTURED,
    FAILED,
    GUESSED,
    PARKED,
    URL_KEY,
    Record,
    Role,
    load,
    merge,
)
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import RETRY, SharedState
from swarm.agent.state.store import Row, Store
from swarm.codec import ProtocolError, convert
from swarm.errors import UsageError
from swarm.ring.membership import FORGOTTEN, LEAVING

OUTCOMES = ("queued", "skipped", "failed", "fetched")


class Outcome(NamedTuple):
    """What became of one URL."""

    url: str
    outcome: str  # One of `OUTCOMES`.
    reason: str
    detail: str
    status: int  # 0 without a response.
    depth: int
    source: str
    agent: str  # Whose archive has it.


def outcome_of(record: Record) -> Outcome:
    outcome = "fetched" if record.state == CAPTURED else "queued"
    if record.state >= PARKED and (record.reason or record.state == FAILED):
        counted = record.state != PARKED and record.reason and not record.flags & GUESSED
        outcome = "failed" if counted else "skipped"
    return Outcome(
        *(record.url, outcome, record.reason, record.detail),
        *(record.status, record.depth, record.source, record.agent),
    )


def merged_outcome(packed_records: Iterable[bytes]) -> tuple[Outcome, str]:
    """Merges several agents' copies of one URL's record. Returns its outcome and its role."""
    record = reduce(merge, map(load, packed_records))
    return outcome_of(record), Role(record.role).name.lower()


class Commands:
    """`running` names the agents known to be alive."""

    def __init__(
        self,
        store: Store,
        shared: SharedState,
        statistics: Callable[[], Statistics],
        running: Callable[[], Collection[str]],
        crawldb: CrawlDb,
        steering: Orders,
    ) -> None:
        self._store, self._shared = store, shared
        self._statistics, self._running = statistics, running
        self._actions: dict[str, Callable[..., Any]] = {
            "status": self.status,
            "records": self.records,
            "retry": self.retry,
            "leave": self.leave,
            "forget": self.forget,
            "trace": Tracer(store, shared, crawldb).trace,
            "pause": steering.pause,
            "stop": steering.stop,
            "heed": steering.heed,
            "block": steering.block,
            "delay": steering.delay,
            "vouch": steering.vouch,
            "add": steering.add,
        }

    def perform(self, action: str, arguments: Mapping[str, Any]) -> Any:
        """Raises `UsageError` for what cannot be done."""
        method = self._actions.get(action)
        if method is None:
            raise UsageError(f"this agent does not know the command {action!r}: upgrade it")
        kinds = {name: kind for name, kind in method.__annotations__.items() if name != "return"}
        try:
            if kinds.keys() != arguments.keys():
                raise ProtocolError(f"it takes {', '.join(kinds) or 'nothing'}")
            checked = {name: convert(kind, arguments[name]) for name, kind in kinds.items()}
        except ProtocolError as error:
            raise UsageError(f"wrong arguments to {action}: {error}") from None
        return method(**checked)

    def status(self) -> Statistics:
        return self._statistics()

    def records(self, start: bytes) -> tuple[list[Row], bytes | None]:
        """Some of this agent's URLs by key, and the `start` of the next if there may be more."""
        rows = self._store.records.page(start=start[: URL_KEY + 1])
        found = [row for row in rows if len(row[0]) == URL_KEY]
        return found, rows[-1][0] + b"\0" if rows else None

    def retry(self) -> None:
        self._shared.raise_counter(RETRY)

    def leave(self, agent: str) -> str:
        name, view = self._find(agent), self._shared.view
        if name not in view.expected:
            raise UsageError(f"agent {name} is no longer in the swarm")
        if all(other == name or other in view.leaving for other in view.expected):
            raise UsageError(f"agent {name} is the last one: stop the crawl instead")
        self._shared.set(LEAVING, name, True)
        return name

    def forget(self, agent: str) -> str:
        name = self._find(agent)
        if name == self._shared.me or name in self._running():
            raise UsageError(f"agent {name} still has its disk: use `swarm leave` to remove it")
        self._shared.set(FORGOTTEN, name, True)
        return name

    def _find(self, agent: str) -> str:
        members = self._shared.view.members
        if agent in members:
            return agent
        found = [name for name, member in members.items() if member.address == agent]
        if len(found) > 1:
            raise UsageError(f"{agent} has been the address of {' and '.join(found)}: name one")
        if not found:
            raise UsageError(f"the swarm has no agent {agent!r}: it has {', '.join(members)}")
        return found[0]
