"""What a user can ask of a swarm, through any one agent, running or stopped.

A command is a name and a dictionary of arguments. Arguments and results are plain data, since they
may cross the bus, and the arguments are checked against the annotations of the command's method.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from swarm.agent.admin.hosts import HostView
from swarm.agent.admin.orders import Orders
from swarm.agent.admin.statistics import Statistics
from swarm.agent.admin.why import Tracer
from swarm.agent.state.crawldb import CrawlDb
from swarm.agent.state.shared import SharedState
from swarm.agent.state.store import Row, Store
from swarm.agent.state.tables import DroppedLink, DroppedSample
from swarm.codec import ProtocolError, convert
from swarm.errors import UsageError
from swarm.ring.membership import FORGOTTEN, LEAVING


class Commands:
    """The table of one agent's commands. `running` names the agents known to be alive."""

    def __init__(
        self,
        store: Store,
        shared: SharedState,
        statistics: Callable[[], Statistics],
        running: Callable[[], Collection[str]],
        crawldb: CrawlDb,
        orders: Orders,
        hosts: HostView,
    ) -> None:
        self._shared = shared
        self._crawldb = crawldb
        self._dropped = DroppedSample(store)
        self._statistics = statistics
        self._running = running
        self._actions: dict[str, Callable[..., Any]] = {
            "ping": self.ping,
            "status": self.status,
            "watch": self.status,  # See `CommandServer.see_off_watchers`.
            "records": self.records,
            "dropped": self.dropped,
            "hosts": hosts.listing,
            "worst_hosts": hosts.worst,
            "describe_hosts": hosts.describe,
            "open_host": hosts.open,
            "leave": self.leave,
            "forget": self.forget,
            "trace": Tracer(store, shared, crawldb).trace,
            "pause": orders.pause,
            "stop": orders.stop,
            "heed": orders.heed,
            "block": orders.block,
            "exclude": orders.exclude,
            "delay": orders.delay,
            "vouch": orders.vouch,
            "add": orders.add,
        }

    def perform(self, action: str, arguments: Mapping[str, Any]) -> Any:
        """Returns the result of a command. Raises `UsageError` for what cannot be done."""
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

    def ping(self) -> None:
        """Does nothing. That it is answered shows a client which agents it can ask."""

    def status(self) -> Statistics:
        return self._statistics()

    def records(self, start: bytes) -> tuple[list[Row], bytes | None]:
        """Returns a page of this agent's URL records, and the `start` of the next if any."""
        return self._crawldb.list_urls(start)

    def dropped(self, start: bytes) -> tuple[list[tuple[bytes, DroppedLink]], bytes | None]:
        """Like `records`, for the sample of dropped links."""
        return self._dropped.page(start)

    def leave(self, agent: str) -> str:
        """Asks an agent to hand everything over and go. Returns its name."""
        name, view = self._find(agent), self._shared.view
        if name not in view.expected:
            raise UsageError(f"agent {name} is no longer in the swarm")
        if all(other == name or other in view.leaving for other in view.expected):
            raise UsageError(f"agent {name} is the last one: stop the crawl instead")
        self._shared.set(LEAVING, name, True)
        return name

    def forget(self, agent: str) -> str:
        """Gives up on an agent whose disk is gone. Returns its name."""
        name = self._find(agent)
        if name == self._shared.me or name in self._running():
            raise UsageError(f"agent {name} still has its disk: use `swarm leave` to remove it")
        self._shared.set(FORGOTTEN, name, True)
        return name

    def _find(self, agent: str) -> str:
        """Returns the name of the member that the user means by a name or an address."""
        members = self._shared.view.members
        if agent in members:
            return agent
        found = [name for name, member in members.items() if member.address == agent]
        if len(found) > 1:
            raise UsageError(f"{agent} has been the address of {' and '.join(found)}: name one")
        if not found:
            raise UsageError(f"the swarm has no agent {agent!r}: it has {', '.join(members)}")
        return found[0]
