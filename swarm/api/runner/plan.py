"""Decides which agents a folder runs, and what each is told. It starts none of them.

One agent, the *lead*, starts first and alone is given the seeds. It founds the crawl only if no
sub-folder holds one, so a lost sub-folder never makes a second crawl.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm.agent.admin.client import open_stopped
from swarm.agent.admin.statistics import Statistics
from swarm.agent.settings import SHARED, Setup
from swarm.agent.world import Launch
from swarm.api.folder import Folder
from swarm.api.job import Job
from swarm.api.runner.local import Member, Order, Started
from swarm.api.runner.pipe import can_cross
from swarm.errors import UsageError
from swarm.exchange.endpoints import is_wildcard, join_address, split_address
from swarm.web.seeds.lists import Seed

JOIN_SECONDS = 15.0
# With --expect, someone is starting agents by hand, perhaps the first one last.
EXPECTING_SECONDS = 600.0


@dataclass(eq=False)
class Seat:
    """An agent's place, which outlasts its process."""

    folder: Path
    listen: str
    advertise: str | None
    surplus: bool  # It runs only to hand its work over.
    stored: bool  # Its folder holds the crawl.
    asked: bool = False  # Its process is ready for an order.
    member: Member | None = None
    started: Started | None = None
    final: Statistics | None = None
    drained: bool = False  # All its feed is in the inbox.
    withdrawn: bool = False  # The crawl stopped before it could join.

    @property
    def nearby(self) -> str | None:
        """Where it is reached from this machine, whatever it advertises."""
        if self.started is None:
            return None
        host, port = split_address(self.listen)
        if is_wildcard(host):
            host = "::1" if ":" in host else "127.0.0.1"
        return join_address(host, port or split_address(self.started.address)[1])


class Seating:
    """`before` is how the crawl stood, if the folder holds one."""

    def __init__(self, job: Job, setup: Setup, folder: Folder, secret: str) -> None:
        self._job, self._setup, self._secret = job, setup, secret
        self._seed_nodes = list(setup.join)
        there = folder.agents()
        with open_stopped(there.values()) as found:
            stored = {agent.folder: agent for agent in found}
            self.before = found[0].commands.status() if found else None
            gathering = bool(found) and not found[0].shared.view.started
            needed = [a.folder for a in found if a.is_member or (a.unread and job.feed)]
        numbers = {*range(1, setup.agents + 1), *(n for n in there if there[n] in needed)}
        self.seats = [
            Seat(
                folder.agent(number),
                _shifted(setup.listen or "127.0.0.1:0", number - 1),
                setup.advertise and _shifted(setup.advertise, number - 1),
                surplus=number > setup.agents,
                stored=folder.agent(number) in stored,
            )
            for number in sorted(numbers)
        ]
        self.lead = min(self.seats, key=lambda seat: (seat.folder not in needed, not seat.stored))
        # Or a short crawl could end before the new agents are there to take their share.
        known = len(stored[self.lead.folder].shared.view.members) if self.lead.stored else 0
        self._company = known and known + sum(not seat.stored for seat in self.seats)
        self._options = dict(job.options)
        if not setup.join and (not found or (gathering and not setup.listen)):
            self._options["expect"] = max(setup.agents, job.options.get("expect", 1))
        if bandwidth := job.options.get("max_bandwidth"):  # They share this machine's line.
            self._options["max_bandwidth"] = max(1, bandwidth // setup.agents)
        self._lists: list[Iterable[Seed]] = list(job.lists)
        self._added = folder.kept_seeds()
        if self.in_children:
            self._prepare_to_cross()

    @property
    def in_children(self) -> bool:
        return len(self.seats) > 1

    def order(self, seat: Seat) -> Order:
        job, leads, again = self._job, seat is self.lead, seat.started is not None
        peers = [s.nearby for s in self.seats if s is not seat and s.member and s.nearby]
        # What the lead has set, a newcomer inherits, and a restart must not set back.
        sets_shared = not again and (leads or seat.stored)
        launch = Launch(
            folder=seat.folder,
            options={n: v for n, v in self._options.items() if sets_shared or n not in SHARED},
            defaults=self._defaults(),
            named=job.named if leads else (),
            added=self._added if leads else (),
            may_seed=job.may_seed or again,
            join=self._join(seat, peers),
            join_seconds=EXPECTING_SECONDS if "expect" in job.options else JOIN_SECONDS,
            company=self._company if leads else 0,
            leave=seat.surplus,
            revived=again,
            retry_failed=self._setup.retry_failed and leads and not again,
            recrawl=self._setup.recrawl and leads and not again,
            follow=job.follow,
            priority=job.priority,
            feed=job.feed,
        )
        return Order(
            launch,
            self._lists if leads else (),
            seat.listen,
            seat.advertise,
            toward=self._seed_nodes[0] if self._seed_nodes else None,
            secret=self._secret,
            durable=self._setup.out is not None,
            web=job.web,
        )

    def _join(self, seat: Seat, peers: list[str]) -> Sequence[str]:
        if seat.stored or not (seat.started or peers):
            return peers + self._seed_nodes
        # With no address, or with its own among them, a newcomer would found a crawl.
        return peers or [s.nearby for s in self.seats if s is not seat and s.nearby]

    def _defaults(self) -> dict[str, Any]:
        setup, defaults = self._setup, dict[str, Any]()
        if self._options.get("synthetic"):
            defaults |= {"delay": 0.0, "scope": "all"}
        if setup.listen or setup.join:
            defaults["replicas"] = 1
        if setup.out is None:
            defaults["requisites"] = False
        return defaults

    def _prepare_to_cross(self) -> None:
        job = self._job
        for name, value in dict(
            job.web._asdict(), follow=job.follow, priority=job.priority
        ).items():
            if not can_cross(value):
                raise UsageError(
                    f"{name}= cannot cross to the agents' processes: give something picklable "
                    "from a module that they can import, not from the script, or use one agent"
                )
        self._lists = [each if can_cross(each) else list(each) for each in self._lists]


def _shifted(address: str, step: int) -> str:
    host, port = split_address(address)
    if port + step > 65535:
        raise UsageError(f"there are too few ports from {address} up: start from a lower one")
    return join_address(host, port and port + step)
